"""The tests of a config, with their defaults merged in and their lists of vars multiplied out."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from heyllm_core.text.display import excerpt
from heyllm_core.text.jsontext import as_text
from heyllm_import import csv_tests
from heyllm_import.source import DATA_FILES, FILE, At, NotCarried, parsed, script_in
from heyllm_import.workspace import Remarks, Topic

_MERGED = ("vars", "options", "metadata")
_KNOWN = (
    *_MERGED,
    *"description assert threshold provider providers prompts providerOutput".split(),
    "assertScoringFunction",
)
_MOST_COMBINATIONS = 10_000


@dataclass(frozen=True)
class Test:
    at: At
    keys: dict[str, At] = field(default_factory=dict)  # all but the following
    vars: dict[str, At] = field(default_factory=dict)
    options: dict[str, At] = field(default_factory=dict)
    metadata: dict[str, At] = field(default_factory=dict)
    assertions: list[At] = field(default_factory=list)
    choice: str = ""  # which of several combinations of vars it is
    loss: NotCarried | None = None

    def get(self, key: str) -> At:
        return self.keys.get(key) or self.at.holding(None)

    def option(self, key: str) -> At:
        return self.options.get(key) or self.at.holding(None)

    @property
    def title(self) -> str:
        """Its description, or else its first value."""
        values = (each.value for each in self.vars.values() if isinstance(each.value, str))
        values = (Path(text).name if text.startswith(FILE) else text for text in values)
        described = self.get("description").value
        title = as_text(described) if described else excerpt(next(values, "")[:200], 60)
        return " ".join(title.split()) + self.choice


def tests_of(config: At, remarks: Remarks) -> Iterator[Test]:
    defaults = next(_read(config.get("defaultTest"), remarks), Test(config))
    tests = list(_read(config.get("tests"), remarks))
    for scenario in config.get("scenarios").loaded():
        own = list(_read(scenario.get("tests"), remarks)) or [Test(scenario)]
        entries = list(_read(scenario.get("config"), remarks)) or [Test(scenario)]
        tests += [_in_scenario(entry, test) for entry in entries for test in own]
    for test in tests or [Test(config)]:
        merged = _over(defaults, test)
        if test.option("disableDefaultAsserts").value is True:
            merged = replace(merged, assertions=test.assertions)
        try:
            yield from list(_combinations(merged))
        except NotCarried as loss:
            yield replace(merged, loss=loss)


def _over(below: Test, test: Test) -> Test:
    inherited = {key: each for key, each in below.keys.items() if key != "description"}
    return Test(
        test.at,
        inherited | test.keys,
        # The test's own come first, since the first of them may give it its name.
        test.vars | below.vars | test.vars,
        below.options | test.options,
        below.metadata | test.metadata,
        below.assertions + test.assertions,
        test.choice,
        below.loss or test.loss,
    )


def _in_scenario(entry: Test, test: Test) -> Test:
    return replace(_over(entry, test), choice=f"[{entry.title}]" if entry.title else "")


def _read(listed: At, remarks: Remarks, within: tuple[Path, ...] = ()) -> Iterator[Test]:
    for at in listed.each():
        try:
            if isinstance(at.value, str) or at.get("path").value:
                yield from _from_files(
                    at if isinstance(at.value, str) else at.get("path"), remarks, within
                )
            else:
                yield _test(at, remarks)
        except NotCarried as loss:
            yield Test(at, loss=loss)


def _from_files(name: At, remarks: Remarks, within: tuple[Path, ...]) -> Iterator[Test]:
    written = name.text("a path")
    if script_in(written):
        raise NotCarried(name, "these tests are made by code; save them as YAML, and import again")
    if "://" in written.removeprefix(FILE):
        raise NotCarried(name, "these tests are not local; save them as CSV, and import again")
    for file in name.files():
        if file in within:
            raise NotCarried(name, f"{file.name} lists itself")
        suffix = file.suffix.lower()
        if suffix == ".csv":
            found = csv_tests.read(name, file)
        elif suffix == ".jsonl":
            lines = enumerate(name.text_of(file).split("\n"), 1)
            found = [_json_line(At(text, file, n, name.root)) for n, text in lines if text.strip()]
        elif suffix in DATA_FILES:
            found = [name.document(file)]
        else:
            raise NotCarried(name, f"tests in a {suffix} file are not read; save them as CSV")
        for each in found:
            yield from _read(each, remarks, (*within, file))


def _json_line(text: At) -> At:
    """Without its own places, which would all say line 1."""
    return text.holding(parsed(text).plain())


def _test(at: At, remarks: Remarks) -> Test:
    if isinstance(at.value, NotCarried):
        raise at.value
    if not isinstance(at.value, dict) or "$ref" in at.value:
        raise NotCarried(at, "this is no test, or its $ref leads nowhere")
    keys = {key: each for key, each in at.items().items() if each.value is not None}
    for key in keys.keys() - _KNOWN:
        remarks.add(Topic.LEFT_OUT, f"promptfoo too ignores a test's `{key}`", keys[key])
    return Test(
        at,
        {key: each for key, each in keys.items() if key not in (*_MERGED, "assert")},
        _vars(at.get("vars")),
        at.get("options").items(),
        at.get("metadata").items(),
        list(at.get("assert").loaded()),
    )


def _vars(written: At) -> dict[str, At]:
    if isinstance(written.value, dict | None):
        return written.items()
    found: dict[str, At] = {}
    for name in written.each():
        # Unlike other paths, this one starts at the folder of the test's own file.
        path = name.file.parent.absolute() / name.text("vars").removeprefix(FILE)
        for file in name.files(str(path)):
            found |= name.document(file).items()
    return found


def _combinations(test: Test) -> Iterator[Test]:
    if test.option("disableVarExpansion").value:
        yield test
        return
    choices = {name: _choices(at) for name, at in test.vars.items()}
    for number, chosen in enumerate(itertools.product(*choices.values())):
        if number >= _MOST_COMBINATIONS:
            raise NotCarried(test.at, f"its vars make over {_MOST_COMBINATIONS:,} tests")
        values = dict(zip(choices, chosen, strict=True))
        varied = [_short(values[name].value) for name in values if len(choices[name]) > 1]
        choice = f"[{', '.join(varied)}]" if varied and test.get("description").value else ""
        yield replace(test, vars=values, choice=test.choice + choice)


def _choices(at: At) -> list[At]:
    if at.is_file and not script_in(at.value):
        return [at.holding(f"{FILE}{file.absolute()}") for file in at.files()]
    is_list_of_texts = isinstance(at.value, list) and isinstance(at.get(0).value, str)
    return at.each() if is_list_of_texts else [at]


def _short(value: Any) -> str:
    text = as_text(value)
    return Path(text).name if text.startswith(FILE) else excerpt(" ".join(text.split()), 30)
