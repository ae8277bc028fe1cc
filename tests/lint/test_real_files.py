"""Files and commands as people, spreadsheets and other tools really write them."""

import datetime
import json

import openpyxl
import pytest

from harness.project import layer
from harness.servers import echo


@pytest.fixture
def run(project, serve):
    """Runs cases against a model that repeats what it is told."""
    server = serve(echo)

    def run(**cases):
        project.suite(layer("llm", cases, provider="p"), providers={"p": server.provider()})
        return project.run()

    run.server = server
    return run


def test_a_list_or_object_in_a_cell_is_read_as_one_where_one_fits(project, run):
    project.write(
        "rows.csv",
        'id,q,want,banned,python\n1,"{""colour"": ""red""}","{""colour"": ""red""}",'
        '"[""red"", ""blue""]","[\'blue\', \'red\']"\n',
    )
    row = {"dataset": "rows.csv", "prompt": "{{q}}"}
    ran = run(
        data=row | {"expect": {"json": "{{want}}"}},
        banned=row | {"expect": {"text": {"$notContains": "{{banned}}"}}},
        python=row | {"expect": {"text": {"$notContains": "{{python}}"}}},
        among=row | {"expect": {"json": {"colour": {"$in": "{{banned}}"}}}},
        text=row | {"expect": {"text": "{{want}}"}},
    )
    red = {name for name, status in ran.statuses.items() if status != "pass"}
    assert red == {"banned[1]", "python[1]"}
    assert {ran.statuses[name] for name in red} == {"fail"}


def test_a_legacy_encoding_is_named_or_else_the_guess_is_reported(project, run):
    project.write("ru.csv", "id;q;banned\n1;Будет возврат;возврат\n".encode("cp1251"))
    case = {"prompt": "Будет возврат", "expect": {"text": {"$notContains": "{{banned}}"}}}
    named = run(a=case | {"dataset": {"file": "ru.csv", "encoding": "cp1251"}})
    assert (named.statuses, "assumed" in named.out) == ({"a[1]": "fail"}, False)
    assert (
        "ru.csv:2:1: it is not UTF-8, so cp1252 was assumed"
        in run(a=case | {"dataset": "ru.csv"}).out
    )
    assert "no known encoding" in run(a=case | {"dataset": {"file": "ru.csv", "encoding": "x"}}).err


def test_the_shapes_of_public_datasets(project, run):
    said = [{"role": "system", "name": "ann", "content": "Red?"}, {"role": "user", "content": "ok"}]
    project.write("chat.jsonl", json.dumps({"id": 1, "input": said, "turns": ["ok", "no"]}))
    project.write("nan.jsonl", '{"id": 1, "q": "ok", "unused": NaN}')
    fine = {"expect": {"text": "ok"}}
    ran = run(
        bracket={"dataset": "chat.jsonl", "prompt": "{{turns[0]}}", **fine},
        named={"dataset": "chat.jsonl", "messages": "{{input}}", **fine},
        nan={"dataset": "nan.jsonl", "prompt": "{{q}}", **fine},
    )
    assert list(ran.statuses.values()) == ["pass"] * 3
    assert run.server.seen("Red?")[0].json["messages"] == said
    assert (
        "nan.jsonl:1:1: 'unused' holds NaN"
        in run(a={"dataset": "nan.jsonl", "prompt": "{{unused}}", **fine}).err
    )


def test_a_workbook_is_read_like_its_csv(project, run):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Cases")
    for row in (["Our cases"], [], ["ID", "Question", "Answer"], [1, "It is 5", 5.0]):
        sheet.append(row)
    sheet.append([2, "On 2026-01-31\nor so", datetime.date(2026, 1, 31)])
    sheet.append([3, "It is 0.4", 0.1 + 0.2])
    book.save(project.path / "rows.xlsx")
    case = {"dataset": "rows.xlsx", "prompt": "{{question}}", "expect": {"text": "{{answer}}"}}
    ran = run(a=case)
    assert ran.statuses == {"a[1]": "pass", "a[2]": "pass", "a[3]": "fail"}
    row = ran.results["a[3]"]["case"]["row"]
    assert (row["line"], row["vars"]["answer"]) == (6, "0.3")

    book.copy_worksheet(sheet)
    book.save(project.path / "rows.xlsx")
    assert "all have these columns" in run(a=case).err
    assert (
        run(a=case | {"dataset": {"file": "rows.xlsx", "sheet": "Cases"}}).statuses == ran.statuses
    )


