"""The console and Markdown put the deciding facts first, and fold what repeats."""

import random
import re

import pytest

from harness.project import jsonl, layer
from heyllm_report import ordering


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
    assert "1 gated red: main/key" in out.partition("Can I merge this? No.")[2][:60]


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


@pytest.mark.parametrize("flags", ["", "--report markdown", "--report junit"])
@pytest.mark.parametrize("unpacked", [3, 200])
def test_no_report_depends_on_which_case_ends_first(
    shared_project, stream, flags, unpacked, monkeypatch
):
    monkeypatch.setattr(ordering, "_MOST_UNPACKED", unpacked)
    start, *middle, end = stream.splitlines(keepends=True)
    shuffled = random.Random(1).sample(middle, len(middle))
    one, other = (
        re.sub(r'timestamp=".*?"', "", shared_project.call(f"heyllm-report {flags}", text).out)
        for text in (stream, "".join([start, *shuffled, end]))
    )
    assert one == other


def test_a_chain_is_not_folded_under_the_culprit_of_another(project):
    def chain(run):
        stages = [{"name": "s", "run": f"exec:{run}", "golden": 1}]
        return {"input": 0, "stages": stages, "expect": {"json": 1}}

    cases = {f"steady{n}": chain("echo 2") for n in range(6)}
    cases["flaky"] = chain("test -e ran && echo 1 || { touch ran; echo 2; }")
    project.suite(layer("chain", cases))
    out = project.run().out
    assert re.findall(r"likewise (\S+)", out) == ["chain/steady5"]
    assert "not deterministic" in out
