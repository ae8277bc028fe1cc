import json

from harness.project import jsonl, layer
from harness.servers import chat, echo

ASK = {"dataset": "d.csv", "prompt": "{{q}}", "expect": {"text": "{{a}}"}}


def suite(project, server, **cases):
    project.suite(layer("llm", cases, provider="p", gate=True), providers={"p": server.provider()})


def test_a_cell_is_only_ever_text(project, serve):
    cells = ["exec:touch pwned", "file:heyllm.yaml", "{{a}}", "007", "N/A", "$(touch pwned) 'x"]
    project.write("d.csv", "id,Q,a\n" + "".join(f"{i},{c},{c}\n" for i, c in enumerate(cells)))
    server = serve(echo)
    shell = {
        "dataset": "d.csv",
        "command": "printf %s {{q}}",
        "expect": {"stdout": {"$eq": "{{a}}"}},
    }
    pattern = ASK | {"expect": {"text": {"$pattern": "^{{a}}$"}}}
    project.suite(
        layer("llm", {"ask": ASK, "pattern": pattern}, provider="p"),
        layer("exec", {"sh": shell}),
        providers={"p": server.provider()},
    )
    ran = project.run()
    assert (ran.headline, len(ran.statuses)) == ("PASS", 18)
    assert {r.json["messages"][-1]["content"] for r in server.requests} == set(cells)
    assert not (project.path / "pwned").exists()


def test_names_outlive_moves_and_failures_point_to_the_row(project, serve):
    suite(project, serve(echo), ask=ASK)
    project.write("d.csv", "q,a\nyes,yes\nno,maybe\nyes,yes\n")
    first = project.run("--report", "junit", "--report-file", "j.xml")
    assert sorted(first.statuses.values()) == ["fail", "pass", "pass"]
    assert "d.csv:3, a row of heyllm.yaml:" in first.out
    assert 'file="d.csv" line="3"' in (project.path / "j.xml").read_text()
    project.write("d.csv", "Title\nA;Q;later\nmaybe;no;\nyes;yes;\nyes;yes;\n")
    assert project.run("--id", "ask").statuses == first.statuses


def test_a_csv_cell_is_a_number_only_beside_one(project, serve):
    rows = {
        "number": ('{"v": 3}', "3", "pass"),
        "text": ('{"v": "3"}', "3", "pass"),
        "boolean": ('{"v": true}', "TRUE", "pass"),
        "zeros": ('{"v": "007"}', "007", "pass"),
        "zeros-dropped": ('{"v": 7}', "007", "fail"),
        "one-for-true": ('{"v": true}', "1", "fail"),
        "comma": ('{"v": 1.5}', "1,5", "unverified"),
    }
    project.write(
        "d.csv", "id\tq\ta\n" + "".join(f"{k}\t{q}\t{a}\n" for k, (q, a, _) in rows.items())
    )
    suite(project, serve(echo), c=ASK | {"expect": {"jsonPath": {"v": "{{a}}"}}})
    ran = project.run()
    assert ran.statuses == {f"c[{name}]": row[2] for name, row in rows.items()}
    assert "with no separators" in ran.says("c[comma]")
    # A probe has only the JSON of what was resolved.
    passed = ran.results["c[number]"]
    probe = jsonl([passed["case"] | {"resolved": passed["resolved"]}])
    assert project.call("heyllm-exec --probe", probe).statuses == {"c[number]": "pass"}


def test_a_whole_value_keeps_a_json_rows_type(project, serve):
    said = [{"role": "user", "content": "exec:echo {{n}}"}]
    row = {"id": "r", "m": said, "n": 2, "words": ["v", "2"], "meta": {"lang": "en"}}
    project.write("d.jsonl", jsonl([row, row | {"id": "text", "words": ["v", "absent"]}]))
    server = serve(lambda _: chat('{"v": 2}'))
    case = {
        "dataset": "d.jsonl",
        "tags": ["{{meta.lang}}"],
        "messages": "{{m}}",
        "repeat": "{{n}}",
        "expect": {"json": {"v": "{{n}}"}, "text": {"$contains": "{{words}}"}},
    }
    suite(project, server, c=case)
    assert project.run("--tags", "en").statuses == {"c[r]": "pass", "c[text]": "fail"}
    assert [request.json["messages"] for request in server.requests] == [said] * 4


