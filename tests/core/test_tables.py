"""Files as spreadsheets save them give the clean file's rows, or a message that names the cause."""

import pytest

from heyllm_core.tables import formats
from heyllm_core.tables.rows import TableError

CLEAN = 'id,question,answer\n007,"Café, tea?",N/A\n2,"Say ""hi""\nnow",{{x}}\n'
ROWS = [
    {"id": "007", "question": "Café, tea?", "answer": "N/A"},
    {"id": "2", "question": 'Say "hi"\nnow', "answer": "{{x}}"},
]
SEMICOLONS = 'id;question;answer\n007;Café, tea?;N/A\n2;"Say ""hi""\nnow";{{x}}\n'
SAVED = {
    "clean": CLEAN.encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16 tabs": SEMICOLONS.replace(";", "\t").encode("utf-16"),
    "cp1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "semicolons": SEMICOLONS.encode(),
    "sep line": f"sep=;\n{SEMICOLONS}".encode(),
    "title": f"Questions, as of May,,\n\n{CLEAN}".encode(),
    "title with an open quote": f'12" wheels\n"Draft" 2\n{CLEAN}'.encode(),
    "fenced": f"```csv\n{CLEAN}```\n".encode(),
    "empty rows": f"\n{CLEAN},,\n \n".encode(),
    "header case": CLEAN.replace("id,question", " ID ,Question").encode(),
    "spaced": b'id, question, answer\n007, "Caf\xc3\xa9, tea?", N/A\n2, "Say ""hi""\nnow", {{x}}',
    "index column": f",{CLEAN}".replace("\n007", "\n0,007").replace("\n2", "\n1,2").encode(),
    "joined": CLEAN.replace("\n2,", "\nid,question,answer\n2,").encode(),
}


def read(data, name="d.csv"):
    table = formats.read(data, name, ["id", "question", "answer"])
    for error in table.bad_rows:
        raise error
    return table


@pytest.mark.parametrize("name", SAVED)
def test_saved_files_give_the_same_rows(name):
    assert [row.fields for row in read(SAVED[name]).rows] == ROWS


def test_one_column_may_hold_any_delimiter():
    rows = read(b'Question\nHi, you; there\n"Well, no"\n').rows
    assert [row.get("question") for row in rows] == ["Hi, you; there", "Well, no"]


@pytest.mark.parametrize(
    ("name", "data", "lines"),
    [
        ("d.csv", f"Title\n\n{CLEAN}3,a,b\n".encode(), [4, 5, 7]),
        ("d.jsonl", b'{"id": 1}\n\n{"id": 2}', [1, 3]),
        ("d.json", b'[\n {"id": 1,\n "a": "]"},\n\n {"id": 2}\n]', [2, 5]),
        ("-", b'[{"id": 1}, {"id": 2}]', [1, 1]),
        ("d.yaml", b"# rows\n- id: 1\n  a: no\n- id: 2\n", [2, 4]),
    ],
)
def test_rows_know_their_lines(name, data, lines):
    assert [row.line for row in read(data, name).rows] == lines


@pytest.mark.parametrize(
    ("name", "data", "line", "cause"),
    [
        ("d.csv", b"id,question\n1,a\n2,b, c\n", 3, "holds a comma"),
        ("d.csv", b'id,question\n1,"a\n2,b\n', 2, "never closed"),
        ("d.csv", b"id,question,Question \n1,a,b\n", 1, "two columns are named 'question'"),
        ("d.csv", CLEAN.encode("utf-16-le").replace(b"\xe9", b"e"), 1, "NUL"),
        ("d.csv", CLEAN.encode() + "3,é,b".encode("cp1252"), 5, "not UTF-8"),
        ("-", b'[Export]\nid,question\n1,"a" b\n2,c\n', 3, "closes inside its cell"),
        ("d.csv", b"PK\x03\x04", 1, "workbook"),
        ("d.jsonl", b'{"id": 1}\n{"id": 2\n', 2, "not JSON"),
        ("d.jsonl", b'{"id": 1}\n"text"\n', 2, "must be an object"),
        ("d.json", b'[\n{"id": 1},\n]', 3, "not JSON"),
        ("d.json", b'{\n"rows": []\n}', 1, "one object"),
        ("d.jsonl", b'{"q": ' + b"[" * 200 + b"]" * 200 + b"}", 1, "nested more"),
        ("d.yaml", b"id: 1\n", 1, "list of rows"),
    ],
)
def test_what_is_ambiguous_is_named(name, data, line, cause):
    with pytest.raises(TableError, match=cause) as caught:
        read(data, name)
    assert caught.value.line == line
