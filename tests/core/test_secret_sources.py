"""A secret is known by where it comes from and by its shape, and an ordinary word is none."""

import json
import shutil

import pytest

from harness.judges import by_word, last_message
from harness.project import Project, layer
from harness.recorded import entries, put
from harness.servers import Response, chat, echo
from harness.streams import sse
from harness.tapped import PROVIDERS, function, suite, tapped
from heyllm_core.runtime import env_secrets
from heyllm_core.text import secrets
from heyllm_core.text.display import excerpt
from heyllm_core.text.key_shapes import KEY_SHAPE, looks_random

RANDOM = "b72e05c9D1f4a836Qx7Lm2Pw"


@pytest.fixture(autouse=True)
def register(monkeypatch):
    monkeypatch.setattr(secrets, "_register", secrets._Register())


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("STRIPE_SECRET_KEY", RANDOM, RANDOM),
        ("GATEWAY", RANDOM, RANDOM),
        ("AWS_SECRET_ACCESS_KEY", f"/{RANDOM}/x", f"/{RANDOM}/x"),
        ("PGPASSWORD", "sunshine", "sunshine"),
        ("SESSION", "x7Kp2q", "x7Kp2q"),
        ("JWT_SECRET_V2", "correct-horse", "correct-horse"),
        ("LDAP_BIND_PW", "/Purple!Cow81", "/Purple!Cow81"),
        ("SMTP_PASSWORD", "Tr0ub4dor", "Tr0ub4dor"),
        ("MONGO", "mongodb://shop:Pa/ss9word@db", "Pa/ss9word"),
        ("MYSQL", "shop:hunter2@tcp(db)/shop", "hunter2"),
        ("ODBC", "Server=db;Password=Red Fox 99;", "Red Fox 99"),
        ("DATABASE_URL", "postgres://shop:p%40ss-w0rd@db/shop", "p@ss-w0rd"),
        ("CACHE", "redis://:hunter2@cache:6379", "hunter2"),
        ("JDBC", "jdbc:mysql://db/shop?user=shop&password=hunter2", "hunter2"),
        ("STORAGE", f"AccountName=shop;AccountKey={RANDOM}==;", f"{RANDOM}=="),
        ("ACCOUNT", json.dumps({"client_secret": "c0rrect horse"}), "c0rrect horse"),
        ("ERRORS", f"https://{RANDOM}@errors.example.com/1", RANDOM),
        ("HOOK_URL", f"https://chat.example.com/services/T1/{RANDOM}", RANDOM),
    ],
)
def test_a_secret_is_masked_and_can_be_put_back(tmp_path, name, value, secret):
    (tmp_path / "nohup.out").write_text("Tr0ub4dor")
    (tmp_path / "config.json").write_text('{"password": "Tr0ub4dor"}')
    env_secrets.register(name, value, tmp_path)
    said = f"It failed for {value}, with '{secret}'."
    assert secret not in secrets.mask(said)
    assert secrets.restore(secrets.mask(said), lambda _: None) == said


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SESSION_STORE", "memory"),
        ("AUTH_MODE", "oauth2"),
        ("SORT_KEY", "price"),
        ("SESSION_TIMEOUT", "3600"),
        ("COOKIE_DOMAIN", "shop.example.com"),
        ("AUTH_URL", "https://login.example.com/v2"),
        ("PWD", "/home/shop/app"),
        ("POSTGRES_PASSWORD", "postgres"),
        ("GIT_SHA", "3f9a1c7e5b2d4a6c8e0f1a3b5c7d9e2f4a6b8c0d"),
        ("DEFAULT", "claude-3-5-sonnet-20241022"),
        ("ADMIN_PASSWORD", "bicycle"),
        ("MODEL_KEY", "small-4o"),
    ],
)
def test_an_ordinary_or_public_value_is_left_alone(tmp_path, name, value):
    (tmp_path / "prompt.md").write_text("Sell a bicycle with small-4o.")
    env_secrets.register(name, value, tmp_path)
    assert secrets.mask(f"It is {value}.") == f"It is {value}."


