"""Images, PDFs and audio in messages."""

import base64
import random
import shutil

import pytest

from harness.project import layer
from harness.repos import commit
from harness.servers import chat
from harness.streams import OF_MODELS

PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(17)
FILES = {
    "image": ("a.png", PNG + b"cat"),
    "pdf": ("a.pdf", b"%PDF-1.7\n"),
    "audio": ("a.wav", b"RIFF\0\0\0\0WAVEfmt "),
}
SEES = {"prompt": ["What is it?", {"image": "a.png"}], "expect": {"text": "cat"}}


def encoded(data):
    return base64.b64encode(data).decode()


def eyes(request):
    return chat("cat" if encoded(PNG + b"cat") in request.text else "dog")


@pytest.fixture(autouse=True)
def files(project):
    for name, data in FILES.values():
        project.write(name, data)


def write(project, server, case=SEES):
    project.suite(layer("llm", {"c": case}, provider="p"), providers={"p": server.provider()})


@pytest.mark.parametrize("kind", OF_MODELS)
def test_each_format_carries_what_it_can_and_lint_refuses_the_rest(project, serve, kind):
    server = serve(lambda _: OF_MODELS[kind][1])

    def suite(*kinds):
        case = {"prompt": ["Look", *({k: FILES[k][0]} for k in kinds)], "expect": {"text": "code"}}
        project.suite(
            layer("llm", {"c": case}, provider="p"), providers={"p": server.provider(kind)}
        )

    carried = list(FILES)
    if kind in ("anthropic", "openai-responses"):
        suite(carried.pop())
        assert "cannot carry `audio`" in project.call("heyllm validate").err
    suite(*carried)
    ran = project.run()
    assert ran.statuses == {"c": "pass"}
    for each in carried:
        assert encoded(FILES[each][1]) in server.requests[0].text
        assert encoded(FILES[each][1]) not in ran.stream


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (None, "cannot read a.png"),
        (b"", "a.png is empty"),
        (PNG + bytes(21 << 20), "larger than 20 MiB"),
        (b"%PDF-1.7\n", "it is application/pdf, so write `pdf`"),
        (b"<html>Not found</html>", "is not a PNG, JPEG, GIF or WebP image"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
    ids=["missing", "empty", "oversized", "pdf", "page", "pointer"],
)
def test_a_bad_file_is_never_sent(project, serve, data, message):
    write(project, server := serve(eyes))
    (project.path / "a.png").unlink() if data is None else project.write("a.png", data)
    ran = project.call("heyllm run")
    assert (ran.code, server.requests) == (2, [])
    assert message in ran.err
    assert "heyllm.yaml:" in ran.err


def test_a_datasets_path_must_stay_inside_the_project(project, serve, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside") / "private.png"
    outside.write_bytes(PNG + b"cat")
    (project.path / "link.png").symlink_to(outside)
    rows = {"ok": " a.png", "far": outside, "up": f"../{outside.parent.name}/private.png"}
    rows |= {"link": "link.png", "blank": "", "gone": "b.png"}
    project.write("rows.csv", "id,photo\n" + "".join(f"{k},{v}\n" for k, v in rows.items()))
    case = SEES | {"dataset": "rows.csv", "prompt": ["?", {"image": "{{photo}}"}]}
    write(project, server := serve(eyes), case)
    ran = project.run()
    assert ran.statuses == {f"c[{name}]": "pass" if name == "ok" else "unverified" for name in rows}
    assert all("outside the project" in ran.says(f"c[{name}]") for name in ("far", "up", "link"))
    assert len(server.requests) == 1


def test_a_changed_file_is_a_changed_input_that_triage_can_undo_on_a_fresh_clone(project, serve):
    write(project, serve(eyes))
    project.run("--update-baseline")
    assert project.run("--changed-only").results["c"]["cached"]
    commit(project)
    project.write("a.png", PNG + b"dog")
    assert project.run("--changed-only").statuses == {"c": "fail"}
    shutil.rmtree(project.path / ".heyllm/local")
    triage = project.run("--bisect", command="triage").results["c"]["triage"]
    assert (triage["verdict"], triage["culprit"]["of"]) == ("your-change", 1)
    shutil.rmtree(project.path / ".heyllm/media")
    assert "is missing; commit it too" in project.call("heyllm-snap verify").out
    assert project.call("heyllm compare main").code == 1


def test_the_judge_sees_it_and_a_frozen_verdict_holds_for_that_file_alone(project, serve):
    judge = serve(lambda request: chat('{"reasoning": "", "scores": {"satisfies-1": true}}'))
    case = SEES | {"expect": {"satisfies": "It names the animal."}}
    providers = {"p": serve(lambda _: chat("cat")).provider(), "j": judge.provider()}
    project.suite(layer("llm", {"c": case}, provider="p", judge="j"), providers=providers)
    assert project.run("--judgments", "update").headline == "PASS"
    *_, image, question = judge.requests[0].json["messages"][-1]["content"]
    assert image["image_url"]["url"] == f"data:image/png;base64,{encoded(PNG + b'cat')}"
    assert "[attachment 1: image " in question["text"]
    project.write("a.png", PNG + b"dog")
    assert project.run("--judgments", "frozen").statuses == {"c": "unverified"}


def test_endpoints_functions_and_scenarios_get_it(project, serve):
    server = serve(lambda request: eyes(request)["choices"][0]["message"]["content"])
    look = f"def look(request): return 'cat' if {encoded(PNG + b'cat')!r} in str(request) else ''"
    project.write("bot.py", look)
    body = {"q": "{{request.message}}", "files": "{{request.files}}"}
    providers = {
        "files": {"kind": "http", "url": server.url, "body": body},
        "ui": {"kind": "http", "url": server.url, "body": {"messages": "{{request.uiMessages}}"}},
        "function": {"kind": "python", "function": "bot:look"},
    }
    turns = [{"user": SEES["prompt"], "expect": SEES["expect"]}]
    project.suite(
        layer("llm", {"c": SEES}, provider=list(providers)),
        layer("scenario", {"s": {"request": {"url": server.url}, "turns": turns}}),
        providers=providers,
    )
    assert list(project.run().statuses.values()) == ["pass"] * 4
    project.suite(
        layer("llm", {"c": SEES}, provider="p"),
        providers={"p": {"kind": "http", "url": server.url}},
    )
    assert "has no place for the image" in project.call("heyllm validate").err


def test_cases_that_share_an_image_store_it_once_and_the_report_embeds_it_once(project, serve):
    image = PNG + random.Random(1).randbytes(200_000)
    project.write("a.png", image)
    project.write("rows.csv", "n\n" + "".join(f"{n}\n" for n in range(30)))
    case = {
        "dataset": "rows.csv",
        "prompt": ["{{n}}", {"image": "a.png"}],
        "expect": {"text": "dog"},
    }
    write(project, serve(eyes), case)
    project.run()
    ran = project.run("--update-baseline")
    large = [p for p in (project.path / ".heyllm").rglob("*.png") if p.read_bytes() == image]
    assert [path.parent.name for path in large] == ["media"]
    assert len(ran.stream) < len(image) / 2
    (project.path / "a.png").unlink()
    assert project.call("heyllm-report --report html", ran.stream).out.count(encoded(image)) == 1
    project.write("a.png", PNG + b"new")
    project.run("--update-baseline")
    project.call("heyllm-snap prune --stale --yes")
    assert [p.read_bytes() for p in project.path.glob(".heyllm/media/*")] == [PNG + b"new"]
