import json
from urllib.parse import quote, quote_plus

import pytest

from harness.project import jsonl, layer
from harness.recorded import record_text
from harness.servers import Reset, Response, chat
from heyllm_core.model.status import Finish, Status
from heyllm_core.model.steps import STEP_TYPES
from heyllm_core.text import secrets
from heyllm_core.text.secrets import looks_secret

KEY = 'Zq9/x+"Lm4Tt8Rw2Vb6Nc1Pd7'
PARTS = ("Zq9", "Lm4Tt8", "Nc1Pd7")


def assert_hidden(ran):
    for part in PARTS:
        assert part not in ran.out + ran.err + ran.stream


@pytest.mark.parametrize(
    "name", ["OPENAI_API_KEY", "token", "accessToken", "db_password", "APIKEY", "sessionId"]
)
def test_names_that_suggest_a_secret(name):
    assert looks_secret(name)


@pytest.mark.parametrize("name", ["BASE_URL", "MAX_TOKENS", "author", "keyboard", "passenger"])
def test_names_that_do_not(name):
    assert not looks_secret(name)


def test_an_echoed_key_appears_nowhere_in_any_spelling_or_cut(project, serve):
    def answer(request):
        key = request.headers["authorization"].removeprefix("Bearer ")
        padding = "." * int(request.json["messages"][0]["content"])
        if len(padding) % 2:
            return Response(json.dumps({"detail": f"{padding}{key} {quote(key, safe='')}"}), 401)
        return chat(padding + key + padding)

    cases = {
        f"c{n}": {"prompt": str(n), "expect": {"text": "x"}} for n in (0, 1, 108, 110, 375, 377)
    }
    providers = {"p": serve(answer).provider(apiKeyEnv="SOME_NAME")}
    project.suite(
        layer("llm", cases, provider="p"),
        layer("exec", {"env": {"command": "env; false"}}),
        providers=providers,
    )
    ran = project.run("-v", env={"SOME_NAME": KEY + "\r"})
    assert_hidden(ran)
    assert ran.results["c0"]["attempts"][0]["text"] == "[secret:SOME_NAME]"


def test_masking_does_not_hide_a_leak_from_a_check(project):
    project.write(".env", f"DB_PASSWORD='{KEY}'")
    cases = {
        name: {"command": 'echo "$DB_PASSWORD"', "expect": {"stdout": {"$notContains": text}}}
        for name, text in (("named", "{{DB_PASSWORD}}"), ("pasted", KEY))
    }
    project.suite(layer("exec", cases, env=["DB_PASSWORD"]))
    ran = project.run()
    assert ran.statuses == {"named": "fail", "pasted": "fail"}
    assert_hidden(ran)


def test_a_saved_token_is_sent_but_never_shown(project, serve):
    server = serve(lambda request: {"token": KEY, "seen": request.headers.get("authorization")})
    login = {
        "request": {"url": server.url},
        "save": {"token": "json.token"},
        "expect": {"json": {"a": 1}},
    }
    use = {"request": {"url": server.url + "/{{token}}", "headers": {"Authorization": "{{token}}"}}}
    project.suite(layer("http", {"login": login, "use": {**use, "expect": {"text": "nope"}}}))
    assert_hidden(project.run("-v"))
    assert server.requests[1].headers["authorization"] == KEY


def test_secrets_in_urls_basic_auth_numbers_and_keys(project, serve):
    site = serve(lambda request: [request.path, request.headers.get("authorization")])
    model = serve(lambda _: chat(calls=[("pay", {"pin": 48151623, "hunterhunter": 1})]))
    url = site.url.replace("//", "//u:{{API_TOKEN}}@") + "/?k={{MY_SECRET}}"
    env = {"MY_SECRET": "p@ss word/1", "API_TOKEN": "hunterhunter", "PIN_SECRET": "48151623"}
    project.suite(
        layer("llm", {"pays": {"prompt": "hi", "expect": {"text": "x"}}}, provider="p"),
        layer("http", {"a": {"request": {"url": url}, "expect": {"text": "nope"}}}, env=list(env)),
        providers={"p": model.provider()},
    )
    ran = project.run("-v", env=env)
    sent = site.requests[0].headers["authorization"].split()[1].rstrip("=")
    for secret in ("word/1", "hunterhunter", "48151623", sent):
        assert secret not in ran.out + ran.err + ran.stream


def test_text_that_looks_like_a_marker_is_never_filled_in(project, serve):
    server = serve(lambda _: chat("ok"))
    case = {"prompt": "say [secret:MY_KEY]", "expect": {"text": "ok"}}
    project.suite(
        layer("llm", {"a": case}, provider="p"),
        providers={"p": server.provider(apiKeyEnv="MY_KEY")},
    )
    assert project.run(env={"MY_KEY": KEY}).code == 0
    assert server.requests[0].json["messages"][0]["content"] == "say [secret:MY_KEY]"


