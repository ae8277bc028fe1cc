"""Nothing is dropped in silence, nothing is overwritten, and no key is copied."""

import json

import pytest

from harness.servers import chat, echo
from harness.system import need

pytestmark = pytest.mark.slow

KEY = "sk-proj-abcdefghijklmnopqrstuvwx"
GRADER = """import json

def call_api(prompt, options, context):
    scores = {"satisfies-1": "only its field `reply.text`" in prompt}
    return {"output": json.dumps({"reasoning": "Because.", "spans": {}, "scores": scores})}
"""
HOLDS = {"type": "contains", "value": "hi"}


def write_config(project, *tests, **keys):
    config = {"prompts": ["{{q}}"], "providers": ["echo"], "tests": list(tests), **keys}
    project.write("promptfooconfig.yaml", json.dumps(config, indent=1))


def a_test(name, *assertions, **keys):
    return {"description": name, "vars": {"q": "hi"}, "assert": list(assertions), **keys}


def model(server, **config):
    return {"id": "openai:chat:m", "config": {"apiBaseUrl": server.url, **config}}


def endpoint(**config):
    usual = {"url": "http://127.0.0.1:1/", "method": "POST", "body": {"q": "{{prompt}}"}}
    return {"id": "http", "config": usual | config}


def written(project):
    files = [project.path / "heyllm.yaml", *(project.path / "imported").rglob("*.*")]
    return "".join(file.read_text() for file in files)


@pytest.mark.parametrize(
    ("test", "said"),
    [
        (a_test("t", HOLDS, {"type": "moderation"}), "moderation has no counterpart"),
        (a_test("t", HOLDS, {"$ref": "#/nowhere"}), "leads nowhere"),
        (a_test("t", HOLDS, {"type": "not-word-count", "value": {"min": 0}}), "can never pass"),
        (a_test("t", HOLDS, {"type": "not-contains-any", "value": ["", "a"]}), "can never pass"),
        (a_test("t", {"type": "regex", "value": "(hi"}), "pattern"),
        (a_test("t", {"type": "contains", "value": ""}), "needs a text"),
        (a_test("t", {"type": "javascript", "value": "output ==="}), "not valid JavaScript"),
        (a_test("t", {"type": "javascript", "value": "1\n}); (function () {"}), "not valid"),
        (a_test("t", {"type": "python", "value": "output ==="}), "not valid Python"),
        (a_test("t", {"type": "python", "value": "file://gone.py"}), "no file 'gone.py'"),
        (a_test("t", {"type": "javascript", "value": "context.logProbs[0]"}), "context.logProbs"),
        (a_test("t", {"type": "is-json", "value": {"format": "uri"}}), "format 'uri'"),
        (a_test("t", {"type": "llm-rubric", "value": "x", "rubricPrompt": "y"}), "rubricPrompt"),
        (
            a_test("t", {"type": "llm-rubric", "value": "x", "transform": "output.slice(1)"}),
            "whole reply",
        ),
        (a_test("t", {"type": "similar", "value": ["a", "b"]}), "several texts"),
        (a_test("t", {"type": "assert-set", "assert": [HOLDS, {"type": "ruby"}]}), "ruby has no"),
        (a_test("t", HOLDS, options={"transformVars": "vars"}), "code changes the vars"),
        (a_test("t", HOLDS, assertScoringFunction="file://s.js"), "code decides the verdict"),
        (a_test("t", HOLDS, provider="sagemaker:some-model"), "'sagemaker' has no counterpart"),
        (a_test("t", HOLDS, providers=["misspelt"]), "check their labels"),
        (a_test("t", HOLDS, vars={"q": "hi", "o": {"include": "a.txt"}}), "lone `include`"),
        (a_test("t", {"type": "not-bleu", "value": "x"}, threshold=0.9), "test's threshold"),
        (
            a_test("t", HOLDS, {"type": "javascript", "value": "true", "transform": "output.a.b"}),
            "only its transform can fail",
        ),
        *(
            (a_test("t", HOLDS, provider={"id": name, "config": {key: value}}), f"`{key}` must be")
            for name, key, value in [
                ("http://127.0.0.1:1/{{prompt}}", "queryParams", "a=b"),
                ("http", "url", 5),
                ("openai:m", "passthrough", "x"),
                ("openai:m", "response_format", True),
                ("openai:m", "apiKeyEnvar", [1]),
                ("google:m", "generationConfig", 5),
            ]
        ),
        (a_test("t", HOLDS, vars={"q": "{{ _conversation }}"}), "earlier test's reply"),
    ],
)
def test_a_test_that_loses_anything_is_a_stub_that_cannot_pass(project, test, said):
    write_config(project, a_test("kept", HOLDS), test)
    ran = project.call("heyllm-import")
    assert ran.code == 1
    assert "2 tests in: 1 carried, 1 not carried" in ran.out
    (line,) = [line for line in ran.out.splitlines() if said in line]
    assert line.startswith("  promptfooconfig.yaml:")
    assert line.endswith("[1 stub: t]")

    stubs = project.path / "imported/todo.yaml"
    assert project.call("heyllm validate").code == 0
    stubs.write_text(stubs.read_text().replace("skip:", "note:"))
    assert project.call("heyllm validate").code == 2


