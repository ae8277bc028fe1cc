"""Chooses the cases that run: by the filters, the last run and the shard."""

import heapq
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from heyllm_core.cli.flag import shard_of
from heyllm_core.errors import Refusal, Unverified, suggest
from heyllm_core.matchers.patterns import BadPattern, compile_pattern
from heyllm_core.model.cases import Shard, ShardNumber
from heyllm_core.model.status import RED, Status
from heyllm_core.model.values import JsonObject
from heyllm_core.store import runs
from heyllm_core.store.history import History
from heyllm_core.store.local import store_at
from heyllm_core.text import encoding, jsontext
from heyllm_core.text.display import count
from heyllm_core.text.jsontext import digest
from heyllm_lint.model import Suite, SuiteCase

_MOST_SHOWN = 5
_FILTERS = ("only", "grep", "ids", "tags", "exclude_tags", "among")
_KEYS = ("only", "grep", "id", "tags", "exclude_tag", "always", "id_file")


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


def failed(suites: list[Suite]) -> list[str]:
    """Its reds, with the cases whose saved values they need."""
    statuses: dict[str, str] = {}
    for root in _roots(suites):
        if (began := runs.start_of_last(store_at(root))) is not None:
            statuses |= History(store_at(root)).statuses_since(began)
    wanted = {case for case, status in statuses.items() if status in RED}
    cases = [case for suite in suites for case in suite.cases]
    for case in (case for case in reversed(cases) if case.id in wanted):
        wanted.update(case.needs.values())
    if not (ids := [case.id for case in cases if case.id in wanted]):
        why = "the last run had no red case" if statuses else "no run is on record here"
        if unverified := list(statuses.values()).count(Status.UNVERIFIED):
            why += f"; for its {count(unverified, 'unverified case')}, use --resume"
        raise Refusal(f"--failed selects nothing: {why}")
    return ids


def resumed(
    selection: Selection, suites: list[Suite], shard: ShardNumber | None
) -> tuple[Selection, list[str]]:
    """That of the last unfinished run, unless flags give another; and a note if there is none."""
    stores = [store_at(root) for root in _roots(suites)]
    for store in stores:
        if run := runs.last_unfinished(store, runs.lane_of(shard)):
            return selection if selection.record() else selection.like(run.selection), []
    why = "there is no run to resume"
    if any(map(runs.start_of_last, stores)):
        why = "the last run finished, and nothing is left to resume"
    return selection, [f"{why}, so every case runs afresh"]


def _roots(suites: list[Suite]) -> list[Path]:
    return list(dict.fromkeys(suite.root for suite in suites))


def take(selected: list[SuiteCase], shard: ShardNumber) -> tuple[list[SuiteCase], Shard]:
    """This shard's cases, and its record, by which the report knows its siblings."""
    totals = [0] * min(shard["count"], len(selected))
    mine: set[str] = set()
    # Each layer is dealt on its own, since one case may cost a thousand times another's.
    for is_skipped in (False, True):
        cases = (case for case in selected if case.skipped == is_skipped)
        for _, layer in groupby(cases, key=lambda case: case.layer.name):
            loads = sorted((0, total, index) for index, total in enumerate(totals))
            for group in sorted(_joined(list(layer)), key=len, reverse=True):
                load, total, index = loads[0]
                heapq.heapreplace(loads, (load + len(group), total, index))
                totals[index] += len(group)
                mine.update(group if index + 1 == shard["index"] else ())
    whole: Shard = {
        **shard,
        "of": digest([case.id for case in selected])[:16],
        "live": sum(not case.skipped for case in selected),
    }
    return [case for case in selected if case.id in mine], whole


def _joined(cases: list[SuiteCase]) -> list[list[str]]:
    """Ids, in groups that `save` ties together."""
    groups: dict[str, list[str]] = {}
    for case in cases:
        group = groups[case.id] = [case.id]
        for other in (groups[saver] for saver in case.needs.values() if saver in groups):
            if other is not group:
                group, small = sorted((group, other), key=len, reverse=True)
                group += small
                groups |= dict.fromkeys(small, group)
    return list({id(group): group for group in groups.values()}.values())


class Scope(NamedTuple):
    """What the `start` record says of a choice."""

    selection: JsonObject
    shard: Shard | None


def choose(
    suites: list[Suite], options: dict[str, Any]
) -> tuple[list[SuiteCase], Scope, list[str]]:
    """The cases, how they were chosen, and warnings."""
    selection, shard = Selection(*(options[key] for key in _KEYS)), shard_of(options["shard"])
    notes: list[str] = []
    if options["failed"]:
        selection = replace(selection, among=failed(suites))
    elif options["resume"]:
        selection, notes = resumed(selection, suites, shard)
    selected, warnings = selection.apply(suites)
    dealt_shard = None
    if shard:
        # A shard knows only its own reds, so they must stay where they fell.
        dealt = replace(selection, among=()).apply(suites)[0] if selection.among else selected
        own, dealt_shard = take(dealt, shard)
        wanted = {case.id for case in selected}
        selected = [case for case in own if case.id in wanted]
    return selected, Scope(selection.record(), dealt_shard), notes + warnings