def test_a_marker_that_cannot_be_restored_is_unverified(project):
    case = {"command": "true", "expect": {"stdout": {"$notContains": KEY}}}
    project.suite(
        layer("exec", {"a": case}),
        providers={"p": {"kind": "command", "command": "cat", "apiKeyEnv": "K"}},
    )
    cases = project.call(["heyllm-lint"], env={"K": KEY}).records
    ran = project.call(["heyllm-exec"], jsonl(cases))
    assert ran.statuses == {"a": "unverified"}
    assert "set K" in ran.says("a")


def test_a_dummy_key_does_not_rewrite_the_stream(project):
    case = {"command": "echo pass", "expect": {"stdout": "pass"}}
    project.suite(layer("exec", {"pass": case}, env=["MY_KEY"]))
    ran = project.call("heyllm run", env={"MY_KEY": "pass"})
    assert (ran.code, ran.headline) == (0, "PASS")


def test_no_dummy_key_rewrites_a_word_that_tools_match_on(project):
    assert secrets.OWN_WORDS["status"] == list(Status)
    assert secrets.OWN_WORDS["finish"] == list(Finish)
    assert secrets.OWN_WORDS["type"] == list(STEP_TYPES)
    keys = {"A_KEY": "pass", "B_KEY": "model", "C_KEY": "stop"}
    case = {"prompt": "model", "expect": {"text": "model"}}
    project.suite(
        layer("llm", {"a": case}, provider="p", env=list(keys)),
        providers={"p": {"kind": "command", "command": "cat"}},
    )
    for flags in ([], ["--changed-only"]):
        (attempt,) = project.run(*flags, env=keys).results["a"]["attempts"]
        (step,) = attempt["steps"]
        assert (attempt["status"], step["type"], step["finish"]) == ("pass", "model", "stop")
        assert step["text"] == "[USER]\nmodel", "a word that stands in the suite is no secret"


CODE = "open sesame/42"


@pytest.mark.parametrize(
    ("address", "value"),
    [
        ("http://{host}/v1?key={{{{GATEWAY}}}}", "g4teway-value"),
        ("http://{host}/v1?tenant={{{{GATEWAY}}}}", "g4teway-value"),
        ("http://{host}/{{{{GATEWAY}}}}/v1", "g4teway-value"),
        ("http://ann:{{{{GATEWAY}}}}@{host}/v1", "g4teway-value"),
        ("{{{{GATEWAY}}}}", "http://ann:g4teway-value@{host}/v1"),
        ("{{{{GATEWAY}}}}", "http://{host}/v1?code=g4teway-value"),
    ],
)
def test_a_value_is_secret_by_its_place(project, serve, address, value):
    server = serve(lambda request: chat("fine"))
    host = server.url.removeprefix("http://")
    case = {"prompt": "hi", "expect": {"text": "fine"}}
    project.suite(
        layer("llm", {"a": case}, provider="p", env=["GATEWAY"]),
        providers={"p": server.provider(baseUrl=address.format(host=host))},
    )
    env = {"GATEWAY": value.format(host=host)}
    good = project.run("--update-baseline", env=env)
    server.answer = lambda request: Reset
    bad = project.run(env=env)
    assert (good.headline, bad.headline) == ("PASS", "NOT VERIFIED")
    assert "baseUrl" in record_text(project)
    assert "g4teway-value" not in record_text(project) + good.stream + bad.stream + bad.out


def test_a_saved_value_in_a_credentials_place_is_masked_even_in_a_form(project, serve):
    url = serve(lambda request: {"t": CODE, "form": quote_plus(CODE)}).url
    cases = {
        "login": {"request": {"url": url}, "save": {"t": "json.t"}},
        "use": {
            "request": {"url": url, "headers": {"Authorization": "Bearer {{t}}"}},
            "expect": {"status": 200},
        },
    }
    project.suite(layer("http", cases))
    ran = project.run()
    assert (ran.headline, "sesame" in ran.stream) == ("PASS", False)


def test_thousands_of_secrets_are_all_masked(monkeypatch):
    monkeypatch.setattr(secrets, "_register", secrets._Register())
    for number in range(3000):
        secrets.add("token", f"eyJh{number}x")
    assert secrets.mask({"said": ["eyJh7x, eyJh2999x, eyJh3000x"]}) == {
        "said": ["[secret:token], [secret:token], eyJh3000x"]
    }
