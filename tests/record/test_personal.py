"""Personal data is masked in the record, and bound again when it is replayed."""

import json

import pytest

from harness.judges import as_reply, by_word
from harness.recorded import record_text
from harness.repos import commit
from harness.servers import chat, mock
from harness.team import Team
from heyllm_core.store import personal
from heyllm_core.text import pieces

EMAIL, CARD = "buyer.1042@mailbox.test", "4111111111111111"
OTHER = {"email": "other@post.test", "card": 5555555555554444}
QUOTES_THEM = """
import json, os
def check(text, context):
    return all(str(value) in text for value in json.loads(os.environ["ROW"]).values())
"""


def masked(value, patterns=()):
    return personal.replaced(
        value, personal.stand_ins_for(personal.found_in(value, patterns)), patterns
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"Write to <{EMAIL}>.", "Write to <masked1@redacted.invalid>."),
        ("a@b.test, o'neil+x@b.test, a@b.test", "masked1@X, masked2@X, masked1@X"),
        ('{"to": "Hi\\nzoë@b.test"}', '{"to": "Hi\\nmasked1@X"}'),
        ("请联系a@b.test了解", "请联系masked1@X了解"),
        ("/find?by=a%40b.test&n=1", "/find?by=masked1@X&n=1"),
        (f"{CARD} is 4111 1111 1111 1111.", "9999000000000001 is 9999 0000 0000 0001."),
        (
            "_4111 1111 1111 1111_ 4111\u20111111\u20111111\u20111111",
            "_9999 0000 0000 0001_ 9999\u20110000\u20110000\u20110001",
        ),
        (f"?q=card%20{CARD}", "?q=card%209999000000000001"),
        ("jane\\_doe@b.test", "masked1@X"),
        ("3782-822463-10005", "9999-000000-00001"),
        ("4111 1111 1111 1111 2027", "9999 0000 0000 0001 2027"),
        ("C-123456 of C-123456@b.test", "[redacted-1] of masked1@X"),
        ("4111111111111112, 1767225600000, 0.4111111111111111, ab4111111111111111", None),
        ("react@18.2.0, @someone", None),
    ],
)
def test_what_is_masked_and_that_it_is_bound_again(text, expected):
    stored = masked(text, [r"C-\d{6}"])
    assert stored == (expected or text).replace("@X", "@redacted.invalid")
    assert personal.bound(stored, text, [r"C-\d{6}"]) == text


def test_numbers_keys_streams_tokens_and_text_bodies_are_masked_and_hashes_are_not():
    halves = [EMAIL[:8], EMAIL[8:]]
    tokens = {"content": [{"token": each, "bytes": list(each.encode())} for each in halves]}
    events = [f"data: {json.dumps({'text': each, 'logprobs': tokens})}\n\n" for each in halves]
    call = {"path": "/x", "said": EMAIL, "events": events, "json": {"logprobs": tokens}}
    body = {"path": "/x", "contentType": "text/plain", "base64": "YUBiLnRlc3Q="}
    stored = masked([call, body, {EMAIL: int(CARD), "sha256": "123456"}], [r"^\d{6}$"])
    assert pieces.data_of(stored[0]["events"]) == [
        {"text": "masked1@redacted.invalid", "logprobs": None},
        {"text": "", "logprobs": None},
    ]
    assert (stored[0]["json"], personal.stand_ins_in(stored[1])) == (
        {"logprobs": None},
        {"masked2@redacted.invalid"},
    )
    assert stored[2] == {"masked1@redacted.invalid": 9999000000000001, "sha256": "123456"}


def test_a_public_address_that_a_stream_has_split_stays_as_it_is():
    events = [f"data: {json.dumps({'text': each})}\n\n" for each in ("sup", "port@shop.test")]
    for call in ({"said": "support@shop.test"}, {}):
        found = personal.found_in({"path": "/x", "events": events, **call})
        assert [each.text for each in found] == ["support@shop.test"]


