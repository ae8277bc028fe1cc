"""Labelling in the page, and the way from there to a corrected rate."""

import hashlib
import json

import pytest

from harness import lenient
from harness.browser import follow
from harness.judges import in_turn
from harness.project import jsonl

pytestmark = pytest.mark.slow
HOSTILE = ' </script><img src=x onerror="document.title=1"> \u2028 "quoted"\n\x1b[2J 日本語'
NOTE = '<b>pfu</b> "x" \\ =1+1 é'


@pytest.fixture(scope="module")
def url(shared_project):
    lenient.run(shared_project, 100, tail=HOSTILE)
    return (shared_project.path / "report.html").as_uri()


def label(page, number):
    for _ in range(number):
        page.keyboard.press("p" if lenient.is_good(page.inner_text(".judged")) else "f")
        page.keyboard.press("ArrowRight")


def downloaded(page, project):
    with page.expect_download() as download:
        page.click("text=Download labels")
    assert download.value.suggested_filename == "labels.jsonl"
    download.value.save_as(project.path / "labels.jsonl")
    return list(map(json.loads, (project.path / "labels.jsonl").read_bytes().splitlines()))


def imported(page, content):
    page.evaluate("document.getElementById('said').textContent = ''")
    page.set_input_files("#import", {"name": "mine.jsonl", "mimeType": "", "buffer": content})
    page.wait_for_selector("#said:not(:empty)")
    return page.inner_text("#said")


def test_labels_go_from_the_keyboard_to_a_corrected_rate(url, shared_project, page):
    page.goto(url)
    follow(page, "text=Label a random sample")
    page.keyboard.press("n")
    page.keyboard.type(NOTE)
    page.keyboard.press("Enter")
    label(page, 25)
    page.reload()
    assert page.inner_text("h1") == "Random sample: 26 of 100"
    label(page, 25)
    assert (page.locator("img").count(), page.title()) == (0, "heyllm: WARN")

    rows = downloaded(page, shared_project)
    assert (len(rows), rows[0]["note"], rows[0]["item"]) == (50, NOTE, "right")
    assert [row["case"] for row in rows] != sorted(row["case"] for row in rows)
    for row in rows:
        assert (row["random"], row["output"].endswith(HOSTILE)) == (True, True)
        assert row["replyHash"] == hashlib.sha256(row["output"].encode()).hexdigest()

    command = page.inner_text(".labelling section:last-child pre")
    formats = "--report json --report-file out.json --report html --report-file corrected.html"
    ran = shared_project.sh(f"{command} {formats} --min-corrected-rate 0.75")
    rate = json.loads((shared_project.path / "out.json").read_text())["summary"]["metrics"][
        "pass_rate"
    ]
    low, high = rate["corrected"]["interval"]
    assert (ran.code, rate["mean"], rate["corrected"]["method"]) == (1, 0.8, "ppi++")
    assert (low < 0.6 < high < 0.8, rate["corrected"]["labels"]) == (True, 50)
    page.goto((shared_project.path / "corrected.html").as_uri())
    assert "PPI++ on 50 random labels" in page.locator(".metric").first.inner_text()


def test_the_judge_is_hidden_until_the_label_is_given(url, project, page):
    page.goto(f"{url}#view=label")
    assert not any(
        words in page.inner_html("main") for words in ("Because.", "The judge", "right =")
    )
    page.keyboard.press("ArrowRight")
    assert "Label this one first" in page.inner_text("#said")
    page.keyboard.press("f")
    assert all(words in page.inner_text("#revealed") for words in ("You said fail", "Because."))
    page.keyboard.press("u")
    assert (page.inner_text("#revealed"), page.inner_text("#progress")[:8]) == ("", "0 labels")
    page.keyboard.press("p")
    assert downloaded(page, project)[0]["revised"]


def test_an_import_brings_notes_and_rows_that_name_only_their_reply(url, project, page):
    page.goto(f"{url}#view=label")
    label(page, 2)
    first, second = downloaded(page, project)
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("u")
    bare = {key: second[key] for key in ("case", "replyHash", "human")}
    imported(page, jsonl([first | {"note": "kept"}, bare]).encode())
    assert (page.inner_text("#progress")[:8], downloaded(page, project)[0]["note"]) == (
        "2 labels",
        "kept",
    )