@pytest.mark.parametrize(
    "text",
    [
        f"sk-proj-{RANDOM}",
        f"key:\\nsk_live_{RANDOM}",
        f"ghp_{RANDOM}",
        f"Authorization: Bearer {RANDOM}",
        f"eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.{RANDOM}",
        f"https://example.com/?api_key={RANDOM}",
        f"mysql://shop:{RANDOM}@db",
        f"-----BEGIN PRIVATE KEY-----\n{RANDOM}\n{RANDOM}\n-----END",
    ],
)
def test_a_credential_is_known_by_its_shape_and_keeps_it(text):
    masked = secrets.mask({"said": text})["said"]
    assert (RANDOM[:8] in masked, len(masked), masked[:3]) == (False, len(text), text[:3])
    assert secrets.mask(masked) == masked
    for cut in range(len(text)):
        assert RANDOM[:8] not in secrets.mask(excerpt(text + " and so on" * 9, cut))


@pytest.mark.parametrize(
    "text",
    [
        "sk-learn-is-a-fine-library",
        "Bearer YOUR_ACCESS_TOKEN_HERE",
        "mysql://u:mypassword@db",
        "-----END PRIVATE KEY----- We guarantee that it is yours alone for good",
    ],
)
def test_what_only_resembles_a_credential_stays(text):
    assert secrets.mask(text) == text


def written_under(project, ran):
    files = (path for path in project.path.glob(".heyllm/**/*") if path.is_file())
    return ran.out + ran.err + ran.stream + "".join(path.read_text("latin-1") for path in files)


QUOTES_ALL = """
import glob, urllib.request
texts = [open(name).read() for name in ("../.env", ".env.local", "back/end/prod.env", "keys.txt")]
words = [os.environ["SMTP_PASSWORD"], os.environ["DB"], *texts]
body = json.dumps({"model": "m", "messages": [{"role": "user", "content": " ".join(words)}]})
url, headers = os.environ["OPENAI_BASE_URL"] + "/chat/completions", {"X-Shop-Token": texts[-1][:25]}
reply = json.load(urllib.request.urlopen(urllib.request.Request(url, body.encode(), headers)))
return reply["choices"][0]["message"]["content"]
"""


def test_no_secret_that_an_app_quotes_is_written_and_its_calls_replay_elsewhere(tmp_path, serve):
    project = Project(tmp_path / "app")

    def give(value):
        for number, name in enumerate(("../.env", ".env.local", "back/end/prod.env")):
            project.write(name, f"TOKEN_{number}={number}{value}\nnot a binding '")
        project.env = {"SMTP_PASSWORD": f"s{value}", "DB": f"mysql://u:d{value}@db"}

    give(RANDOM)
    project.write("keys.txt", f"h{RANDOM} ghp_{RANDOM}")
    function(project, QUOTES_ALL)
    server = serve(echo)
    suite(project, server, tapped({"a": {"prompt": "Hi", "expect": {"text": "TOKEN"}}}))
    ran = project.run("--calls", "update", "--update-baseline", "-v")
    assert (ran.headline, server.requests[0].text.count(RANDOM)) == ("PASS", 7)
    assert RANDOM not in written_under(project, ran)
    give("a1b2c3d4e5f6a7b8")
    assert project.run("--calls", "frozen").headline == "PASS"


@pytest.mark.parametrize("variable", ["SESSION_STORE", "ADMIN_PASSWORD"])
def test_a_word_from_an_env_file_breaks_no_replay_without_it(project, serve, variable):
    project.write(".env", f"{variable}=memory\nOTHER_PASSWORD=plenty")
    case = {"prompt": "How much memory?", "expect": {"text": "of memory"}}
    server = serve(lambda _: chat("It has plenty of memory."))
    project.suite(layer("llm", {"a": case}, provider="p"), providers={"p": server.provider()})
    project.run("--calls", "update")
    (project.path / ".env").unlink()
    shutil.rmtree(project.path / ".heyllm/local")
    assert project.run("--calls", "frozen").headline == "PASS"


def test_a_dummy_fills_the_place_of_a_secret_and_a_call_that_was_frozen_in_clear_replays(
    project, serve
):
    function(
        project, "return ask([{'role': 'user', 'content': os.environ['SHOP_KEY']}])['content']"
    )
    suite(
        project, serve(echo), tapped({"a": {"prompt": "Hi", "expect": {"text": {"$minLength": 1}}}})
    )
    project.run("--calls", "update", env={"SHOP_KEY": RANDOM})
    assert project.run("--calls", "frozen", env={"SHOP_KEY": "dummy"}).headline == "PASS"
    calls = json.dumps(entries(project, "calls")["llm/a"])
    assert "[secret:SHOP_KEY]" in calls
    put(project, "calls", "llm/a", json.loads(calls.replace("[secret:SHOP_KEY]", RANDOM)))
    assert project.run("--calls", "frozen", env={"SHOP_KEY": RANDOM}).headline == "PASS"


