"""Checks on files."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from heyllm_core.matchers.match import as_list
from heyllm_core.matchers.patterns import compile_pattern
from heyllm_core.stream.records import Failure, Status
from heyllm_core.suite.expectations import static_rules
from heyllm_core.suite.globs import find_files
from heyllm_core.text import encoding, jsontext
from heyllm_exec.compare import compare
from heyllm_exec.context import Context
from heyllm_exec.outcome import Outcome
from heyllm_exec.refs import read_file


def run(spec: dict[str, Any], context: Context) -> Outcome:
    if "compare" in spec:
        return compare(spec["compare"], context)
    failures = []
    files: dict[str, Path] = {}
    for pattern in as_list(spec.get("file") or spec["files"]):
        found = find_files(context.folder, pattern)
        files |= {os.path.relpath(path, context.root): path for path in found}
        if not found and spec.get("mustExist", True):
            failures.append(Failure("mustExist", f"no file matches {pattern}"))
    if not files and not failures:
        return Outcome(Status.SKIPPED, reason="no file matches, and mustExist is false")
    for name, path in files.items():
        failures += _check(spec, name, read_file(path))
    return Outcome.of(failures, files=len(files))


def _check(spec: dict[str, Any], name: str, data: bytes) -> Iterator[Failure]:
    if len(data) > spec.get("maxBytes", len(data)):
        yield Failure("maxBytes", f"{name} has {len(data):,} bytes, over {spec['maxBytes']:,}")
    text = encoding.decode(data, strict=False)
    for key in ("forbid", "require"):
        for rule in static_rules(spec, key):
            flags = rule.get("flags", "")
            found = compile_pattern(rule["pattern"], flags + "m").search(text)
            shown = f"/{rule['pattern']}/{flags}"
            why = f": {rule['message']}" if "message" in rule else ""
            if key == "require" and not found:
                yield Failure(key, f"{name} has no match for {shown}{why}")
            elif key == "forbid" and found:
                # The match is not quoted: forbidden text is often a credential.
                line = text.count("\n", 0, found.start()) + 1
                yield Failure(key, f"{name}:{line} matches {shown}{why}")
    if spec.get("jsonValid"):
        try:
            jsontext.loads(encoding.decode(data))
        except ValueError as error:
            yield Failure("jsonValid", f"{name} is not JSON: {error}")
    if spec.get("yamlValid"):
        yield from _check_yaml(name, data)


def _check_yaml(name: str, data: bytes) -> Iterator[Failure]:
    from heyllm_core.suite import yaml12

    try:
        problems = yaml12.load(data, any_yaml=True).problems
    except yaml12.YamlError as error:
        problems = [error]
    for problem in problems:
        yield Failure("yamlValid", f"{name}:{problem.at[0]}: {problem.message}")
