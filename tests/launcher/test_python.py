"""`heyllm.run` and `pytest --heyllm`."""

import re

import pytest

import heyllm
from harness.project import layer
from harness.servers import Response, echo

PYTEST = "pytest -v -p no:cacheprovider -p no:hypothesispytest"


@pytest.fixture
def server(project, serve):
    server = serve(lambda r: Response("", 500) if "down" in r.text else echo(r))
    ask = {"prompt": "hi", "expect": {"text": "hi"}}
    red = ask | {"prompt": "bye"}
    cases = {"good, too": ask | {"tags": ["smoke"]}, "bad": red, "odd": ask | {"prompt": "down"}}
    project.suite(
        layer("llm", {"soft": red}, "warns", provider="p"),
        layer("llm", cases | {"later": {"prompt": "x", "skip": True}}, provider="p", gate=True),
        providers={"p": server.provider()},
    )
    return server


def test_run_returns_typed_results(project, server):
    report = heyllm.run(project.path, id=["good, too", "bad"], env={"no_proxy": "127.0.0.1"})
    assert (bool(report), report.exit_code, report.headline) == (False, 1, "FAIL")
    good, bad = report["good, too"], report["llm/bad"]
    assert (bool(good), good.tags, good.usage.input_tokens) == (True, ("smoke",), 10)
    assert (bool(bad), bad.text, bad.failures[0].path) == (False, "bye", "text")
    assert isinstance(bad, heyllm.Result)


def test_run_is_false_when_nothing_ran(project):
    project.write("heyllm.yaml", "layerz: []")
    report = heyllm.run(project.path / "heyllm.yaml")
    assert (report.ok, report.headline, report.results) == (False, "NOT VERIFIED", ())
    assert any("did you mean 'layers'" in reason for reason in report.reasons)
    assert heyllm.run(project.path, concurrency=0).exit_code == 2
    with pytest.raises(TypeError, match="did you mean 'strict'"):
        heyllm.run(strikt=True)
    with pytest.raises(ValueError, match="tags is empty"):
        heyllm.run(tags=[])


@pytest.mark.slow
def test_pytest_shows_each_case(project, server):
    assert (project.sh(PYTEST).code, server.requests) == (5, [])
    ran = project.sh(f"{PYTEST} --heyllm")
    assert dict(re.findall(r"(?m)^heyllm.yaml::\w+/(.+?) ([A-Z]{4,})", ran.out)) == {
        "soft": "XFAIL",
        "good, too": "PASSED",
        "bad": "FAILED",
        "odd": "ERROR",
        "later": "SKIPPED",
    }
    assert ran.code == 1


@pytest.mark.slow
def test_pytest_selects_before_any_call(project, server):
    project.write("pytest.ini", "[pytest]\ntestpaths = unit\n")
    project.write("unit/test_own.py", "def test_own(): pass")
    ran = project.sh(f"{PYTEST} --heyllm -k smoke")
    assert (ran.code, "1 passed, 5 deselected" in ran.out, len(server.requests)) == (0, True, 1)


@pytest.mark.slow
def test_pytest_is_red_when_only_the_run_is(project, server):
    ran = project.sh(f"{PYTEST} --heyllm -k soft --heyllm-args='--min-pass-rate 0.5'")
    assert (ran.code, "An eval gate: pass_rate" in ran.out) == (1, True)


@pytest.mark.slow
def test_pytest_is_not_green_when_the_flag_finds_no_case(project):
    project.write("heyllm.yaml", "providers: {}")
    project.write("test_own.py", "def test_own(): pass")
    ran = project.sh(f"{PYTEST} --heyllm")
    assert (ran.code, "has no layers" in ran.err) == (4, True)