@pytest.fixture
def team(project, serve):
    made = Team(project, serve, cases=1)
    project.env["ROW"] = json.dumps({"email": EMAIL, "card": int(CARD), "no": "C-123456"})
    project.write("checks.py", QUOTES_THEM)
    made.cases["c0"]["expect"] = {"text": {"$contains": "shipped", "$check": "checks.py:check"}}
    made.config = {"settings": {"redact": [r"C-\d{6}"]}}
    made.write()
    return made


@pytest.mark.slow
def test_a_replay_quotes_todays_values_and_recording_again_changes_nothing(team, project):
    team.start().clone()
    assert not [each for each in (EMAIL, CARD, "C-123456") if each in record_text(project)]
    assert team.run("--calls", "frozen").headline == "PASS"
    project.env["ROW"] = json.dumps(OTHER | {"no": "C-654321"})
    assert team.run("--calls", "frozen").headline == "PASS"
    team.edit("agent.py", "import json, os", "import json, os  # a comment")
    assert (team.record().calls, team.run("--calls", "update", "--update-baseline").calls) == (0, 0)
    assert "0 baselines written" in team.run("--update-baseline").out
    assert "?" not in project.sh("git status --short").out


@pytest.mark.slow
def test_what_git_tracks_stays_in_clear_so_that_an_edit_to_it_is_seen(team, project):
    team.edit("prompt.md", "Be kind.", "Be kind, and name help@shop.test.")
    project.write("notes.txt", f"Not this one: x.{EMAIL}")
    team.start()
    assert ("help@shop.test" in record_text(project), EMAIL in record_text(project)) == (
        True,
        False,
    )
    team.edit("prompt.md", "help@", "hello@")
    ran = team.run("--calls", "frozen")
    assert (ran.code, "+Be kind, and name hello@shop.test." in ran.says("c0")) == (2, True)


@pytest.mark.slow
def test_stand_ins_are_not_blamed(team, project):
    team.start().clone()
    team.edit("prompt.md", "Be brief.", "Forget 0.")
    triage = team.run(command="triage").results["c0"]["triage"]
    assert (triage["verdict"], list(triage["evidence"]["changes"])) == (
        "your-change",
        ["call 1: system"],
    )
    team.edit("prompt.md", "Forget 0.", "Be brief.")
    team.server.answer = lambda request: (
        chat("?") if "mailbox" in request.text else team.answer(request)
    )
    triage = team.run(command="triage").results["c0"]["triage"]
    assert (triage["verdict"], triage["evidence"]["step"]["call"]) == ("model-drift", 2)


@pytest.mark.slow
def test_a_value_that_only_the_model_names_proves_nothing_under_other_checks(project, serve):
    team = Team(project, serve, cases=1, judge="j")
    team.server.answer = lambda _: chat(f"sorry, {'it is long ' * 24}write to {EMAIL}")
    team.config = {"providers": {"j": serve(by_word).provider(model="j")}}
    team.cases["c0"]["expect"] = {"text": {"$notContains": "@rival"}, "satisfies": "It says sorry."}
    team.write()
    assert team.record("--calls", "update", "--judgments", "update").code == 0
    assert "buyer" not in record_text(project)
    frozen = "--calls", "frozen", "--judgments", "frozen"
    assert team.run(*frozen).headline == "PASS"
    team.cases["c0"]["expect"]["text"] = {"$notContains": "@mailbox"}
    team.write()
    ran = team.run(*frozen)
    assert (ran.code, "replayed as a stand-in" in ran.says("c0")) == (2, True)
    assert team.run("--calls", "update", "--strict").statuses == {"c0": "fail"}
    assert team.run(*frozen).statuses == {"c0": "unverified"}


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["openai-compatible", "openai-responses", "anthropic", "gemini"])
def test_an_untracked_dataset_is_masked_in_streams_and_is_no_edit(project, kind):
    project.write("rows.csv", f"id,email\nfirst,{EMAIL}\n")
    case = {"dataset": "rows.csv", "prompt": "I am {{email}}", "expect": {"text": "{{email}}"}}
    rules = [{"reply": f"Hello {EMAIL}, it is on its way."}]
    with mock(project.write("mock.yaml", json.dumps({"rules": rules}))) as model:
        layers = {"name": "l", "kind": "llm", "provider": "p", "cases": [{"name": "a", **case}]}
        project.suite(layers, providers={"p": model.provider(kind, stream=True)})
        assert project.call("heyllm record --calls update").code == 0
    assert not [part for part in ("buye", "r.10", "mail") if f'"{part}' in record_text(project)]
    assert "mailbox" not in record_text(project)
    assert project.run("--calls", "frozen").headline == "PASS"
    assert "is up to date" in project.call("heyllm record").out