def test_a_table_without_a_header_is_told_so(project, run):
    project.write("rows.csv", "Capital of France?,Paris\nCapital of Peru?,Lima\n")
    ran = run(a={"dataset": "rows.csv", "prompt": "{{question}}", "expect": {"text": "{{answer}}"}})
    assert "add a header row" in ran.err


LABELS = [("pass", "**Pass**"), ("fail", "fail"), ("\uff50\uff41\uff53\uff53", "fail")]
ROWS = [{"human": human, "judge": judge} for human, judge in LABELS]
LINES = "\n".join(map(json.dumps, ROWS))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("labels.jsonl", LINES),
        ("labels.jsonl", f"```json\n{LINES}\n```\n"),
        ("labels.json", json.dumps(ROWS, indent=1)),
        ("labels.csv", "Human;Judge\n" + "\n".join(map(";".join, LABELS))),
    ],
)
def test_labels_are_read_as_datasets_are_and_need_no_test_file(project, name, content):
    project.write(name, content)
    record = json.loads(project.call(f"heyllm-judge calibrate {name} --json").out)
    assert record["confusion"] == {"fail": {"fail": 1, "pass": 0}, "pass": {"fail": 1, "pass": 1}}
    ran = project.call(f"heyllm test --calibrate {name} --min-kappa 0.9")
    assert (ran.code, "3 of 3 rows scored" in ran.out) == (1, True)


SUITE = (
    "layers:\n  - name: l\n    kind: exec\n    cases:\n      - name: a\n        command: 'true'\n"
)


def test_a_quoted_version_works(project):
    project.write("heyllm.yaml", f'version: "1"\n{SUITE}')
    assert project.run().headline == "PASS"


@pytest.mark.parametrize("typed", ["kind:\xa0exec", "kind\xa0: exec", "\xa0kind: exec"])
def test_a_no_break_space_is_named(project, typed):
    project.write("heyllm.yaml", SUITE.replace("kind: exec", typed))
    assert "line 3 holds a no-break space" in project.call("heyllm validate").err


def test_an_empty_variable_is_not_called_missing(project):
    project.write(".env", "LIMIT=\n")
    project.suite(layer("exec", {"a": {"command": "true"}}, env=["LIMIT"]))
    assert "LIMIT is empty in its env file" in project.run().says("a")


def test_what_the_npm_tool_writes(project, serve):
    captured = {"name": "captured", "capturedAt": "2026-01-01T00:00:00Z", "prompt": "Why?"}
    judged = {"name": "judged", "output": "Hi.", "rubric": [{"id": "a", "question": "Kind?"}]}
    project.write("captured.json", json.dumps({"kind": "llm", "cases": [captured]}))
    project.write("judged.json", json.dumps({"judge": "p", "threshold": 9, "cases": [judged]}))
    project.suite(
        {"name": "l", "kind": "llm", "provider": "p", "include": "captured.json"},
        {"name": "j", "kind": "judge", "threshold": 5, "include": "judged.json"},
        providers={"p": serve(echo).provider()},
    )
    stub, case = project.call("heyllm-lint").of_type("case")
    assert stub["skip"] == "captured, and has no check yet"
    assert (case["spec"]["threshold"], case["providers"]["judge"]["name"]) == (9, "p")


@pytest.mark.parametrize(
    ("word", "flag"), [("version", "--version"), ("help", "--help"), ("help run", "run --help")]
)
def test_version_and_help_are_commands_too(project, word, flag):
    ran = project.call(f"heyllm {word}")
    assert (ran.code, ran.out) == (0, project.call(f"heyllm {flag}").out)


def test_many_stale_ids_get_a_short_refusal(project):
    project.write("heyllm.yaml", SUITE)
    project.write("ids", "\n".join(f"l/gone-{n}" for n in range(1000)))
    ran = project.call("heyllm-lint --id-file ids")
    assert (ran.code, len(ran.err.splitlines()), "995 more" in ran.err) == (2, 6, True)
