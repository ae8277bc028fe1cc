"""The HTML report as a person uses it, on a red run of 625 cases."""

import pytest

from harness import shop, tapped
from harness.apps import order_model, write_agent
from harness.browser import LOW_CONTRAST, follow, is_on_screen, listed
from harness.project import jsonl, layer, parse_stream
from harness.recorded import entries, put, record_files
from harness.servers import Response, chat

pytestmark = pytest.mark.slow
FLAKY = ["stock/q7", "stock/q30", "stock/q104"]


@pytest.fixture(scope="module")
def url(shared_project):
    assert shop.red_report(shared_project).code == 1
    return (shared_project.path / "report.html").as_uri()


def opened(project, page, case):
    project.run("--keep-going", "--report", "html", "--report-file", "out.html")
    page.goto(f"{(project.path / 'out.html').as_uri()}#case={case}")


def steps(page):
    lines = page.locator(".body .timeline > li").all_inner_texts()
    return [" ".join(line.split()) for line in lines]


def test_the_top_names_and_links_what_decided_the_verdict(url, page):
    page.goto(url)
    assert "1 gated red, YOUR-CHANGE" in page.inner_text(".decided")
    assert ("30 days" in page.inner_text(".decided"), is_on_screen(page, ".decided")) == (
        True,
        True,
    )
    assert page.inner_text("main").count("has ranged over") == 1
    page.click("text=and 7 more like it")
    page.wait_for_selector("text=over 8 points")
    follow(page, ".decided li a")
    assert (listed(page), is_on_screen(page, ".case[open] summary")) == (["orders/refund"], True)


def test_a_reload_shows_the_same_view(url, page):
    page.goto(url)
    page.select_option("#layer", "stock")
    page.fill("#search", "tandem")
    assert len(listed(page)) == 50
    page.click("#more")
    page.locator(".case summary").nth(61).click()
    before = listed(page), page.inner_text(".case[open]")
    page.reload()
    assert (listed(page), page.inner_text(".case[open]")) == before
    assert (page.input_value("#search"), page.input_value("#layer")) == ("tandem", "stock")
    assert is_on_screen(page, ".case[open] summary")
    follow(page, "text=Link to this case")
    assert listed(page) == [before[0][61]]
    page.go_back()
    page.wait_for_selector("text=80 of 625")


def test_reds_are_filtered_by_cause(url, page):
    page.goto(f"{url}#status=fail")
    page.select_option("#cause", label="FLAKY")
    assert listed(page) == FLAKY
    page.select_option("#cause", label="All but FLAKY")
    assert (len(listed(page)), set(listed(page)) & set(FLAKY)) == (42, set())


def test_a_red_shows_every_step_beside_its_baseline(url, page):
    page.goto(f"{url}#case=orders/refund")
    shown = steps(page)
    assert [line.split(" ")[0] for line in shown] == "system user model tool tool reply".split() * 2
    assert shown[2].startswith("model Let me look that up.")
    assert " ms · 10 tokens in, 5 out" in shown[2]
    assert shown[4] == 'tool result {"arrived":"Friday"}'
    assert ("14 days" in shown[5], "30 days" in shown[11]) == (True, True)
    now, then = (
        each.bounding_box() for each in page.locator(".body > .pair").last.locator("> *").all()
    )
    assert now["y"] == then["y"]


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (Response("no such model", 404), "no such model"),
        (chat(""), "reply empty"),
        (chat("Once upon", finish="length"), "reply Once upon cut off at the token limit"),
        (chat("No.", finish="content_filter"), "reply No. refused or filtered"),
    ],
)
def test_a_turn_that_went_wrong_is_marked(project, serve, page, answer, expected):
    server = serve(lambda request: answer if "Second" in request.text else chat("Hello."))
    turns = [{"user": "First?"}, {"user": "Second?"}]
    cases = {"one": {"prompt": "Second?"}, "two": {"conversation": turns}}
    cases = {name: case | {"expect": {"text": "x"}} for name, case in cases.items()}
    project.suite(layer("llm", cases, provider="p"), providers={"p": server.provider()})
    for case, first in (("one", 0), ("two", 2)):
        opened(project, page, f"llm/{case}")
        page.wait_for_selector(f"text=case: llm/{case}")
        assert steps(page)[first].endswith("Second?")
        assert expected in steps(page)[first + 1]


def test_a_tapped_app_shows_its_calls_and_tool_results(project, serve, page):
    write_agent(project)
    tapped.suite(project, serve(order_model), tapped.tapped({"a": tapped.ASKED}))
    opened(project, page, "llm/a")
    shown = "\n".join(steps(page))
    for words in ("Look each order up.", "tool call find", "shipped", "reply A1 is shipped"):
        assert words in shown
    assert page.locator(".time").count() <= 2


