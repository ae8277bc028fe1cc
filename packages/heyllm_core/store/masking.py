"""Masks personal data in the entries that are about to be committed."""

import contextlib
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from heyllm_core.model.cases import Case
from heyllm_core.model.recorded import CALLS, CASE
from heyllm_core.store import git, personal
from heyllm_core.store.packs import Key
from heyllm_core.store.personal import Found
from heyllm_core.text import encoding


def masked(
    entries: Mapping[Key, Any], cases: Mapping[Key, Case], root: Path, *, only_if_sent: bool = False
) -> dict[Key, Any]:
    """An entry without a case stays as it is.

    With `only_if_sent`, so does a value that no request holds, which could not be bound again.
    """
    found = {
        key: personal.found_in(entries[key], personal.patterns_of(cases[key])) for key in cases
    }
    suite_files = {name for case in cases.values() for name in _files_of(case)}
    public = public_among({each for own in found.values() for each in own}, root, suite_files)
    values = dict(entries)
    for key, own in found.items():
        patterns = personal.patterns_of(cases[key])
        if own and only_if_sent and key[0] != CASE:
            own = _in_requests(entries.get((CALLS, key[1])) or [], patterns)
        values[key] = personal.replaced(entries[key], personal.stand_ins_for(own, public), patterns)
    return values


def public_among(found: Collection[Found], root: Path, suite_files: Collection[str]) -> set[str]:
    """The values that stand in the suite itself, or in a file that git tracks."""
    own = (each for each in found if each.sort != personal.PATTERN and not each.is_a_stand_in)
    if not (spellings := {text for each in own for text in (each.text, each.identity)}):
        return set()
    texts = git.tracked_lines_holding(spellings, root)
    for name in suite_files:
        with contextlib.suppress(OSError):
            texts.append(encoding.decode((root / name).read_bytes(), strict=False))
    return {each.identity for each in personal.found_in(texts)}


def _files_of(case: Case) -> Iterator[str]:
    """A dataset is not among them, since it may be an export that is never committed."""
    if "source" in case:
        yield case["source"]["file"]
    if config := case.get("suite", {}).get("config"):
        yield config


def _in_requests(calls: list[Any], patterns: tuple[str, ...]) -> list[Found]:
    """Without those that the model was the first to name."""
    sent: dict[str, Found] = {}
    invented: set[str] = set()
    for call in calls:
        for each in personal.found_in([call["path"], call["request"]], patterns):
            if each.identity not in invented:
                sent.setdefault(each.identity, each)
        invented |= {each.identity for each in personal.found_in(call, patterns)} - sent.keys()
    return list(sent.values())
