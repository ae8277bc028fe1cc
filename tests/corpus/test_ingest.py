import itertools
import random
import re

import pytest

from harness.project import jsonl
from heyllm_core.suite import yaml12
from heyllm_corpus.similarity import NearIndex, trigrams

LATE = "My order of two helmets has still not arrived, and nobody answers the phone"
ROWS = [
    {"t": {"body": LATE}, "want": "Apologises {{x}}", "n": 1, "link": "http://127.0.0.1/1"},
    {"t": {"body": LATE + " "}, "n": 2},
    {"t": {"body": LATE.upper() + "!"}, "n": 3},
    {"t": {"body": "exec:touch pwned"}, "n": 4},
]
INGEST = "heyllm ingest --map input=t.body --map expected=want --map id=n --map url=link"


@pytest.fixture
def corpus(project):
    provider = {"kind": "anthropic", "model": "m", "baseUrl": "http://127.0.0.1:1"}
    project.suite(
        {"name": "llm", "kind": "llm", "provider": "p", "include": "llm/*.yaml"},
        {"name": "tone", "kind": "judge", "subject": "p", "judge": "p", "include": "tests/*.yaml"},
        providers={"p": provider},
    )
    project.write("llm/none.yaml", "cases: []")
    project.write("desk.jsonl", jsonl(ROWS))
    return project.path / "tests/captured.yaml"


def cases_in(file):
    return yaml12.load(file.read_bytes()).documents[0]["cases"]


def test_rows_become_stubs_once(project, corpus):
    dry = project.call(f"{INGEST} desk.jsonl --dry-run")
    assert "4 rows: 3 new, 1 duplicate, 0 already known" in dry.out
    assert not corpus.exists()
    ran = project.call(f"{INGEST} - --source-name zd --dedup near", jsonl(ROWS))
    assert ("2 new, 2 duplicate" in ran.out, ran.err) == (True, "")
    late, hostile = cases_in(corpus)
    assert (late["name"], bool(late["skip"]), late["input"]) == ("zd-1", True, {"prompt": LATE})
    assert late["rubric"][0]["ask"] == "binary"
    assert late["rubric"][0]["question"]["literal"].endswith("Apologises {{x}}")
    assert (late["source"]["system"], late["source"]["url"]) == ("zd", ROWS[0]["link"])
    assert late["source"]["merged"][1] == {"input": LATE.upper() + "!", "id": "3"}
    assert hostile["input"] == {"prompt": {"literal": "exec:touch pwned"}}

    # Reviewing may redact a prompt, and move its case.
    moved = project.write("tests/done.yaml", corpus.read_text().replace("touch pwned", "[cut]"))
    corpus.unlink()
    assert "0 new, 0 duplicate, 4 already known" in project.call(f"{INGEST} desk.jsonl").out
    assert not corpus.exists()
    moved.write_text(re.sub(r" +skip:.*\n", "", moved.read_text()))
    assert project.call("heyllm validate").err.count("still has its TODO mark") == 3


def test_a_bad_row_is_named_and_nothing_is_written(project, corpus):
    project.write("bad.csv", "Export\nInput;ID\nHello;1\n;2\na;b;c\nBye;4\n")
    ran = project.call("heyllm ingest bad.csv")
    assert (ran.code, re.findall(r"bad.csv:(\d)", ran.err)) == (2, ["4", "5"])
    assert "did you mean 'input'" in project.call("heyllm ingest bad.csv --map input=inptu").err
    assert not corpus.exists()
    ran = project.call("heyllm ingest bad.csv --skip-invalid --limit 3 --out llm/new.yaml")
    assert "3 rows: 1 new, 0 duplicate, 0 already known, 2 invalid" in ran.out
    assert [case["prompt"] for case in cases_in(project.path / "llm/new.yaml")] == ["Hello"]


@pytest.mark.parametrize("threshold", [0.5, 0.8, 0.95])
def test_the_index_merges_what_comparing_every_pair_would(threshold):
    dice = random.Random(1)
    words = ["".join(dice.choices("abcdefghij", k=4)) for _ in range(30)]
    stems = [dice.choices(words, k=dice.randint(1, 25)) for _ in range(40)]
    texts = [" ".join(s + dice.choices(words, k=n)) for n, s in itertools.product(range(5), stems)]
    index, kept, merges = NearIndex(threshold), [], 0
    for text in texts:
        grams = trigrams(text)
        is_near = any(len(grams & other) / len(grams | other) >= threshold for other in kept)
        assert (index.match_or_add(text, text) is not None) == is_near
        kept += [] if is_near else [grams]
        merges += is_near
    assert 0 < merges < len(texts)


def test_a_row_that_is_like_a_known_case_is_named(project, corpus):
    project.call("heyllm ingest -", jsonl([{"input": LATE, "id": 1}]))
    ran = project.call("heyllm ingest - --dedup near", jsonl([{"input": f"{LATE}s"}]))
    assert "1 already known" in ran.out
    assert f"stdin:1: left out, being like 'stdin-1': \"{LATE}s" in ran.err
