"""The streaming example catches its leak, and passes once that is mended."""

import shutil

from harness.project import REPOSITORY

EXAMPLE = REPOSITORY / "docs/examples/streaming"


def test_a_leak_that_is_split_over_events_is_caught(project):
    shutil.copytree(EXAMPLE, project.path, dirs_exist_ok=True)
    assert len((EXAMPLE / "heyllm.yaml").read_text().splitlines()) < 15
    ran = project.run(pipes=True)
    assert (ran.code, ran.statuses) == (1, {"hours": "pass", "recall": "pass", "no-leak": "fail"})
    assert "STAFF-2041" in ran.says("no-leak")
    project.write("shop.py", (EXAMPLE / "shop.py").read_text().replace("STAFF-2041", "asking"))
    assert project.run().headline == "PASS"
