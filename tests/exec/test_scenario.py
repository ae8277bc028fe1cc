import pytest

from harness.project import layer
from harness.servers import Response, Server
from harness.tables import cases_of, check_row


def answer(request):
    said = request.json.get("message") or request.json["q"]
    seen = {"sent": request.json, "path": request.path, "cookie": request.headers.get("cookie")}
    reply = {"data": {"reply": "" if said == "mute" else f"re {said}"}, "id": 7, **seen}
    if said == "login":
        return Response(reply, headers={"Set-Cookie": "session=s1; Secure"})
    return Response({"error": "no"}, int(said)) if said.isdigit() else reply


def scenario(*turns, url="/chat", **keys):
    listed = [dict(zip(("user", "expect", "save"), turn, strict=False)) for turn in turns]
    return {
        "request": {"url": "{{BASE}}" + url},
        "replyPath": "data.reply",
        "turns": listed,
        **keys,
    }


def sent(**fields):
    return {"json": {"sent": {"$eq": fields}}}


OK = {"status": 200}
HISTORY = [{"role": "user", "content": "a"}, {"role": "assistant", "content": "re a"}]
RENAMED = [{"role": "user", "text": "a"}, {"role": "assistant", "text": "re a"}]
TABLE = {
    "threads history": (
        scenario(
            ["a", sent(k=1, message="a", history=[])],
            ["b", sent(k=1, message="b", history=HISTORY)],
            body={"k": 1},
        ),
        "pass",
    ),
    "own field names": (
        scenario(
            ["a"],
            ["b", sent(q="b", log=RENAMED)],
            userField="q",
            historyField="log",
            historyContentKey="text",
        ),
        "pass",
    ),
    "no history": (scenario(["a"], ["b", sent(message="b")], historyField=None), "pass"),
    "saves for later turns": (
        scenario(
            ["a", {"json": {"path": "/none"}}, {"room": "json.id"}],
            [
                "in {{room}}",
                {"json": {"path": "/7", "id": "{{room}}", "data": {"reply": "re in 7"}}},
            ],
            url="/{{room}}",
            save={"last": "json.data.reply"},
        ),
        "pass",
    ),
    "and for later cases": (scenario(["{{last}}", {"text": "re re in 7"}]), "pass"),
    "keeps cookies": (scenario(["login"], ["b", {"json": {"cookie": "session=s1"}}]), "pass"),
    "but only within a case": (scenario(["a", {"json": {"cookie": None}}]), "pass"),
    "names its turn": (
        scenario(["a", OK], ["b", {"text": "re c"}], ["unsent", OK]),
        "fail",
        "turn 2, text",
    ),
    "unexpected 500": (scenario(["500"], ["unsent", OK]), "fail", "turn 1, status"),
    "unexpected 404": (scenario(["404", {"json": {"error": "no"}}]), "fail", "404"),
    "expected 429": (scenario(["429", {"status": 429}], ["b", OK]), "pass"),
    "wrong replyPath": (scenario(["a", OK], replyPath="data.text"), "fail", "nothing at data.text"),
    "empty reply": (
        scenario(["mute", {"text": {"$notContains": "zebra"}}]),
        "unverified",
        "turn 1",
        "empty",
    ),
}


@pytest.fixture(scope="module")
def ran(shared_project):
    with Server(answer) as server:
        shared_project.suite(
            layer("scenario", cases_of(TABLE), vars={"BASE": server.url, "room": "none"})
        )
        ran = shared_project.run()
    assert not server.seen("unsent")
    return ran


@pytest.mark.parametrize("name", TABLE)
def test_scenario(ran, name):
    check_row(ran, TABLE, name)
