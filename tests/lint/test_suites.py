import json

import jsonschema
import pytest
import yaml

CONFIG = """\
version: 1
providers:
  bot: {kind: openai-compatible, baseUrl: "http://127.0.0.1:1/v1", model: small, retries: 1}
profiles:
  ci:
    providers:
      bot: {model: large, retries: null}
      extra: {kind: command, command: cat}
layers:
  - name: unit
    kind: exec
    cases:
      - {name: one, command: "true", tags: [smoke]}
      - {name: "two, three", command: "true", tags: [slow, smoke]}
  - name: chat
    kind: llm
    provider: bot
    repeat: 3
    include: ["tests/**/*.{yaml,yml}", tests/deep/chat.yaml, tests/captured.yaml]
"""
CASES = """\
x-common: &common {prompt: "Hi {{who}}", expect: {text: hello}}
kind: llm
cases:
  - {<<: *common, name: one, system: "exec:touch ran", source: {ticket: 7}, repeat: 1}
  - {<<: *common, name: Filed, system: "file:prompt.txt", tags: [slow]}
  - {<<: *common, name: inline, system: {literal: "file:x"}}
  - {name: stub, prompt: later, skip: no check yet}
"""
ALL = ["unit/one", "unit/two, three", "chat/one", "chat/Filed", "chat/inline", "chat/stub"]


@pytest.fixture
def suite(project):
    project.write("heyllm.yaml", CONFIG)
    project.write("tests/deep/chat.yaml", CASES)
    project.write("tests/deep/prompt.txt", "Be kind.")
    return project


def test_the_stream_holds_each_case_with_all_it_needs(suite):
    ran = suite.call(["heyllm-lint"], cwd=suite.path / "tests/deep")
    start, *_, end = ran.records
    assert [(x["name"], x["gate"], x["cases"]) for x in start["layers"]] == [
        ("unit", True, 2),
        ("chat", False, 4),
    ]
    assert end == {"type": "end", "run": start["run"], "cases": 6}
    cases = {case["id"]: case for case in ran.of_type("case")}
    assert list(cases) == ALL
    one = cases["chat/one"]
    assert one["source"] == {"file": "tests/deep/chat.yaml", "line": 4}
    assert one["provenance"] == {"ticket": 7}
    assert (one["root"], one["providers"]["provider"]["model"]) == (str(suite.path), "small")
    assert (one["spec"]["system"], one["spec"]["repeat"]) == ("exec:touch ran", 1)
    assert cases["chat/Filed"]["spec"]["repeat"] == 3
    assert not (suite.path / "ran").exists()
    assert "{{who}} is not defined" in ran.of_type("notice")[0]["message"]


@pytest.mark.parametrize(
    ("flags", "ids"),
    [
        (["--only", "unit"], ALL[:2]),
        (["--only", "chat,unit", "--grep", "^fil", "--grep", "stub"], ["chat/Filed", "chat/stub"]),
        (["--id", "one", "--id", "two, three"], ALL[:3]),
        (["--id", "chat/one,inline"], ["chat/one", "chat/inline"]),
        (["--tag", "smoke", "--tags", "slow"], [*ALL[:2], "chat/Filed"]),
        (["--tags", "smoke", "--exclude-tag", "slow"], ["unit/one"]),
    ],
)
def test_selection(suite, flags, ids):
    ran = suite.call(["heyllm-lint", *flags])
    assert [case["id"] for case in ran.of_type("case")] == ids
    assert (ran.records[0]["cases"], ran.records[0]["total"]) == (len(ids), 6)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--only", "unit,caht"], "did you mean 'chat'?"),
        (["--tags", "smoke,nightly"], "'nightly' matches nothing"),
        (["--tags", ""], "matches nothing"),
        (["--grep", "zzz"], "matches no case"),
        (["--grep", "("], "bad pattern"),
        (["--only", "chat", "--tags", "smoke"], "select no case"),
        (["--profile", "cj"], "no profile 'cj'"),
        (["--config", "gone.yaml"], "no such config"),
    ],
)
def test_a_filter_that_matches_nothing_is_refused(suite, flags, words):
    ran = suite.call(["heyllm-lint", *flags])
    assert (ran.code, ran.of_type("case")) == (2, [])
    assert words in ran.err


def test_a_profile_merges_key_by_key_and_null_removes(suite):
    ran = suite.call(["heyllm-lint", "--id", "inline"], env={"HEYLLM_PROFILE": "ci"})
    assert ran.of_type("case")[0]["providers"]["provider"] == {
        "name": "bot",
        "kind": "openai-compatible",
        "baseUrl": "http://127.0.0.1:1/v1",
        "model": "large",
    }


def test_a_provider_that_only_a_profile_defines(suite):
    suite.write("heyllm.yaml", CONFIG.replace("provider: bot", "provider: extra"))
    refused = suite.call(["heyllm-lint"])
    assert refused.code == 2
    assert "pass --profile ci" in refused.err
    for flags in (["--profile", "ci"], ["--only", "unit"], ["--check"]):
        assert suite.call(["heyllm-lint", *flags]).code == 0


def test_validate_prints_a_census_and_no_stream(suite):
    ran = suite.call(["heyllm", "validate"])
    assert ran.code == 0
    assert "4 cases (1 skipped); system prompts: 1 exec, 1 file, 1 inline, 1 absent" in ran.out
    assert "{" not in ran.out


def test_the_suite_hash_follows_content_but_not_selection_or_encoding(suite):
    def suite_hash(*flags):
        return suite.call(["heyllm-lint", *flags]).records[0]["suite"]

    first = suite_hash()
    suite.write("tests/deep/chat.yaml", CASES.replace("\n", "\r\n").encode("utf-16"))
    assert suite_hash("--only", "unit") == first
    assert suite_hash("--profile", "ci") != first


@pytest.mark.parametrize(
    ("function", "problem"),
    [
        ("boutique.café:répondre", ""),
        ("1st:answer", "must be package.module:name"),
        ('"shop:\\ud83d"', "half of a surrogate pair"),
    ],
)
def test_a_name_may_be_in_any_alphabet_but_must_be_whole(project, function, problem):
    project.write(
        "heyllm.yaml",
        f"providers:\n  p:\n    kind: python\n    function: {function}\n"
        "layers:\n- {name: a, kind: llm, provider: p,"
        " cases: [{name: b, prompt: c, expect: {text: d}}]}",
    )
    ran = project.call("heyllm-lint --check")
    assert ran.code == (2 if problem else 0)
    assert problem in ran.err


def test_the_printed_schema_serves_editors(project):
    schema = json.loads(project.call(["heyllm-lint", "--schema"]).out)
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    for text, typo in ((CONFIG, "command"), (CASES, "system")):
        assert validator.is_valid(yaml.safe_load(text))
        assert not validator.is_valid(yaml.safe_load(text.replace(f" {typo}:", " oops:")))