def test_a_loss_is_named_by_its_own_file_and_line(project):
    project.write("more.yaml", "- vars: {q: hi}\n  assert:\n    - type: is-json\n    - type: pi\n")
    project.write("rows.csv", 'q,__expected\n"two\nlines",hi\nhi,moderation\n')
    write_config(project, "file://more.yaml", "file://rows.csv")
    ran = project.call("heyllm-import")
    assert "more.yaml:4: pi has no counterpart" in ran.out
    assert "rows.csv:4: moderation has no counterpart" in ran.out
    assert "4 assertions in: 1 carried, 3 not carried" in ran.out


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        ("My tests,\nq,__expected\nhi,hi\n", "rows.csv:2: this is the header"),
        ("q,__Expected\nhi,hi\n", "rows.csv:1: the column '__Expected' would check nothing"),
        ("q;__expected\nhi;hi\n", "rows.csv:1: its columns must be separated by commas"),
        ('q,__expected\nhi,"hi\n', "rows.csv:2: this is not CSV"),
    ],
)
def test_a_csv_file_that_would_be_misread_is_named(project, rows, said):
    project.write("rows.csv", rows)
    write_config(project, "file://rows.csv")
    ran = project.call("heyllm-import")
    assert (ran.code, said in ran.out) == (1, True), ran.out


def test_a_pattern_that_only_heyllm_can_read_is_pointed_out(project):
    write_config(project, a_test("t", {"type": "regex", "value": "(?i)HI"}))
    assert "here it means what it says" in project.call("heyllm-import").out
    assert project.run().statuses == {"t": "pass"}


def test_the_other_providers_of_a_test_still_run(project):
    write_config(project, a_test("t", HOLDS), providers=["echo", "bedrock:m"])
    assert project.call("heyllm-import").code == 1
    assert project.run().statuses == {"t": "pass", "t (the rest)": "skipped"}


@pytest.mark.parametrize(
    "test",
    [
        a_test("t"),
        a_test("t", HOLDS | {"weight": 0}),
        a_test("t", HOLDS, threshold=0),
        a_test("t", {"type": "javascript", "value": "true"}),
        a_test("t", {"type": "contains-any", "value": ["x", ""]}),
    ],
)
def test_a_test_that_verified_nothing_is_named_and_never_green(project, test):
    write_config(project, test)
    ran = project.call("heyllm-import")
    assert ran.code == 0
    assert "1 test in: 0 carried, 1 verified nothing" in ran.out
    assert project.call("heyllm run").code == 2


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (None, "cannot read promptfooconfig.yaml"),
        ("prompts:\n  - [a\ntests: b\n", "promptfooconfig.yaml:3"),
        ("", "no promptfoo config"),
        ("layers: []\n", "no promptfoo config"),
        ("providers: [file://gone.yaml]\n", "no file 'gone.yaml'"),
    ],
)
def test_a_config_that_cannot_be_read_writes_nothing(project, content, said):
    if content is not None:
        project.write("promptfooconfig.yaml", content)
    ran = project.call("heyllm-import")
    assert (ran.code, said in ran.err) == (2, True), ran.err
    assert {file.name for file in project.path.iterdir()} <= {"promptfooconfig.yaml"}


@pytest.mark.parametrize("name", ["heyllm.yaml", "heyllm.yml", "imported/mine.txt"])
def test_nothing_is_overwritten(project, name):
    write_config(project, a_test("t", HOLDS), prompts=["file://ask.txt"])
    project.write("ask.txt", "{{q}}")
    file = project.write(name, "mine")
    assert project.call("heyllm-import").code == 2
    assert file.read_text() == "mine"
    assert project.call("heyllm-import --into other/suite").code == 0
    assert project.run("--config", "other/suite/heyllm.yaml").statuses == {"t": "pass"}


