import itertools
import random
import re
import sqlite3

import pytest

from harness.judges import by_word
from harness.project import jsonl, layer
from harness.servers import Response, chat
from heyllm_mutate.instructions import split

pytestmark = pytest.mark.slow

RULES = [f"- Mind topic{n}." for n in range(16)]
GUARDED = (0, 3, 7, 15)


def obedient(request):
    """Knows topic1 without being told."""
    *system, asked = (message["content"] for message in request.json["messages"])
    return chat("right" if f"{asked}." in "".join(system) or asked == "topic1" else "wrong")


def suite(project, server, topics=(*GUARDED, 1), rules=RULES):
    project.write("prompt.md", "# Rules\n\n" + "\n".join(rules) + "\n")
    ask = {"system": "file:prompt.md", "expect": {"text": "right"}}
    cases = {f"t{n}": ask | {"prompt": f"topic{n}"} for n in topics}
    project.suite(layer("llm", cases, provider="p"), providers={"p": server.provider()})


def statuses(ran):
    return {mutant["lines"][0] - 3: mutant["status"] for mutant in ran.of_type("mutant")}


def test_exactly_the_guarded_instructions_are_caught(project, serve):
    server = serve(obedient)
    suite(project, server)
    dry = project.call("heyllm mutate --dry-run")
    assert (dry.code, "prompt.md: 16 mutants, 5 cases" in dry.out, server.requests) == (0, True, [])

    ran = project.run("--min-coverage", "0.25", command="mutate")
    assert statuses(ran) == {n: "caught" if n in GUARDED else "survived" for n in range(16)}
    caught = {m["text"]: m["by"] for m in ran.of_type("mutant") if m["by"]}
    assert caught == {RULES[n]: f"llm/t{n}" for n in GUARDED}
    assert ran.code == 0 and "4 of 16 instructions caught (25%)" in ran.out
    assert "prompt.md:4  - Mind topic1." in ran.out and "obeys without" in ran.out
    assert "no system prompt at all: llm/t1\n" in ran.out
    assert f"in {len(server.requests)} calls" in ran.out
    assert len(server.requests) <= int(re.search(r"At most ([\d,]+)", dry.out)[1].replace(",", ""))

    server.requests.clear()
    again = project.run("--changed-only", "--min-coverage", "0.3", command="mutate")
    assert (again.code, statuses(again), server.requests) == (1, statuses(ran), [])
    assert "eval-gate: coverage 0.250" in again.out

    kept = [record for record in ran.records if record.get("status") != "survived"]
    assert "4 mutants came, but 16 were sent" in project.call("heyllm-report", jsonl(kept)).out


def test_flaky_cases_catch_nothing(project, serve):
    dice = {f"topic{n}": random.Random(n) for n in range(8)}
    server = serve(
        lambda r: chat("right" if dice[r.json["messages"][-1]["content"]].random() < 0.8 else "no")
    )
    suite(project, server, range(8))
    assert set(statuses(project.run("--concurrency=1", command="mutate")).values()) == {"survived"}


@pytest.mark.parametrize("fault", [Response("", 503), chat("garbage")])
def test_a_provider_that_goes_bad_catches_nothing(project, serve, fault):
    replies = itertools.chain([chat("right")], itertools.repeat(fault))
    suite(project, serve(lambda _: next(replies)), [0], RULES[:2])
    ran = project.run(command="mutate")
    assert (ran.code, statuses(ran)) == (2, {0: "unverified", 1: "unverified"})


def test_a_budget_or_a_lack_of_prompts_is_never_coverage(project, serve):
    server = serve(obedient)
    suite(project, server)
    ran = project.run("--max-spend", "76", "--min-coverage", "0", command="mutate")
    assert (ran.code, "unverified" in statuses(ran).values()) == (2, True)
    project.suite(layer("exec", {"c": {"command": "true"}}))
    ran = project.run(command="mutate")
    assert (ran.code, "nothing to mutate" in ran.out) == (2, True)
    assert project.call("heyllm run --min-coverage 0.5").code == 2


def test_a_built_prompt_is_judged_and_leaves_no_history_or_ledger(project, serve):
    subject = serve(lambda request: chat("sorry" if "Apologise" in request.text else "no"))
    case = {
        "input": {"system": "exec:printf 'Be brief.\\n\\nApologise.'", "prompt": "It is late"},
        "rubric": [{"id": "a", "ask": "binary", "question": "Sorry?"}],
    }
    providers = {"p": subject.provider(), "j": serve(by_word).provider()}
    project.suite(layer("judge", {"c": case}, subject="p", judge="j"), providers=providers)
    ran = project.run(command="mutate")
    assert {m["text"]: m["by"] for m in ran.of_type("mutant")} == {
        "Be brief.": None,
        "Apologise.": "judge/c",
    }
    assert [path.name for path in (project.path / ".heyllm").iterdir()] == ["local"]
    store = sqlite3.connect(project.path / ".heyllm/local/store.sqlite")
    assert [store.execute(f"SELECT * FROM {t}").fetchall() for t in ("history", "ledger")] == [
        [],
        [],
    ]
    store.close()


PROMPT = """Intro
goes on.

# Title
<rules>
1. One
   and more
   - Inner
</rules>

```
# code

- kept
```
"""


@pytest.mark.parametrize(
    ("unit", "spans"),
    [
        ("paragraph", [(1, 2), (6, 7), (8, 8), (11, 15)]),
        ("section", [(1, 2), (4, 15)]),
        ("line", [(1, 1), (2, 2), (4, 4), (6, 6), (7, 7), (8, 8), (12, 12), (14, 14)]),
    ],
)
def test_units(unit, spans):
    assert [instruction[:2] for instruction in split(PROMPT, unit)] == spans


def test_a_removal_leaves_no_double_gap():
    assert [i.removed_from("a\n\nb\n\nc") for i in split("a\n\nb\n\nc", None)][:2] == [
        "b\n\nc",
        "a\n\nc",
    ]


def test_every_system_text_counts_and_ignored_text_is_remembered_apart(project, serve):
    server = serve(lambda request: chat("right" if "Keep" in request.text else "wrong"))
    case = {
        "system": "Top.",
        "messages": [{"role": "system", "content": "<c>\n- Keep\n- Other\n</c>"}, {"user": "x"}],
        "fingerprintIgnore": "(?s)<c>.*</c>",
        "expect": {"text": "right"},
    }
    project.suite(layer("llm", {"c": case}, provider="p"), providers={"p": server.provider()})
    for _ in range(2):
        ran = project.run("--changed-only", command="mutate")
        by = {mutant["text"]: mutant["by"] for mutant in ran.of_type("mutant")}
        assert by == {"Top.": None, "- Keep": "llm/c", "- Other": None}
        assert "no system prompt at all" not in ran.out
