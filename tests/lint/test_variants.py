"""`variants`: versions of a case side by side, in a run and in compare."""

import json

import pytest

from harness.judges import by_word
from harness.project import layer
from harness.servers import chat

VARIANTS = {
    "short": {"system": "file:short.md"},
    "long": {"system": "file:long.md", "provider": "large"},
}


def parrot(request):
    return chat(f"{request.json['model']}: {request.json['messages'][0]['content']}")


@pytest.fixture
def providers(project, serve):
    project.write("short.md", "Be brief.")
    project.write("long.md", "Say sorry.")
    server = serve(parrot)
    return {name: server.provider(model=name) for name in ("small", "large")}


def test_a_layers_variants_cover_each_row_with_paths_from_their_own_file(project, providers):
    project.write("tests/rows.csv", "id,question\n" + "".join(f"{n},Q{n}\n" for n in range(40)))
    case = {
        "name": "a",
        "dataset": "rows.csv",
        "prompt": "{{question}}",
        "expect": {"text": "sorry"},
    }
    project.write("tests/cases.yaml", json.dumps({"cases": [case]}))
    keys = {"name": "l", "kind": "llm", "provider": "small", "include": "tests/cases.yaml"}
    project.suite(keys | {"variants": VARIANTS}, providers=providers)
    ran = project.run("--id", "a[1]")
    assert ran.statuses == {"a[1]@short": "fail", "a[1]@long": "pass"}
    assert ran.results["a[1]@long"]["attempts"][0]["text"] == "large: Say sorry."
    assert "Variants in l: they differ on 1 case" in ran.out
    assert len(project.run("--id", "a@long").results) == 40
    worse = project.call("heyllm compare long short --json")
    assert (worse.code, json.loads(worse.out)["answer"]) == (1, "worse")
    assert "BETTER" in project.call("heyllm compare short long").out
    assert "did you mean 'short'" in project.call("heyllm compare long shrot").err


def test_a_cases_own_replace_the_layers_and_multiply_with_a_list_of_providers(project, providers):
    own = {"as-is": None, "kind": {"system": "Say sorry.", "expect": {"finish": "stop"}}}
    case = {"system": "Be brief.", "prompt": "Hi", "expect": {"text": "sorry"}, "variants": own}
    project.suite(
        layer("llm", {"a": case}, provider=["small", "large"], variants=VARIANTS),
        providers=providers,
    )
    ran = project.run()
    assert ran.statuses == {
        **dict.fromkeys(("a@as-is@small", "a@as-is@large"), "fail"),
        **dict.fromkeys(("a@kind@small", "a@kind@large"), "pass"),
    }
    assert ran.results["a@kind@small"]["resolved"]["expect"] == {"text": "sorry", "finish": "stop"}
    assert ran.out.count("Variants in") == 1


def test_in_a_judge_case_an_input_needs_no_nesting_and_other_kinds_take_them(
    project, providers, serve
):
    rubric = [{"id": "sorry", "ask": "binary", "question": "Sorry?"}]
    variants = {"short": VARIANTS["short"], "long": {"input": {"system": "file:long.md"}}}
    command = {"command": "test $N = 1", "variants": {n: {"env": {"N": n}} for n in "12"}}
    project.suite(
        layer(
            "judge",
            {"a": {"input": {"prompt": "Hi"}, "rubric": rubric}},
            subject="small",
            judge="j",
            variants=variants,
        ),
        layer("exec", {"b": command}),
        providers=providers | {"j": serve(by_word).provider()},
    )
    assert project.run().statuses == {
        "a@short": "fail",
        "a@long": "pass",
        "b@1": "pass",
        "b@2": "fail",
    }


@pytest.mark.parametrize(
    ("variant", "said"),
    [
        ("{sytem: Hi}", "8:14: sytem: unknown key 'sytem'; did you mean 'system'"),
        ("{system: 'file:gone.md'}", "8:14: system: no file 'gone.md'"),
        ("{provider: huge}", "8:14: provider: no provider is named 'huge'"),
        ("{expect: {text: ''}}", "8:23: expect.text: every text contains"),
        ("{expect: null}", "checks nothing"),
        ("{name: b}", "8:14: name: is the same for every variant"),
        ("[a]", "must be a mapping"),
    ],
)
def test_a_problem_points_at_the_variant(project, providers, variant, said):
    project.write(
        "heyllm.yaml",
        f"providers: {json.dumps(providers)}\nlayers:\n- name: l\n  kind: llm\n  provider: small\n"
        f"  cases: [{{name: a, prompt: Hi, expect: {{text: a}}}}]\n"
        f"  variants:\n    broken: {variant}\n",
    )
    ran = project.call("heyllm validate")
    assert ran.code == 2
    assert said in ran.err


def test_compare_gives_no_answer_where_it_could_not_be_fair(project, providers, serve):
    case = {"prompt": "Hi", "expect": {"text": "brief"}}
    own_check = VARIANTS | {"long": VARIANTS["long"] | {"expect": {"text": "sorry"}}}
    project.suite(
        layer("llm", {"a": case}, provider="small", variants=own_check), providers=providers
    )
    ran = project.call("heyllm compare short long")
    assert (ran.code, "different checks" in ran.out) == (2, True)
    app = serve(lambda _: "brief")
    unsent = {name: {"system": f"file:{name}.md"} for name in VARIANTS}
    project.suite(
        layer("llm", {"a": case}, provider="p", variants=unsent),
        providers={"p": {"kind": "http", "url": app.url}},
    )
    ran = project.call("heyllm compare short long")
    assert (ran.code, "differ only in system" in ran.out, app.requests) == (2, True, [])
