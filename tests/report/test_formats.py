import json
import shutil

import junitparser
import pytest
from markdown_it import MarkdownIt

from harness.browser import follow, listed
from harness.judges import verdict
from harness.project import layer
from harness.servers import Server, chat

HOSTILE = (
    '</script><img src=x onerror="document.title=1"> ``` ]]> '
    "\x1b[2J\x00\ufffe\ud800\n::error::x ##[error]"
)
NAME = "<b>x</b> | `y`,\n::z\x00"


def answer(request):
    if "[RUBRIC]" in request.text:
        return chat(verdict({"kind": "go away"}, kind=2))
    said = request.json["messages"][-1]["content"]
    if "EDITED" in request.text:
        return chat("Please go  away now." if said == "judged" else HOSTILE)
    return chat("" if said == "mute" else "fine")


@pytest.fixture(scope="module")
def reported(shared_project):
    def write(system, **more):
        cases = {
            "good": {"prompt": "hi", "tags": ["smoke"], "expect": {"text": "fine"}},
            NAME: {"system": system, "prompt": "hi", "expect": {"text": "fine"}},
            **more,
        }
        rubric = [{"id": "kind", "question": "Is it kind?", "citeSpan": True}]
        judged = {"judged": {"input": {"system": system, "prompt": "judged"}, "rubric": rubric}}
        shared_project.suite(
            layer("judge", judged, subject="p", judge="p"),
            layer("llm", cases, provider="p", gate=True),
            layer("exec", {"later": {"command": "true"}}),
            providers={"p": server.provider()},
        )

    with Server(answer) as server:
        write("Be kind.")
        shared_project.run(
            "--only", "llm", "--update-baseline", "--eval-log", "log", "--baseline", "b"
        )
        write("EDITED", mute={"prompt": "mute", "expect": {"text": {"$notContains": "x"}}})
        flags = [
            f"--report={form} --report-file=out.{form}"
            for form in ("json", "junit", "html", "markdown")
        ]
        gates = "--min-pass-rate=0.9 --eval-log=log --baseline=b"
        github = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": "job.md"}
        return shared_project.run(*" ".join([*flags, gates]).split(), command="triage", env=github)


def test_json(reported, shared_project):
    report = json.loads((shared_project.path / "out.json").read_bytes())
    assert report["results"] == sorted(
        reported.of_type("result"), key=lambda r: r["case"]["number"]
    )
    assert (report["summary"]["exitCode"], report["summary"]["counts"]["halted"]) == (2, 1)


def test_junit_is_read_back(reported, shared_project):
    xml = junitparser.JUnitXml.fromfile(str(shared_project.path / "out.junit"))
    assert (xml.tests, xml.failures, xml.errors, xml.skipped) == (6, 3, 1, 1)
    outcomes = {case.name[:4]: case.result for suite in xml for case in suite}
    assert (outcomes["good"], type(outcomes["mute"][0])) == ([], junitparser.Error)
    assert outcomes["<b>x"][0].message.startswith("YOUR-CHANGE: text: expected")
    assert outcomes["pass"][0].message.startswith("eval-gate: pass_rate")


def test_a_broken_stream_is_a_junit_error_on_stdout(project):
    ran = project.call("heyllm-report --report junit")
    assert (ran.code, junitparser.JUnitXml.fromstring(ran.out.encode()).errors) == (2, 1)
    assert "NOT VERIFIED" in ran.err


def test_markdown_keeps_foreign_text_in_code(reported, shared_project):
    text = (shared_project.path / "out.markdown").read_text("utf-8")
    assert text == (shared_project.path / "job.md").read_text("utf-8")
    page = MarkdownIt().enable("table").render(text)
    assert ("<img" in page, "<b>" in page, "&lt;img" in page) == (False, False, True)
    assert "<h2>heyllm: NOT VERIFIED</h2>" in page