@pytest.mark.slow
def test_the_tap_alone_masks_its_folder_too(team, project):
    project.write(
        "main.py",
        "import agent\nprint(agent.answer({'messages': [{'role': 'user', 'content': '7'}]}))",
    )
    commit(project)
    command = "heyllm-tap --provider model --{} calls -- python main.py"
    assert EMAIL in project.sh(command.format("record")).err
    stored = "".join(path.read_text() for path in project.path.glob("calls/*"))
    assert not [each for each in (EMAIL, CARD, "C-123456") if each in stored]
    project.env["ROW"] = json.dumps(OTHER | {"no": "C-654321"})
    ran = project.sh(command.format("replay"))
    assert (ran.code, "other@post.test is 5555555555554444 is C-654321" in ran.err) == (0, True)


@pytest.mark.parametrize(("pattern", "words"), [("(", "bad pattern"), ("x*", "the empty text")])
def test_a_pattern_that_cannot_mask_is_refused(team, project, pattern, words):
    team.config["settings"]["redact"] = [pattern]
    team.write()
    ran = project.call("heyllm validate")
    assert (ran.code, words in ran.err, "heyllm.yaml:4" in ran.err) == (2, True, True)


@pytest.mark.slow
def test_what_a_pattern_finds_by_its_place_is_masked_wherever_it_is_quoted(project, serve):
    team = Team(project, serve, cases=1, judge="j")
    project.env["ROW"] = json.dumps({"phone": "+44 7700 900123"})
    judge = serve(lambda request: as_reply(True, request))
    team.config = {
        "settings": {"redact": ['(?<="phone": ")[^"]+']},
        "providers": {"j": judge.provider(model="j")},
    }
    team.cases["c0"]["expect"] = {"text": {"$pattern": "7700"}, "satisfies": "It has a number."}
    team.write()
    assert team.record("--calls", "update", "--judgments", "update").code == 0
    assert ("900123" in record_text(project), "excerpt" in record_text(project)) == (False, True)
    assert team.run("--calls", "frozen", "--judgments", "frozen").headline == "PASS"


@pytest.mark.slow
def test_a_known_leak_of_a_masked_value_stays_known(team, project):
    team.cases["c0"]["expect"] = {"text": {"$notContains": "C-123456"}}
    team.cases["fine"] = {"prompt": "Order 1", "expect": {"text": "shipped"}}
    team.write()
    team.start()
    assert (team.run().headline, "C-123456" in record_text(project)) == ("NO REGRESSION", False)


def test_nor_does_it_under_a_check_that_a_dataset_has_changed(project, serve):
    team = Team(project, serve, cases=1, gate=True)
    team.server.answer = lambda _: chat(f"Write to {EMAIL}")
    expect = {"text": {"$notContains": "{{banned}}"}}
    team.cases["c0"] |= {"dataset": "rows.csv", "expect": expect}
    team.write()
    project.write("rows.csv", "id,banned\nfirst,@rival\n")
    assert team.run("--calls", "update").code == team.run("--calls", "frozen").code == 0
    project.write("rows.csv", "id,banned\nfirst,@mailbox\n")
    assert team.run("--calls", "frozen").statuses == {"c0[first]": "unverified"}
