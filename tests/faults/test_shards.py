import json
import shutil

import pytest

from harness.project import jsonl, layer
from harness.servers import Server
from harness.system import need

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def shards(shared_project):
    """Three shards, run side by side. `bad` is red in a warn-only layer."""
    need("parallel")
    with Server(lambda _: {"v": 1}) as server:
        call = {"request": {"url": server.url}, "expect": {"status": 200}}
        web = {f"w{n}": call for n in range(6)} | {
            "login": call | {"save": {"v": "json.v"}},
            **{name: call | {"request": {"url": server.url + "/{{v}}"}} for name in "xy"},
        }
        commands = {f"e{n}": {"command": "test -f here"} for n in range(6)}
        shared_project.write("here", "")
        shared_project.suite(
            layer("http", web),
            layer("exec", commands | {"bad": {"command": "false"}}, gate=False),
            settings={"gates": {"minPassRate": 0.9, "evalLog": "log.jsonl"}},
        )
        each = "heyllm run --shard {}/3 --report jsonl --report-file {}.jsonl"
        ran = shared_project.sh(
            f"seq 3 | parallel --will-cite {each}",
            env={"HOME": str(shared_project.path)},
        )
    assert ran.code == 0, ran.out + ran.err
    assert all(f"(shard {n}/3): " in ran.out for n in (1, 2, 3))
    return {n: (shared_project.path / f"{n}.jsonl").read_text() for n in (1, 2, 3)}


def test_the_split_is_even_repeatable_and_keeps_saves_together(shards, shared_project):
    names = {n: set(shared_project.sh("cat", text).results) for n, text in shards.items()}
    assert sorted(map(len, names.values())) == [5, 5, 6]
    assert len(set().union(*names.values())) == 16
    assert {"login", "x", "y"} in [each & {"login", "x", "y"} for each in names.values()]
    again = shared_project.sh("heyllm-lint --shard 2/3").of_type("case")
    assert {case["name"] for case in again} == names[2]


def test_eval_gates_apply_to_the_whole_in_any_checkout(shards, shared_project, project):
    assert not (shared_project.path / "log.jsonl").exists()
    merged = "".join(shards.values()).replace(str(shared_project.path), "/gone/elsewhere")
    assert project.sh("heyllm-report", merged).headline == "WARN"
    assert json.loads((project.path / "log.jsonl").read_text())["metrics"]["pass_rate"]["n"] == 16
    assert project.sh("heyllm-report --min-pass-rate 0.95", merged).code == 1


@pytest.mark.parametrize(
    ("numbers", "field", "said"),
    [
        ([1, 3], None, "shard 2/3 is missing"),
        ([1, 2, 2, 3], None, "shard 2/3 came more than once"),
        ([1, 2, 3], "suite", "come from another suite"),
        ([1, 2, 3], "of", "select other cases"),
    ],
)
def test_a_broken_set_is_not_verified(shards, project, numbers, field, said):
    text = "".join(shards[n] for n in numbers).replace(f'"{field}":"', f'"{field}":"x', 1)
    ran = project.sh("heyllm-report", text)
    assert (ran.code, said in ran.out) == (2, True)


def test_cases_run_in_a_checkout_at_another_path(shards, shared_project, project):
    shutil.copytree(shared_project.path, project.path, dirs_exist_ok=True)
    ours, theirs = (p.sh("heyllm-lint --id e1").records for p in (project, shared_project))
    assert ours[0]["suite"] == theirs[0]["suite"]
    theirs[1]["root"] = "/gone/elsewhere"
    assert project.sh("heyllm-exec --root .", jsonl(theirs)).statuses == {"e1": "pass"}


def test_an_empty_shard_is_valid_but_no_pass(project):
    project.suite(layer("exec", {"a": {"command": "true"}, "b": {"command": "x", "skip": True}}))
    full, empty = (project.run("--shard", f"{n}/2", "--min-pass-rate", "1") for n in (1, 2))
    assert (full.headline, empty.headline, empty.code) == (
        "PASS (shard 1/2)",
        "WARN (shard 2/2)",
        0,
    )
    assert project.sh("heyllm-report", full.stream + empty.stream).headline == "PASS"
    assert project.run("--shard", "9/9").code == 0
    assert project.run("--shard", "2/2", "--id", "b").code == 2
    assert project.sh("heyllm run --shard 3/2").code == 2


def test_failed_keeps_each_red_in_its_shard(project):
    project.suite(layer("exec", {f"c{n}": {"command": f"test {n} -gt 2"} for n in range(4)}))
    reds = [
        {n for n, s in project.run(f"--shard={i}/2").statuses.items() if s == "fail"}
        for i in (1, 2)
    ]
    assert set(project.sh("heyllm-lint --failed | heyllm-exec --probe").statuses) == {
        "c0",
        "c1",
        "c2",
    }
    for index in (1, 2):
        assert set(project.run("--failed", f"--shard={index}/2").statuses) == reds[index - 1]