def test_lint_names_the_column_or_the_row(project, serve):
    files = {
        "d.csv": "id,q,a\n1,x,y\n",
        "empty.csv": "q,a\n",
        "twice.csv": "id,q,a\n1,x,y\n1,z,y\n",
        "gap.jsonl": '{"q": "x", "a": "y"}\n{"q": "x"}\n',
        "comma.csv": "q;a\nx;1,5\n",
        "shape.jsonl": '{"q": [{"user": "x"}], "a": "y"}\n{"q": [], "a": "y"}\n',
    }
    for name, text in files.items():
        project.write(name, text)
    cases = {name: ASK | {"dataset": name} for name in [*files, "absent.csv"]}
    cases["d.csv"]["expect"] = {"text": {"$notContains": "{{banned}}"}}
    cases["comma.csv"]["expect"] = {"latencyMs": {"$lt": "{{a}}"}}
    cases["shape.jsonl"]["messages"] = cases["shape.jsonl"].pop("prompt")
    cases["unused"] = ASK | {"prompt": "x", "expect": {"text": "y"}}
    suite(project, serve(echo), **cases)
    ran = project.call("heyllm-lint")
    assert (ran.code, ran.of_type("case")) == (2, [])
    for said in (
        "has no column 'banned'; use one of: id, q, a",
        "empty.csv:1:1: there are no rows",
        "twice.csv:3:1: the row on line 2 is also named",
        "gap.jsonl:2:1: the row has no value for 'a'",
        'comma.csv:2:1: a: the cell "1,5" stands for a number',
        "shape.jsonl:2:1: messages: is empty",
        "cannot read 'absent.csv'",
        "no column is used",
    ):
        assert said in ran.err


def test_a_blank_cell_does_not_pass_a_check(project, serve):
    project.write("d.csv", "id,q,a\n1,x, \n2,,x\n")
    server = serve(echo)
    specs = {"bare": "{{a}}", "pattern": {"$pattern": r"\b{{a}}\b"}, "other": {"$ne": "{{a}}"}}
    suite(project, server, **{name: ASK | {"expect": {"text": s}} for name, s in specs.items()})
    assert (list(project.run().statuses.values()), server.requests) == (["unverified"] * 6, [])


def test_odd_headers_and_stray_characters_hide_nothing(project, serve):
    project.write("d.csv", 'id,Question?,Bad (word)\n1,in Paris,Paris \n2,"5 in,x\n3,7 in",in\n')
    case = ASK | {"prompt": "{{Question?}}", "expect": {"text": {"$notContains": "{{Bad (word)}}"}}}
    suite(project, serve(echo), c=case)
    ran = project.run()
    assert ran.statuses == {"c[1]": "fail", "c[2]": "fail"}
    assert "d.csv:3:1: a quoted cell here holds lines that look like rows" in ran.out
    project.suite(layer("exec", {"c": {"dataset": "d.csv", "command": 'sh -c "echo {{id}}"'}}))
    assert "{{id}} would be run as code" in project.call("heyllm validate").err


def test_an_edited_cell_is_not_replayed(project):
    case = {"dataset": "d.csv", "command": "test {{q}} = 1", "fingerprint": "echo same"}
    project.suite(layer("exec", {"c": case}))
    for cell, status in (("1", "pass"), ("2", "fail")):
        project.write("d.csv", f"id,q\nr,{cell}\n")
        assert project.run("--changed-only").statuses == {"c[r]": status}


def test_models_stand_side_by_side(project, serve):
    project.write("d.csv", "id,q,a\nboth,yes,yes\none,no,no\n")
    providers = {"big": serve(echo).provider(), "small": serve(lambda _: chat("yes")).provider()}
    project.suite(layer("llm", {"c": ASK}, provider=["big", "small"]), providers=providers)
    ran = project.run("--report", "json", "--report-file", "r.json")
    assert [name for name, status in ran.statuses.items() if status != "pass"] == ["c[one]@small"]
    table = [" ".join(line.split()) for line in ran.out.partition("Models in")[2].splitlines()]
    assert table[0] == "llm: they differ on 1 case; the gap could be noise (p = 1)"
    assert table[1:3] == [
        "big small",
        "pass rate 1.000 (0.34 to 1.00, n 2) 0.500 (0.09 to 0.91, n 2)",
    ]
    assert table[4:6] == ["tokens 30 30", "c[one] pass fail"]
    (compared,) = json.loads((project.path / "r.json").read_text())["summary"]["comparisons"]
    assert compared["differences"] == [
        {"id": "llm/c[one]", "statuses": {"big": "pass", "small": "fail"}}
    ]
    chosen = project.call(["heyllm-lint", "--id", "c[one],c@big"]).of_type("case")
    assert [case["name"] for case in chosen] == ["c[both]@big", "c[one]@big", "c[one]@small"]
