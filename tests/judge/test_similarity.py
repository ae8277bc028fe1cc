"""`similarTo`, against embedders that count words."""

import pytest

from harness.project import layer
from harness.servers import Response, chat, echo

WORDS = ("refund", "days", "bike", "never")


def vector(text):
    return [text.count(word) * (-1 if word == "never" else 1) for word in WORDS] + [0.001]


def embedder(request):
    if "requests" in request.json:
        assert request.path.endswith("/models/m:batchEmbedContents")
        texts = [each["content"]["parts"][0]["text"] for each in request.json["requests"]]
        return {"embeddings": [{"values": vector(text)} for text in texts]}
    if any("too long" in text for text in request.json["input"]):
        return Response({"error": {"message": "over the limit"}}, 400)
    data = [{"index": n, "embedding": vector(text)} for n, text in enumerate(request.json["input"])]
    return {"data": data[::-1], "usage": {"prompt_tokens": len(data)}}


def like(said, least=0.9):
    return {"prompt": said, "expect": {"similarTo": {"text": "refund days", "min": least}}}


CASES = {"near": like("A refund takes days."), "far": like("A refund, a bike.")}


def suite(project, subject, settings, cases=CASES, *later, **keys):
    providers = {"p": subject.provider(), "e": settings}
    project.suite(
        layer("llm", cases, provider="p", embedder="e", **keys), *later, providers=providers
    )


@pytest.mark.parametrize("kind", ["openai-compatible", "gemini", "python"])
def test_the_cosine_decides_and_is_a_metric(project, serve, kind):
    project.write(
        "vectors.py",
        f"def embed(texts):\n    return [[t.count(w) for w in {WORDS}] for t in texts]\n",
    )
    own = {"kind": kind, "function": "vectors:embed"}
    suite(project, serve(echo), own if kind == "python" else serve(embedder).provider(kind))
    ran = project.run()
    assert ran.statuses == {"near": "pass", "far": "fail"}
    assert [ran.results[name]["metrics"] for name in CASES] == [
        {"similarity": 1},
        {"similarity": 0.5},
    ]
    assert 'at least 0.9 to "refund days", got 0.5' in ran.says("far")


def test_texts_are_batched_metered_and_asked_once(project, serve):
    server = serve(embedder)
    cases = {f"c{n}": like(f"refund days {n}") for n in range(100)} | {"long": like("too long")}
    suite(project, serve(echo), server.provider(price={"input": 1, "output": 0}), cases)
    ran = project.run()
    assert [name for name, status in ran.statuses.items() if status != "pass"] == ["long"]
    answered = [r.json["input"] for r in server.requests if "too long" not in r.text]
    assert sum(map(len, answered)) == 101
    assert len(answered) < 50
    assert sum(r["usage"]["inputTokens"] for r in ran.results.values()) == 101 * 10 + 101


def test_it_is_cached_and_frozen_as_votes_are(project, serve):
    subject, server = serve(echo), serve(embedder)
    suite(project, subject, server.provider())
    assert project.run("--judgments", "frozen").statuses["near"] == "unverified"
    project.run("--judgments", "update")
    server.answer = lambda _: Response("gone", 500)
    suite(project, subject, server.provider(), CASES | {"far": like("A refund, a bike.", 0.4)})
    for flags in (["--changed-only"], ["--judgments", "frozen"]):
        assert project.run(*flags).headline == "PASS"
    assert project.call("heyllm snap verify").code == 0
    assert "similarity" not in project.call("heyllm snap prune --stale").out
    assert project.run().statuses == {"near": "unverified", "far": "unverified"}


@pytest.mark.parametrize(
    "body",
    [
        {"data": [{"embedding": [0, 0]}, {"embedding": [0, 0]}]},
        {"data": [{"embedding": [1]}]},
        {"data": [{"embedding": [1]}, {"embedding": [1, 2]}]},
        '{"data": [{"embedding": [NaN]}, {"embedding": [1]}]}',
        chat("Hello"),
    ],
)
def test_vectors_that_are_no_good_are_no_pass(project, serve, body):
    suite(project, serve(echo), serve(lambda _: body).provider(), {"a": like("refund", -0.5)})
    assert project.run().statuses == {"a": "unverified"}


def test_a_gate_waits_for_it_and_an_empty_reply_is_not_measured(project, serve):
    later = layer("exec", {"later": {"command": "true"}})
    cases = CASES | {"empty": like("")}
    suite(project, serve(echo), serve(embedder).provider(), cases, later, gate=True)
    ran = project.run(pipes=True)
    assert ran.statuses == {"near": "pass", "far": "fail", "empty": "unverified", "later": "halted"}


@pytest.mark.slow
def test_triage_tells_the_embedder_from_the_model(project, serve):
    subject, server = serve(echo), serve(embedder)

    def cause():
        return project.run(command="triage").results["near"]["triage"]

    suite(project, subject, server.provider(), {"near": CASES["near"]})
    project.run("--update-baseline")
    subject.answer = lambda _: chat("bike")
    assert cause()["verdict"] == "model-drift"
    subject.answer = echo
    server.answer = lambda request: {
        "data": [
            {"embedding": [1, 0] if text == "refund days" else [0, 1]}
            for text in request.json["input"]
        ]
    }
    assert (cause()["verdict"], cause()["reason"][:12]) == ("judge-drift", "the embedder")
    suite(project, subject, server.provider(model="other"), {"near": CASES["near"]})
    assert cause()["verdict"] == "config-changed"


def test_it_checks_a_server_with_no_judge_needed(project, serve):
    expect = like("")["expect"]
    case = {"request": {"url": serve(lambda _: "refund days").url}, "expect": expect}
    providers = {"e": serve(embedder).provider()}
    project.suite(layer("http", {"a": case}, embedder="e"), providers=providers)
    assert project.run("--update-baseline").statuses == {"a": "pass"}


@pytest.mark.parametrize(
    ("case", "kind", "said"),
    [
        (like("a", -1), "gemini", "checks nothing"),
        (like("a", 1.5), "gemini", "at most 1"),
        (like("a"), "anthropic", "has no embeddings"),
        (like("a"), None, "embedder: is missing"),
    ],
)
def test_what_lint_refuses(project, serve, case, kind, said):
    server = serve(echo)
    keys = {"provider": "p"} | ({"embedder": "e"} if kind else {})
    providers = {"p": server.provider(), "e": server.provider(kind or "gemini")}
    project.suite(layer("llm", {"a": case}, **keys), providers=providers)
    assert said in project.call("heyllm validate").err