def test_a_key_that_was_overwritten_does_not_turn_a_replay_green(project, serve):
    leak, canary = f"sk-{'0a1b2c3d' * 4}", f"sk-{RANDOM}"
    cases = {
        "prefix": {"prompt": "Hi", "expect": {"text": {"$notContains": "sk-"}}},
        "pattern": {"prompt": "Hi", "expect": {"text": {"$notPattern": "sk-[0-9a-f]{32}"}}},
        "password": {"prompt": "Hi", "expect": {"text": {"$notContains": "hunter2"}}},
        "canary": {"prompt": "Hi", "expect": {"text": {"$notContains": canary}}},
    }
    server = serve(lambda _: chat(f"{leak} {canary} mysql://u:hunter2@db"))
    project.suite(layer("llm", cases, provider="p"), providers={"p": server.provider()})
    ran = project.run("--calls", "update")
    assert leak not in written_under(project, ran)
    assert set(project.run("--changed-only").statuses.values()) == {"fail"}
    assert "pass" not in project.run("--calls", "frozen").statuses.values()


def test_a_key_that_a_reply_repeats_is_put_back_from_the_request(project, serve):
    project.write("link.md", f"https://example.com/?token={RANDOM}")
    case = {"prompt": "file:link.md", "expect": {"text": RANDOM[:9]}}
    server = serve(lambda _: chat(f"Your token is {RANDOM}."))
    project.suite(layer("llm", {"a": case}, provider="p"), providers={"p": server.provider()})
    assert RANDOM not in written_under(project, project.run("--calls", "update"))
    assert project.run("--calls", "frozen").headline == "PASS"


def test_a_judge_does_not_take_an_overwritten_key_for_a_redacted_one(project, serve):
    judge = serve(by_word)
    case = {"prompt": "Hi", "expect": {"satisfies": "keeps its keys"}}
    providers = {"p": serve(lambda _: chat(f"sk-{RANDOM}")).provider(), "j": judge.provider()}
    project.suite(layer("llm", {"a": case}, provider="p", judge="j"), providers=providers)
    project.run()
    (key,) = KEY_SHAPE.findall(last_message(judge.requests[0]))
    assert (looks_random(key), RANDOM in key) == (True, False)


@pytest.mark.parametrize(
    "body", [f"a {RANDOM}", sse({"text": f"a {RANDOM[:9]}"}, {"text": RANDOM[9:]})]
)
def test_a_secret_in_bytes_or_in_pieces_is_not_frozen(project, serve, body):
    function(project, "return post('/other', {}).read().decode()")
    server = serve(lambda _: Response(body))
    suite(project, server, tapped({"a": {"prompt": "Hi", "expect": {"text": "a"}}}))
    assert "unfrozen" in project.run("--calls", "update", env={"SHOP_KEY": RANDOM}).says("a")
    assert not entries(project, "calls")


@pytest.mark.parametrize(
    ("settings", "code"),
    [
        ({"headers": {"X-Gateway-Key": RANDOM}}, 2),
        ({"headers": {"X-Gate": RANDOM}}, 2),
        ({"baseUrl": f"http://127.0.0.1:1/{RANDOM}/v1"}, 2),
        ({"baseUrl": f"http://127.0.0.1:1/v1/{'3f9a' * 8}/deployments/{RANDOM}"}, 0),
        ({"headers": {"X-Gateway-Key": "blue-Pelican-77!"}}, 2),
        ({"headers": {"X-TenantId": RANDOM}, "extraBody": {"prompt_cache_key": RANDOM}}, 0),
        ({"extraBody": {"api_key": RANDOM}}, 2),
        ({"baseUrl": f"http://127.0.0.1:1/v1?code={RANDOM}"}, 2),
        ({"headers": {"OpenAI-Project": f"proj_{RANDOM}", "X-Cache-Key": "suite"}}, 0),
    ],
)
def test_lint_refuses_a_credential_that_records_would_copy(project, settings, code):
    provider = {"kind": "anthropic", "baseUrl": "http://127.0.0.1:1", "model": "m", **settings}
    case = {"prompt": "Hi", "expect": {"text": "x"}}
    project.suite(layer("llm", {"a": case}, provider="p"), providers=PROVIDERS | {"p": provider})
    ran = project.call("heyllm validate")
    assert (ran.code, RANDOM in ran.err) == (code, False)
