"""The quick test never admits what the shipped schema refuses."""

import copy

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.project import REPOSITORY
from heyllm_core.suite import yaml12
from heyllm_lint import schema
from heyllm_lint.screening import compile_test

DOCUMENTS = [
    yaml12.load(path.read_bytes()).documents[0]
    for path in sorted(REPOSITORY.glob("docs/examples/**/*.yaml"))
    if path.name != "mock.yaml"
]
SAMPLES = [("config", document) for document in DOCUMENTS if "layers" in document] + [
    (f"{holder['kind']}Case", case)
    for document in DOCUMENTS
    for holder in document.get("layers", [document])
    for case in holder.get("cases", ())
]
ODD = [
    None,
    True,
    0,
    -1,
    1,
    0.5,
    10**9,
    "",
    "x",
    "exec:x",
    [],
    [""],
    [1],
    {},
    {"x": 1},
    {"literal": "x"},
]


def places(value):
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


@pytest.mark.parametrize("name", sorted({name for name, _ in SAMPLES}))
def test_valid_examples_take_the_quick_way(name):
    assert all(compile_test(schema.definition(name))(value) for n, value in SAMPLES if n == name)


@given(st.sampled_from(SAMPLES), st.data())
def test_it_agrees_with_jsonschema_on_damaged_examples(sample, data):
    name, value = copy.deepcopy(sample)
    holder, key = data.draw(st.sampled_from(list(places(value))))
    definition = schema.definition(name)
    quick, full = compile_test(definition), jsonschema.Draft202012Validator(definition)
    for odd in ODD:
        holder[key] = odd
        assert quick(value) == full.is_valid(value)
    del holder[key]
    assert quick(value) == full.is_valid(value)
