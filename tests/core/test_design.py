"""Properties of the design that import-linter cannot state."""

import ast
import re
import subprocess
import sys

import pytest

from harness.project import REPOSITORY, layer
from heyllm_core import kinds
from heyllm_core.checks import keys, table
from heyllm_core.kinds import builtin
from heyllm_exec import evaluation
from heyllm_exec import kinds as observers
from heyllm_lint import schema

PACKAGES = REPOSITORY / "packages"
SOURCES = {str(path.relative_to(PACKAGES)): path.read_text() for path in PACKAGES.rglob("*.py")}

NEW_CHECK = """
from heyllm_core.checks.check import Aspect, Check
from heyllm_core.matchers.match import match

def _words(spec, seen):
    return match(spec, len(seen.text.split()), "words")

CHECKS = (Check("words", Aspect.TEXT, _words, reads_reply=True),)
"""
NEW_KIND = """
from heyllm_core.checks.check import Aspect
from heyllm_core.kinds.kind import Kind
from heyllm_core.kinds.shapes import MESSAGE, expect

class Shout(Kind):
    required = ("say",)
    inputs = {"say": MESSAGE}
    checks = {"expect": expect(Aspect.TEXT)}

KIND = Shout("shout")
"""
NEW_OBSERVER = """
from heyllm_core.model.observation import Observation
from heyllm_exec.checkpoint import Checkpoint

def observe(spec, context, log):
    yield Checkpoint(Observation(reply=spec["say"].upper()), spec["expect"])
"""


@pytest.fixture
def extended(tmp_path_factory, monkeypatch):
    """heyllm with three more modules, and no other change."""
    kinds.cheapest_first()  # Once loaded, they cannot carry the new check into later tests.
    caches = [
        table.all_checks,
        evaluation._plan,
        kinds.names,
        schema._validator,
    ]
    caches += [schema.definition, schema.inherited_fields]
    added = [
        (keys, "words", NEW_CHECK),
        (builtin, "shout", NEW_KIND),
        (observers, "shout", NEW_OBSERVER),
    ]
    for package, name, text in added:
        folder = tmp_path_factory.mktemp("modules")
        (folder / f"{name}.py").write_text(text)
        monkeypatch.setattr(package, "__path__", [*package.__path__, str(folder)])
    for cache in caches:
        cache.cache_clear()
    yield
    for cache in caches:
        cache.cache_clear()


def test_a_new_check_is_one_module_and_a_new_kind_is_two(project, extended):
    project.write("line.txt", "hello there")
    cases = {
        "right": {"say": "file:line.txt", "expect": {"text": "HELLO", "words": 2}},
        "wrong": {"say": "hello", "expect": {"words": 2}},
        "silent": {"say": " ", "expect": {"words": {"$lt": 9}}},
    }
    project.suite(layer("shout", cases))
    assert project.run().statuses == {"right": "pass", "wrong": "fail", "silent": "unverified"}


def test_no_code_compares_with_the_name_of_a_kind():
    # The same words also name a role, a provider's kind, a scheme, a step's type, and fields.
    other_things = re.compile(
        r'role|provider\.get|scheme|"type"|by ==|"(conversation|judge)" (not )?in|\["judge"'
    )
    found = []
    for name, text in SOURCES.items():
        for node in ast.walk(ast.parse(text)) if "/kinds/" not in name else ():
            if isinstance(node, ast.Compare):
                words = [n.value for n in ast.walk(node) if isinstance(n, ast.Constant)]
                code = ast.get_source_segment(text, node) if set(words) & set(kinds.names()) else ""
                found += [f"{name}: {code}"] if code and not other_things.search(code) else []
    assert found == []


def test_all_sql_is_in_the_store():
    sql = re.compile(r"\b(SELECT .* FROM|INSERT .*INTO|DELETE FROM|CREATE TABLE|import sqlite3)\b")
    folders = {name.rpartition("/")[0] for name, text in SOURCES.items() if sql.search(text)}
    assert folders == {"heyllm_core/store"}


def test_the_shipped_stream_schema_is_that_of_the_record_types():
    made = subprocess.check_output([sys.executable, REPOSITORY / "scripts" / "stream_schema.py"])
    assert made == (PACKAGES / "heyllm_core" / "stream" / "stream.schema.json").read_bytes()
