"""What a suite says to the gate: the key `gate`, and which checks can leak."""

import json

import pytest

from harness.project import layer
from heyllm_core.matchers.match import match


@pytest.mark.parametrize(
    ("kind", "written", "read"),
    [
        ("llm", None, {"gate": False, "auto": True}),
        ("llm", False, {"gate": False}),
        ("llm", True, {"gate": True}),
        ("exec", None, {"gate": True}),
        ("exec", "auto", {"gate": False, "auto": True}),
    ],
)
def test_gate_stays_a_boolean_in_records(project, kind, written, read):
    case = {"prompt": "Hi", "expect": {"text": "Hi"}} if kind == "llm" else {"command": "true"}
    keys = {"provider": "p"} if kind == "llm" else {}
    providers = {"p": {"kind": "command", "command": "cat"}}
    project.suite(layer(kind, {"a": case}, gate=written, **keys), providers=providers)
    (listed,) = json.loads(project.call("heyllm list --json").out)["layers"]
    assert {key: listed[key] for key in ("gate", "auto") if key in listed} == read


@pytest.mark.parametrize("written", ["Auto", "yes", 1])
def test_any_other_value_is_refused(project, written):
    project.suite(layer("exec", {"a": {"command": "true"}}, gate=written))
    ran = project.call("heyllm validate")
    assert (ran.code, "must be true, false or auto" in ran.err) == (2, True)


@pytest.mark.parametrize(
    ("spec", "value", "is_a_leak"),
    [
        ({"$notContains": "key"}, "the key", True),
        ({"$all": [{"$notPattern": "k.y"}]}, "the key", True),
        ({"$any": [{"$notContains": "key"}, {"$not": {"$contains": "the"}}]}, "the key", True),
        ({"$pattern": "^(?!.*key)"}, "the key", True),
        ({"$none": {"name": "refund"}}, [{"name": "refund"}], True),
        ({"user": {"email": {"$exists": False}}}, {"user": {"email": "x"}}, True),
        ({"$length": 0}, ["refund"], True),
        ([], ["refund"], True),
        ({"$any": [{"$notContains": "key"}, {"$contains": "sorry"}]}, "the key", False),
        ({"$maxLength": 3}, "too long", False),
        ({"$number": 4}, "It is 5.", False),
        ({"$notContains": "key"}, None, False),
    ],
)
def test_only_finding_what_is_forbidden_is_a_leak(spec, value, is_a_leak):
    (failure,) = match(spec, value, "json")
    assert bool(failure.forbidden) == is_a_leak
