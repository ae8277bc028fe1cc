import pytest

from harness.project import layer
from harness.system import is_running, pid_in, wait_until
from harness.tables import cases_of, check_row

ADD, DOUBLE, WRONG = "echo $(($(cat) + 1))", "echo $(($(cat) * 2))", "echo 0"


def chain(*stages, expect=None, **keys):
    """From 1, the right stages give 2, 4 and 5."""
    listed = [
        {"name": f"s{n}", "run": f"exec:{run}", **dict(zip(["golden"], golden, strict=False))}
        for n, (run, *golden) in enumerate(stages, 1)
    ]
    return {"input": 1, "stages": listed, "expect": expect or {"json": 5}, **keys}


TABLE = {
    "right": (chain([ADD, 2], [DOUBLE, 4], [f"yes | head -c 500000 >&2; {ADD}"]), "pass"),
    "first": (chain([WRONG, 2], [DOUBLE, 4], [ADD, 5]), "fail", "culprit: s1"),
    "middle": (chain([ADD, 2], [WRONG, 4], [ADD, 5]), "fail", "culprit: s2"),
    "earlier has no golden": (
        chain([WRONG], [DOUBLE, 4], [ADD]),
        "fail",
        "culprit: s2",
        "not ruled out",
    ),
    "two faults": (chain([WRONG, 2], [DOUBLE, 4], [WRONG]), "fail", "no single golden"),
    "no goldens": (chain([WRONG]), "fail", "give the stages a `golden`"),
    "flaky": (
        chain(["test -e once && echo 5 || { touch once; echo 0; }", 5]),
        "fail",
        "nobody is blamed",
    ),
    "crashes": (
        chain([ADD, 2], ["echo boom >&2; exit 3", 4], [ADD]),
        "fail",
        "boom",
        "culprit: s2",
    ),
    "a later golden goes around a crash": (
        chain(["exit 3"], [DOUBLE, 4], [ADD]),
        "fail",
        "no golden",
    ),
    "chatty": (chain(["echo loading; echo 5"]), "fail", "log to stderr", "loading"),
    "hangs": (chain(["sleep 300 & echo $! > pid; wait"], timeoutMs=300), "fail", "timed out"),
    "could not measure": (chain([ADD, 2], ["exit 97", 4]), "unverified", "stage s2"),
    "a trial could not measure": (
        chain([WRONG, 2], ["[ $(cat) = 0 ] && echo 0 || exit 97"]),
        "fail",
        "nobody",
    ),
    "escaped quotes hide nothing": (
        chain(
            [r"""printf '%s' '{"a": "say \"hi\""}'"""], expect={"text": {"$notContains": '"hi"'}}
        ),
        "fail",
    ),
    "ignores a large stdin": (chain(["echo 5"], input="x" * 500_000), "pass"),
    "text": (chain([r"""printf '%s' '"caf\u00e9"'"""], expect={"text": {"$eq": "café"}}), "pass"),
    "empty": (chain(["""echo '""'"""], expect={"text": {"$notContains": "x"}}), "unverified"),
}


@pytest.fixture(scope="module")
def ran(shared_project):
    shared_project.suite(layer("chain", cases_of(TABLE), concurrency=4))
    return shared_project.run()


@pytest.mark.parametrize("name", TABLE)
def test_chain(ran, name):
    check_row(ran, TABLE, name)
    assert ("culprit" in ran.says(name)) == any("culprit" in words for words in TABLE[name][2:])


def test_the_report_shows_the_trace_and_each_counterfactual(ran):
    block = next(block for block in ran.out.split("\n\n") if "chain/middle" in block)
    assert [line.strip().partition(" (")[0] for line in block.splitlines()[4:]] == [
        "culprit: s2",
        "stage 1, s1: 2",
        "stage 2, s2: 0",
        "stage 3, s3: 1",
        "plain rerun: still fails",
        "with the golden of s1: still fails",
        "with the golden of s2: passes",
        "with the golden of s3: passes",
    ]


def test_a_hung_stage_leaves_no_process(ran, shared_project):
    pid = pid_in(shared_project.path / "pid")
    assert wait_until(lambda: not is_running(pid))