def test_links_bring_their_cases_together_on_the_screen(url, page):
    page.goto(url)
    follow(page, ".differs td:last-child")
    assert listed(page) == ["style/s2@plain", "style/s2@terse"]
    left, right = (column.bounding_box() for column in page.locator(".columns > *").all())
    assert (left["y"], is_on_screen(page, ".columns .timeline")) == (right["y"], True)
    for link, expected in [
        ("text=flipped to red (4)", ["orders/refund", *FLAKY]),
        (".moved a:text('stock/q30')", ["stock/q30"]),
        (".tier:has-text('orders')", ["orders/refund"]),
    ]:
        follow(page, link)
        assert (listed(page), is_on_screen(page, ".chip")) == (expected, True)
    page.click(".chip")
    assert (len(listed(page)), page.inner_text("#tally")) == (50, "625 of 625")


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("#billing", ["orders/refund"]),
        ("your change", ["orders/refund"]),
        ("friday RETURN", ["orders/refund"]),
        ("find_order ", ["orders/refund"]),
        ('"could not  say"', FLAKY),
        ("stop", []),
        ("stock false", []),
    ],
)
def test_search_finds_what_is_shown(url, page, query, expected):
    page.goto(url)
    page.fill("#search", query)
    assert listed(page) == expected


def test_the_list_tells_question_and_failure_in_natural_order(url, page):
    page.goto(f"{url}#layer=stock")
    assert listed(page)[:13] == [*FLAKY, *(f"stock/q{n}" for n in range(1, 12) if n != 7)]
    first = page.inner_text(".case")
    assert (shop.question(7) in first, 'got "I could not say."' in first) == (True, True)


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("view", ["", "case=orders/refund", "of=style/s2", "view=label"])
def test_a_narrow_page_fits_and_can_be_read(url, page, scheme, view):
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme=scheme)
    page.goto(f"{url}#{view}")
    page.wait_for_selector(".case, #card")
    page.keyboard.press("p")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.evaluate(LOW_CONTRAST) == []


def test_focus_follows_show_more_and_charts_have_axes(url, page):
    page.goto(url)
    page.focus("#more")
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    assert page.inner_text(".case[open] .id") == listed(page)[50]
    labels = page.locator(".metric svg").first.locator("text").all_text_contents()
    assert (labels[:3], len(labels)) == (["0", "0.5", "1"], 5)


def test_only_a_page_of_10000_cases_is_drawn(url, shared_project, project, page):
    records = parse_stream((shared_project.path / "run.jsonl").read_text())
    result = next(each for each in records if each.get("status") == "pass")
    results = [result | {"id": f"stock/case {n}"} for n in range(10_000)]
    stream = jsonl([records[0], *results, records[-1] | {"results": 10_000}])
    assert project.call("heyllm-report --report html --report-file big.html", stream).code == 0
    page.goto((project.path / "big.html").as_uri())
    assert (len(listed(page)), page.inner_text("#tally")) == (50, "10,000 of 10,000")
    page.locator("#search").press_sequentially('"case 9999"')
    assert listed(page) == ["stock/case 9999"]


@pytest.mark.parametrize("damage", ["<<<<<<< ours", {"output": [None]}])
def test_a_damaged_baseline_is_named_in_its_place(project, serve, page, damage):
    server = serve(lambda _: chat("fine"))
    cases = {"a": {"prompt": "x", "expect": {"text": "fine"}}}
    project.suite(layer("llm", cases, provider="p"), providers={"p": server.provider()})
    project.run("--update-baseline")
    server.answer = lambda _: chat("bad")
    stream = project.run().stream
    if isinstance(damage, str):
        next(iter(record_files(project))).write_text(damage)
    else:
        baseline = entries(project, "case")["llm/a"]["baseline"]
        put(project, "case", "llm/a", {"baseline": baseline | damage})
    project.call("heyllm-report --report html --report-file out.html", stream)
    page.goto(f"{(project.path / 'out.html').as_uri()}#case=llm/a")
    assert any(words in page.inner_text(".baseline") for words in ("merge-conflict", "is damaged"))


def test_a_request_is_shown_and_a_tag_is_matched_whole(project, serve, page):
    request = {"url": f"{serve(lambda _: 'fine').url}/orders"}
    cases = {
        tag: {"request": request, "tags": [tag], "expect": {"status": 200}} for tag in ("a", "a-b")
    }
    project.suite(layer("http", cases))
    opened(project, page, "http/a")
    assert steps(page)[0] == f"sent GET {request['url']}"
    page.click(".chip")
    page.fill("#search", "#a")
    assert listed(page) == ["http/a"]
