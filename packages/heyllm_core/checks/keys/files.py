"""Checks on the files of a static case."""

from collections.abc import Iterator
from typing import Any

from heyllm_core.checks.check import Aspect, Check, Expect
from heyllm_core.checks.problems import no_problems
from heyllm_core.matchers.match import as_list
from heyllm_core.matchers.patterns import Pattern, compile_pattern
from heyllm_core.matchers.validate import Problem, pattern_problem
from heyllm_core.model.observation import Files, Observation
from heyllm_core.model.status import Failure
from heyllm_core.model.values import JsonObject
from heyllm_core.suite.templates import KeyPath, Role
from heyllm_core.text import encoding, jsontext

_RULES = {"$ref": "#/$defs/rules"}
_BOOLEAN = {"type": "boolean"}


def _files(seen: Observation) -> Files:
    assert seen.files
    return seen.files


def _must_exist(expect: Expect, seen: Observation) -> Iterator[Failure]:
    if seen.files and expect.get("mustExist", True):
        for pattern in seen.files.unmatched:
            yield Failure("mustExist", f"no file matches {pattern}")


def _max_bytes(limit: int, seen: Observation) -> Iterator[Failure]:
    for name, data in _files(seen).found:
        if len(data) > limit:
            yield Failure("maxBytes", f"{name} has {len(data):,} bytes, over {limit:,}")


def _forbid(rules: Any, seen: Observation) -> Iterator[Failure]:
    for name, text in _texts(seen):
        for rule in _as_mappings(rules):
            if found := _pattern(rule).search_for_absence(text):
                # The match is not quoted: forbidden text is often a credential.
                line = text.count("\n", 0, found.start()) + 1
                yield Failure("forbid", f"{name}:{line} matches {_shown(rule)}", forbidden=True)


def _require(rules: Any, seen: Observation) -> Iterator[Failure]:
    for name, text in _texts(seen):
        for rule in _as_mappings(rules):
            if not _pattern(rule).search(text):
                yield Failure("require", f"{name} has no match for {_shown(rule)}")


def _json_valid(is_wanted: bool, seen: Observation) -> Iterator[Failure]:
    for name, data in _files(seen).found if is_wanted else ():
        try:
            jsontext.loads(encoding.decode(data))
        except ValueError as error:
            yield Failure("jsonValid", f"{name} is not JSON: {error}")


def _yaml_valid(is_wanted: bool, seen: Observation) -> Iterator[Failure]:
    from heyllm_core.suite import yaml12

    for name, data in _files(seen).found if is_wanted else ():
        try:
            problems = yaml12.load(data, any_yaml=True).problems
        except yaml12.YamlError as error:
            problems = [error]
        for problem in problems:
            yield Failure("yamlValid", f"{name}:{problem.at[0]}: {problem.message}")


def _texts(seen: Observation) -> Iterator[tuple[str, str]]:
    return ((name, encoding.decode(data, strict=False)) for name, data in _files(seen).found)


def _as_mappings(rules: Any) -> list[JsonObject]:
    return [rule if isinstance(rule, dict) else {"pattern": rule} for rule in as_list(rules)]


def _pattern(rule: JsonObject) -> Pattern:
    return compile_pattern(rule["pattern"], rule.get("flags", "") + "m")


def _shown(rule: JsonObject) -> str:
    why = f": {rule['message']}" if "message" in rule else ""
    return f"/{rule['pattern']}/{rule.get('flags', '')}{why}"


def _rule_problems(rules: Any, path: KeyPath) -> Iterator[Problem]:
    for index, rule in enumerate(_as_mappings(rules)):
        source, flags = rule.get("pattern", "x"), rule.get("flags", "")
        if problem := pattern_problem(source, flags, required=path[-1] == "require"):
            yield (*path, index), problem


CHECKS = (
    Check("mustExist", Aspect.FILES, lambda *_: (), _BOOLEAN, no_problems, implied=_must_exist),
    Check("maxBytes", Aspect.FILES, _max_bytes, {"type": "integer", "minimum": 0}, no_problems),
    Check("forbid", Aspect.FILES, _forbid, _RULES, _rule_problems, fill=Role.PATTERN),
    Check("require", Aspect.FILES, _require, _RULES, _rule_problems, fill=Role.PATTERN),
    Check("jsonValid", Aspect.FILES, _json_valid, _BOOLEAN, no_problems),
    Check("yamlValid", Aspect.FILES, _yaml_valid, _BOOLEAN, no_problems),
)