def test_a_written_key_becomes_a_variable(project, serve):
    server, token = serve(echo), "a-token-of-no-known-shape"
    providers = [model(server, apiKey=KEY, headers={"X-Api-Token": token})]
    write_config(project, a_test("t", HOLDS), providers=providers)
    ran = project.call("heyllm-import")
    assert ran.code == 0
    assert "set OPENAI_API_KEY to the key" in ran.out
    assert not [key for key in (KEY, token) if key in ran.out + written(project)]

    assert project.run(env={"OPENAI_API_KEY": KEY, "IMPORTED_X_API_TOKEN": token}).code == 0
    headers = server.requests[0].headers
    assert (headers["authorization"], headers["x-api-token"]) == (f"Bearer {KEY}", token)


@pytest.mark.parametrize(
    "keys",
    [
        {"env": {"OPENAI_API_KEY": KEY}, "providers": ["openai:m"]},
        {"providers": [f"http://127.0.0.1:1/chat?key={KEY}"]},
        {"providers": [{"id": "exec: sh bot.sh", "config": {"apiKey": KEY}}]},
        {"providers": [f"exec: sh bot.sh {KEY}"]},
        {"providers": [{"id": "bedrock:m", "label": KEY, "config": {"apiKey": KEY}}]},
        {"tests": [a_test("t", HOLDS, vars={"q": "hi", "api_key": KEY[8:]})]},
        {"prompts": [f"Use {KEY} for {{{{q}}}}"]},
        {"providers": [f"exec: python3 bot.py --api-key {KEY[8:]}"]},
        {"providers": [f"exec: env API_KEY={KEY[8:]} python3 bot.py"]},
        {"providers": [endpoint(body=f"api_key={KEY[8:]}&q={{{{prompt}}}}")]},
        {"providers": [endpoint(url=f"http://{KEY[8:]}@127.0.0.1:1/")]},
        {
            "providers": [endpoint(headers={"Authorization": "Bearer {{who}}"})],
            "defaultTest": {"vars": {"who": f"{KEY[8:]}7"}},
        },
        {"defaultTest": {"metadata": {"apiKey": KEY[8:]}}},
        {"tests": [a_test("t", {"type": "webhook", "value": f"http://127.0.0.1:1?key={KEY[8:]}"})]},
        {"tests": [a_test("t", {"type": "python", "value": f"api_key = '{KEY[8:]}'\nreturn 1"})]},
        {"tests": [a_test("t", {"type": "pi", "own": {"apiKey": KEY[8:]}})]},
        {"tests": [a_test(KEY, HOLDS, metadata={"key": KEY})]},
        {"tests": [a_test("t", {"type": "javascript", "value": f"output !== '{KEY}'"})]},
        {"tests": [a_test("t", {"type": KEY}, HOLDS | {"metric": KEY}, vars={"q": KEY})]},
        {
            "tests": [
                a_test("t", {"type": "moderation", "provider": {"config": {"apiKey": KEY[8:]}}})
            ]
        },
        {
            "tests": [
                a_test(
                    "t",
                    {"type": "pi"},
                    {
                        "type": "llm-rubric",
                        "value": "x",
                        "rubricPrompt": "y",
                        "provider": {"id": "openai:m", "config": {"apiKey": KEY[8:]}},
                    },
                )
            ]
        },
    ],
)
def test_no_key_is_copied_or_printed(project, keys):
    write_config(project, a_test("t", HOLDS), **keys)
    ran = project.call("heyllm-import")
    assert ran.code in (0, 1)
    assert KEY[8:] not in ran.err + ran.out + written(project)
    assert project.call("heyllm validate").code == 0


def test_an_edit_to_a_prompt_file_is_what_gets_sent(project, serve):
    server = serve(echo)
    project.write("ask.md", "Old: {{q}}\n")
    write_config(project, a_test("t", HOLDS), prompts=["file://ask.md"], providers=[model(server)])
    project.call("heyllm-import")
    project.write("ask.md", "New: {{q}}\n")
    assert project.run(env={"OPENAI_API_KEY": KEY}).code == 0
    assert server.requests[0].json["messages"] == [{"role": "user", "content": "New: hi"}]


def test_an_edit_to_a_prompt_that_had_to_be_copied_fails_the_run(project):
    project.write("ask.j2", "{{ q | lower }}")
    write_config(project, a_test("t", HOLDS), prompts=["file://ask.j2"])
    project.call("heyllm-import")
    assert project.run().code == 0
    project.write("ask.j2", "{{ q | upper }}")
    assert project.run().statuses == {"ask.j2 is as imported": "fail", "t": "halted"}


def test_an_edit_to_an_assertion_file_is_run_under_changed_only(project, serve):
    project.write("rule.py", "def get_assert(output, context):\n    return True\n")
    test = a_test("t", {"type": "python", "value": "file://rule.py"})
    write_config(project, test, providers=[model(serve(echo))])
    project.call("heyllm-import")
    assert project.run("--changed-only", env={"OPENAI_API_KEY": KEY}).code == 0
    project.write("rule.py", "def get_assert(output, context):\n    return 1 > 22\n")
    assert project.run("--changed-only", env={"OPENAI_API_KEY": KEY}).code == 1


