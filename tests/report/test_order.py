"""The console and Markdown put the deciding facts first, and fold what repeats."""

import pytest

from harness.project import jsonl, layer


@pytest.fixture(scope="module")
def stream(shared_project):
    minor = layer("exec", {f"c{n}": {"command": "false"} for n in range(30)}, gate=False)
    shared_project.suite(minor, layer("exec", {"key": {"command": "exit 3"}}) | {"name": "main"})
    start, *rest = shared_project.run().records
    warning = {"type": "notice", "run": start["run"], "level": "warning"}
    notices = [warning | {"id": f"exec/c{n}", "message": f"took {n} tries"} for n in range(8)]
    return jsonl([start, *notices, *rest])


@pytest.mark.parametrize("flags", ["", "--report markdown"])
def test_the_gated_red_is_explained_first_and_the_rest_is_folded(shared_project, stream, flags):
    out = shared_project.call(f"heyllm-report {flags}", stream).out
    assert out.index("[fail]") < out.index("[fail, warn-only]")
    assert (out.count("[fail, warn-only]"), out.count(" tries")) == (5, 1)
    assert "and 7 more like it" in out
    assert "main/key" in out.partition("What decided the verdict")[2][:60]


def test_verbose_folds_nothing(shared_project, stream):
    out = shared_project.call("heyllm-report -v", stream).out
    assert (out.count("[fail, warn-only]"), out.count(" tries")) == (30, 8)


def test_markdown_of_many_long_reds_fits_in_a_comment(project):
    long = "seq 3000; seq 3000 >&2; false"
    layers = [
        layer("exec", {"x" * 200: {"command": long}}) | {"name": f"{'y' * 200}{n}"}
        for n in range(70)
    ]
    project.suite(*layers)
    out = project.call("heyllm-report --report markdown", project.run("--keep-going").stream).out
    assert (len(out) < 65_536, "did not fit here" in out) == (True, True)
