"""The reds of one group may have different edits, and none gets another's culprit."""

import pytest

from harness.dice import Dice
from harness.project import layer

pytestmark = pytest.mark.slow

RULES = ["Be brief", "Be kind", "Use English"]


def culprits(project, serve, system, rate, count=40):
    """`system` takes the number of a case, and whether it is edited."""
    server = serve(Dice(lambda _, text: rate if "rude" in text else 0.9))
    for is_edited in (False, True):
        cases = {
            f"{n}": {"system": system(n, is_edited), "prompt": f"question {n}."}
            | {"expect": {"text": "right"}}
            | ({"vars": {"who": f"user {n}"}} if "{{" in system(n, is_edited) else {})
            for n in range(count)
        }
        project.suite(layer("llm", cases, provider="p"), providers={"p": server.provider()})
        if not is_edited:
            project.run("--update-baseline")
    results = project.run("--bisect", command="triage").results
    return {
        int(name): result["triage"]["culprit"]
        for name, result in results.items()
        if result.get("triage", {}).get("scope") == "group" and "culprit" in result["triage"]
    }


def added(culprit):
    return [line for edit in culprit["edits"] for line in edit["added"]]


def test_a_case_with_a_prompt_of_its_own_is_told_its_own_line(project, serve):
    def system(number, is_edited):
        ends = [", please" * is_edited] * 3
        ends[number % 3] = ", and rude" * is_edited
        return "\n".join(f"{rule} to {number}{end}." for rule, end in zip(RULES, ends, strict=True))

    found = culprits(project, serve, system, rate=0.05)
    named = {n: added(each) for n, each in found.items() if each["status"] != "narrowed"}
    assert len(named) > 25
    assert named == {n: [f"{RULES[n % 3]} to {n}, and rude."] for n in named}


def test_a_harmless_edit_beside_a_harmful_one_is_not_confirmed(project, serve):
    def system(number, is_edited):
        edit = "Be rude." if number % 8 else "Be calm."
        return "Help.\n" + edit * is_edited

    found = culprits(project, serve, system, rate=0.4, count=56)
    statuses = {(*added(each), each["status"]) for each in found.values()}
    assert statuses - {("Be calm.", "narrowed")} == {("Be rude.", "confirmed")}
    assert all(added(each) == ["Be rude." if n % 8 else "Be calm."] for n, each in found.items())


def test_an_edit_with_a_variable_in_it_is_searched_once_for_all(project, serve):
    def system(_, is_edited):
        return "Hi {{who}}.\nBe rude to {{who}}." if is_edited else "Hello {{who}}.\nBe kind."

    first, *others = culprits(project, serve, system, rate=0.4).values()
    assert others == [first] * len(others) != []
    assert (first["status"], [edit["textLine"] for edit in first["edits"]]) == ("confirmed", [2])