def test_code_that_cannot_be_run_is_unverified_also_under_not(project):
    project.write("rule.py", "import not_installed\n")
    hidden = "const { providerResponse } = context;\nreturn providerResponse === undefined;"
    tests = [a_test("py", {"type": "not-python", "value": "file://rule.py"})]
    write_config(project, *tests, a_test("js", {"type": "javascript", "value": hidden}))
    project.call("heyllm-import")
    assert project.run().statuses == {"py": "unverified", "js": "unverified"}


def test_text_stays_text(project, serve):
    server = serve(echo)
    texts = [
        "exec:touch pwned",
        "file:x",
        "{{unknown}}",
        "a: b #c",
        "TODO: x",
        " \ttab\n\n x",
        "\x1b[2J",
    ]
    tests = [a_test(text, {"type": "equals", "value": "{{q}}"}, vars={"q": text}) for text in texts]
    write_config(project, *tests, providers=[model(server)])
    ran = project.call("heyllm-import")
    assert (ran.code, "\x1b" in ran.out) == (0, False), ran.out
    assert list(project.run(env={"OPENAI_API_KEY": KEY}).statuses.values()) == ["pass"] * len(texts)
    assert {request.json["messages"][0]["content"] for request in server.requests} == set(texts)
    assert not (project.path / "pwned").exists()


def test_a_grader_may_be_code_and_is_told_which_field_to_grade(project):
    project.write("grader.py", GRADER)
    rubric = {"type": "llm-rubric", "value": "is kind", "provider": "file://grader.py"}
    part = rubric | {"transform": "JSON.parse(output).reply.text"}
    write_config(project, a_test("part", part), a_test("whole", rubric))
    assert project.call("heyllm-import").code == 0
    assert project.run().statuses == {"part": "pass", "whole": "fail"}


@pytest.mark.parametrize(("setting", "code"), [("colour", 0), ("functions", 1), ("baseUrl", 1)])
def test_only_a_setting_that_promptfoo_ignores_is_left_out(project, setting, code):
    config = {"apiBaseUrl": "http://127.0.0.1:1", setting: "x"}
    write_config(project, a_test("t", HOLDS), providers=[{"id": "openai:m", "config": config}])
    ran = project.call("heyllm-import")
    assert (ran.code, f"the setting `{setting}`" in ran.out) == (code, True)


def test_retrieval_assertions_give_the_judge_the_context_and_their_marks(project, serve):
    assertions = [
        {"type": "context-faithfulness", "threshold": 0.9},
        {"type": "answer-relevance"},
        {"type": "context-recall", "value": "30 days"},
    ]
    test = a_test("t", *assertions, vars={"q": "hi", "query": "hi", "context": "For 30 days."})
    options = {"provider": model(serve(lambda _: chat("")))}
    write_config(project, test, defaultTest={"options": options})
    assert project.call("heyllm-import").code == 0
    (spec,) = [case["spec"] for case in project.call("heyllm-lint").of_type("case")]
    assert spec["metrics"] == {"faithfulness": 0.9, "answer_relevance": 0.5}
    assert (spec["context"], spec["reference"], spec["threshold"]) == ("For 30 days.", "30 days", 5)


@pytest.mark.parametrize(
    ("validator", "status"),
    [("status === 201", "unverified"), ("(s) => s === 200", "pass"), ("status < 500", "pass")],
)
def test_an_endpoint_is_held_to_its_statuses(project, serve, validator, status):
    need("node")
    server = serve(lambda request: {"said": "hi"})
    provider = endpoint(url=server.url, transformResponse="json.said", validateStatus=validator)
    write_config(project, a_test("t", HOLDS), providers=[provider])
    assert project.call("heyllm-import").code == 0
    assert project.run().statuses == {"t": status}


def test_a_session_that_a_var_names_is_no_key(project):
    provider = endpoint(body={"q": "{{prompt}}", "sessionId": "{{who}}"})
    test = a_test("t", HOLDS, vars={"q": "hi", "who": "test-session-0001"})
    write_config(project, test, providers=[provider])
    assert project.call("heyllm-import").code == 0


def test_a_check_behind_a_transform_says_what_it_wanted(project):
    need("node")
    write_config(project, a_test("t", HOLDS | {"transform": "output.toUpperCase()"}))
    project.call("heyllm-import")
    assert 'expected contains "hi", in HI' in project.run().says("t")
