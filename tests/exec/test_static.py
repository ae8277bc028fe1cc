import pytest

from harness.project import layer
from harness.tables import cases_of, check_row

FILES = {
    "a.txt": "one\nTODO two\n",
    "crlf.txt": b"\xef\xbb\xbfone\r\nend\r\n",
    "wide.txt": "x\nsecret".encode("utf-16"),
    "latin.txt": b"caf\xe9 TODO",
    "[id].txt": "route",
    "d/e/ok.json": b'\xef\xbb\xbf{"big": 123456789012345678901234567890}',
    "nan.json": "[NaN]",
    "ok.yaml": "a: !Ref b\n---\nc: .inf",
    "twice.yaml": "a: 1\na: 2",
    "left.md": "# Rules\nBe kind.\n\n# Refunds\n30 days.\n",
    "spaced.md": "# Rules  \nBe kind.\n\n\n\n# Refunds\n30 days.",
    "right.md": "# Rules\nBe quick.\n\n# Tone\nCalm.\nWarm.\n",
    "empty.md": "",
}


def compare(left, right, **keys):
    return {"compare": {"left": left, "right": right, **keys}}


TABLE = {
    "exists": ({"file": "a.txt"}, "pass"),
    "brackets": ({"file": "[id].txt", "require": ["route"]}, "pass"),
    "one of several missing": ({"files": ["a.txt", "gone.txt"]}, "fail", "gone.txt"),
    "glob finds nothing": ({"files": "*.md5", "forbid": ["x"]}, "fail", "no file matches"),
    "optional and absent": ({"file": "gone", "mustExist": False, "forbid": ["x"]}, "skipped"),
    "optional and one there": (
        {"files": ["gone", "a.txt"], "mustExist": False, "forbid": "x"},
        "pass",
    ),
    "forbidden on line 2": ({"file": "a.txt", "forbid": ["^TODO"]}, "fail", "a.txt:2"),
    "message and flags": (
        {"file": "a.txt", "forbid": [{"pattern": "todo", "flags": "i", "message": "finish it"}]},
        "fail",
        "finish it",
    ),
    "required in each file": (
        {"files": ["a.txt", "crlf.txt"], "require": ["two"]},
        "fail",
        "crlf.txt",
    ),
    "bom and crlf": ({"file": "crlf.txt", "require": ["^one$", "one\\nend"]}, "pass"),
    "utf-16": ({"file": "wide.txt", "forbid": ["^secret$"]}, "fail", "wide.txt:2"),
    "not utf-8": ({"file": "latin.txt", "forbid": ["TODO"]}, "fail", "latin.txt:1"),
    "json": ({"files": "d/**/*.json", "jsonValid": True}, "pass"),
    "nan is not json": ({"file": "nan.json", "jsonValid": True}, "fail", "not JSON"),
    "yaml": ({"file": "ok.yaml", "yamlValid": True}, "pass"),
    "repeated yaml key": ({"file": "twice.yaml", "yamlValid": True}, "fail", "twice.yaml:2"),
    "at the size limit": ({"file": "a.txt", "maxBytes": 13}, "pass"),
    "over the size limit": ({"file": "a.txt", "maxBytes": 12}, "fail", "13 bytes"),
    "same": (compare("file:left.md", "exec:cat left.md"), "pass"),
    "normalized": (compare("file:left.md", "file:spaced.md"), "pass", "normalized"),
    "exact": (compare("file:left.md", "file:spaced.md", mode="exact"), "fail", "only white space"),
    "different": (
        compare("file:left.md", "file:right.md"),
        "fail",
        "37 against 38 bytes (+1)",
        "5 against 6 lines (+1)",
        'only on the left: "Refunds"',
        'only on the right: "Tone"',
        'right line 2: "Be quick."',
    ),
    "own sections": (
        compare("file:left.md", "file:right.md", sections="^Be (\\w+)"),
        "fail",
        'left: "kind"',
    ),
    "both empty": (compare("file:empty.md", "exec:true"), "fail", "nothing to compare"),
    "side fails": (
        compare("file:left.md", "exec:echo no >&2; exit 3"),
        "fail",
        "exited with 3: no",
    ),
}


@pytest.fixture(scope="module")
def ran(shared_project):
    for name, content in FILES.items():
        shared_project.write(name, content)
    shared_project.suite(layer("static", cases_of(TABLE)))
    return shared_project.run()


@pytest.mark.parametrize("name", TABLE)
def test_static(ran, name):
    check_row(ran, TABLE, name)