def test_only_an_unbroken_draw_is_called_random(url, project, page):
    page.goto(f"{url}#view=label")
    label(page, 4)
    picked = page.inner_text("#card .path")
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("u")
    page.goto(f"{url}#case={picked}")
    follow(page, "text=Label it")
    page.keyboard.press("p")
    rows = downloaded(page, project)
    assert [row["random"] for row in rows] == [True, True, False, False]
    page.goto(f"{url}#view=label")
    page.wait_for_selector("text=Random sample: 3 of 100")
    label(page, 1)
    assert {row["case"]: row["random"] for row in downloaded(page, project)}[picked] is False


def test_an_import_goes_on_and_loses_nothing(url, project, page):
    page.goto(f"{url}#view=label")
    label(page, 5)
    rows = downloaded(page, project)
    page.evaluate("localStorage.clear()")
    page.reload()
    page.keyboard.press("f" if rows[0]["human"] == "pass" else "p")
    foreign = {"id": 7, "human": "pass", "judge": "fail", "by": "someone else"}
    saved = "\ufeff" + jsonl([*rows, foreign]).replace("\n", "\r\n") + "\r\n"
    assert "5 new labels of 6 in mine.jsonl. On 1, it differs" in imported(page, saved.encode())
    assert page.inner_text("h1") == "Random sample: 6 of 100"
    again = downloaded(page, project)
    assert (again[1:], again[0]["human"] != rows[0]["human"]) == ([*rows[1:], foreign], True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"human": "pass"}\nhuman,judge\n', "mine.jsonl:2: it is not JSON"),
        (b'\n{"human": "maybe"}\n', 'mine.jsonl:2: its "human" must be pass or fail'),
        (
            b'{"case":"a","replyHash":"h","human":true}\n{"case":"a","replyHash":"h","human":false}',
            "mine.jsonl:2: an earlier line",
        ),
        (b"null", 'mine.jsonl:1: its "human"'),
        ('{"human": "pass"}'.encode("utf-16"), "mine.jsonl: it is not UTF-8"),
        (b"", "mine.jsonl: it has no labels"),
    ],
)
def test_a_bad_file_is_named_and_imports_nothing(url, page, content, message):
    page.goto(f"{url}#view=label")
    assert imported(page, content).startswith(message)
    assert page.evaluate("localStorage.length") == 0


def test_a_browser_that_cannot_store_says_so(url, project, page):
    page.add_init_script("Storage.prototype.setItem = () => { throw new Error('full'); }")
    page.goto(f"{url}#view=label")
    label(page, 2)
    assert "Download them before you leave" in page.inner_text("#said")
    assert len(downloaded(page, project)) == 2


@pytest.mark.parametrize("change", [{"tail": " again"}, {"context": "Other facts."}])
def test_labels_of_replies_that_changed_stay_but_do_not_count(project, page, change):
    lenient.run(project, 3)
    page.goto(f"{(project.path / 'report.html').as_uri()}#view=label")
    label(page, 2)
    lenient.run(project, 3, **change)
    page.reload()
    assert (page.inner_text("#progress")[:8], page.inner_text("h1")[-6:]) == ("0 labels", "1 of 3")
    assert len(downloaded(page, project)) == 2
    page.on("dialog", lambda dialog: dialog.accept())
    page.click("text=Forget those")
    assert page.evaluate("localStorage.length") == 0


def test_the_card_says_what_it_takes_to_pass(project, page):
    rubric = [{"id": "clear", "question": "How clear is it?"}]
    lenient.run(
        project, 1, rubric=rubric, threshold=9.5, scale={"min": 0, "max": 10}, answer=in_turn(8)
    )
    page.goto(f"{(project.path / 'report.html').as_uri()}#view=label")
    assert "Score from 0 to 10. To pass, it must reach 9.5." in page.inner_text("#card")
