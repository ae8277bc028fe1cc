"""Chooses cases. A filter that matches nothing is refused, since a typo would go untested."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from heyllm_core.errors import Refusal, Unverified, suggest
from heyllm_core.matchers.patterns import BadPattern, compile_pattern
from heyllm_core.model.values import JsonObject
from heyllm_core.text import encoding, jsontext
from heyllm_core.text.display import count
from heyllm_lint.model import Suite, SuiteCase

_MOST_SHOWN = 5
_FILTERS = ("only", "grep", "ids", "tags", "exclude_tags", "among")


@dataclass(frozen=True)
class Selection:
    only: Sequence[str] = ()
    grep: Sequence[str] = ()
    ids: Sequence[str] = ()
    tags: Sequence[str] = ()
    exclude_tags: Sequence[str] = ()
    always: Sequence[str] = ()  # selects nothing, but only lint knows the layers
    id_file: str | None = None
    among: Sequence[str] = ()  # ids, of which some may be gone

    @cached_property
    def _listed(self) -> list[str]:
        return _listed_in(self.id_file) if self.id_file else []

    def record(self) -> JsonObject:
        """What `--resume` needs to select the same again."""
        values = {name: getattr(self, name) for name in _FILTERS} | {
            "ids": [*self.ids, *self._listed]
        }
        return {name: list(value) for name, value in values.items() if value}

    def like(self, record: JsonObject) -> "Selection":
        return replace(self, **{k: v for k, v in record.items() if k in _FILTERS})

    def apply(self, suites: list[Suite]) -> tuple[list[SuiteCase], list[str]]:
        """The cases that pass every filter, and warnings."""
        cases = [case for suite in suites for case in suite.cases]
        layer_names = [layer.name for suite in suites for layer in suite.layers]
        all_tags = {tag for case in cases for tag in case.tags}
        layers = _known("--only", self.only, layer_names)
        _known("--always", self.always, layer_names)
        listed = self._listed
        called = {name for case in cases for name in case.names} if self.ids or listed else set()
        ids = _known("--id", self.ids, called) | _known("--id-file", listed, called)
        tags = _known("--tags", self.tags, all_tags)
        excluded = _split(self.exclude_tags, all_tags)
        names = {name for pattern in self.grep for name in _grep(pattern, cases)}
        among = set(self.among)
        selected = [
            case
            for case in cases
            if (not layers or case.layer.name in layers)
            and (not ids or not ids.isdisjoint(case.names))
            and (not tags or tags.intersection(case.tags))
            and (not names or case.name in names)
            and (not among or not among.isdisjoint(case.names))
            and not excluded.intersection(case.tags)
        ]
        if not selected:
            raise Refusal("together, the filters select no case; drop one of them")
        unused = sorted(excluded - all_tags)
        return selected, [
            f"--exclude-tag '{t}' matches nothing; {suggest(t, all_tags)}" for t in unused
        ]


def _listed_in(file: str) -> list[str]:
    """A line may be a JSON string, as jq prints it, which can hold any id."""
    try:
        lines = filter(None, encoding.decode(Path(file).read_bytes()).split("\n"))
        ids = [str(jsontext.loads(line)) if line[0] == '"' else line for line in lines]
    except ValueError as error:
        raise Refusal(f"--id-file {file} must hold one id a line: {error}") from error
    if not ids:
        raise Refusal(f"--id-file {file} is empty, so it selects no case")
    return ids


def _split(values: Sequence[str], known: Collection[str]) -> set[str]:
    """Comma lists as names. A name that holds a comma can be given whole."""
    return {
        name.strip() if name not in known else name
        for value in values
        for name in ([value] if value in known else value.strip(", ").split(","))
    }


def _known(flag: str, values: Sequence[str], known: Collection[str]) -> set[str]:
    names = _split(values, known)
    if unknown := sorted(names.difference(known)):
        # Looking for a near miss among thousands of names is slow, and a long list helps nobody.
        shown, rest = unknown[:_MOST_SHOWN], len(unknown) - _MOST_SHOWN
        lines = [f"{flag} '{name}' matches nothing; {suggest(name, known)}" for name in shown]
        lines += [f"and {count(rest, 'more name')} of {flag} match nothing"] if rest > 0 else []
        raise Refusal("\n".join(lines))
    return names


def _grep(source: str, cases: list[SuiteCase]) -> list[str]:
    try:
        pattern = compile_pattern(source, "i")
        names = [case.name for case in cases if pattern.search(case.name)]
    except (BadPattern, Unverified) as error:
        raise Refusal(f"--grep /{source}/ is a bad pattern: {error}") from error
    if not names:
        raise Refusal(f"--grep /{source}/ matches no case name")
    return names