def test_github_annotations_are_ours_alone(reported):
    commands = [line for line in reported.out.splitlines() if line.lstrip().startswith("::")]
    line = reported.results["judged"]["case"]["source"]["line"]
    assert commands[0].startswith(("::warning file=heyllm.yaml", "::error file=heyllm.yaml"))
    assert any(
        c.startswith(f"::warning file=heyllm.yaml,line={line},title=judge/judged::")
        for c in commands
    )
    assert len(commands) == 5
    assert "##[" not in "".join(set(reported.out.splitlines()) - set(commands))


@pytest.mark.slow
def test_html_filters_opens_cases_and_keeps_hostile_text_as_text(reported, shared_project, page):
    page.goto(
        shutil.copy(shared_project.path / "out.html", shared_project.path / "page.html").as_uri()
    )
    rows = page.locator(".case")
    assert (page.inner_text("h1"), rows.count(), page.inner_text(".gate")[:11]) == (
        "NOT VERIFIED",
        5,
        "halted here",
    )
    assert "baseline: 1.000 -> 0.500" in page.locator(".metric").first.inner_text()
    assert page.locator(".metric svg circle").count() == 2
    for control, value, shown in (
        ("#status", "fail", 2),
        ("#tag", "smoke", 1),
        ("#layer", "llm", 3),
    ):
        page.select_option(control, value)
        assert len(listed(page)) == shown
        page.select_option(control, "")

    page.fill("#search", "ONERROR")
    assert len(listed(page)) == 1
    page.click(".case summary")
    body = page.inner_text(".body")
    for words in (
        '<img src=x onerror="document.title=1">',
        'text containing "fine"',
        "YOUR-CHANGE",
        "+EDITED",
    ):
        assert words in body
    assert (page.locator("img").count(), page.title()) == (0, "heyllm: NOT VERIFIED")

    page.fill("#search", "judge/judged")
    assert listed(page) == ["judge/judged"]
    page.click(".case summary")
    assert page.inner_text(".timeline mark") == "go  away"


@pytest.mark.slow
def test_html_shows_models_side_by_side(project, serve, page):
    providers = {name: serve(lambda _, name=name: chat(name)).provider() for name in ("a", "<b>")}
    cases = {"c": {"prompt": "x", "expect": {"text": "a"}}}
    project.suite(layer("llm", cases, provider=list(providers)), providers=providers)
    project.run("--report", "html", "--report-file", "out.html")
    page.goto((project.path / "out.html").as_uri())
    assert page.locator("th").all_inner_texts() == ["", "a", "<b>"]
    assert page.locator("tr:last-child td").all_inner_texts() == ["c", "pass", "fail"]


@pytest.mark.slow
def test_html_colours_instructions_and_links_each_to_its_guard(project, serve, page):
    server = serve(lambda request: chat("fine" if "<b>Keep" in request.text else "no"))
    case = {"system": "# Rules\n- <b>Keep.\n- Idle.", "prompt": "x", "expect": {"text": "fine"}}
    project.suite(layer("llm", {"c": case}, provider="p"), providers={"p": server.provider()})
    project.run("--report", "html", "--report-file", "out.html", command="mutate")
    page.goto((project.path / "out.html").as_uri())
    assert page.inner_text(".rule.pass").startswith("- <b>Keep.")
    assert page.inner_text(".rule.fail").startswith("- Idle.")
    follow(page, ".rule.pass a")
    assert "llm/c" in page.inner_text(".case[open]")


def test_a_large_html_report_says_what_it_cut(project, monkeypatch):
    cases = {str(n): {"command": "seq 2000"} for n in range(5)}
    project.suite(layer("exec", cases))
    project.run("--report=html", "--report-file=whole.html")
    monkeypatch.setattr("heyllm_report.page.cases._ROOM", 5000)
    project.run("--report=html", "--report-file=cut.html")
    whole, cut = ((project.path / name).read_text() for name in ("whole.html", "cut.html"))
    assert ("characters cut" in whole, cut.count("characters cut")) == (False, 5)
    assert "Long texts of 5 cases were cut" in cut
    assert len(whole) - len(cut) > 40_000
