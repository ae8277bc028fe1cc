"""`$check`: a function of the user's as a matcher. Only heyllm-exec can call one."""

import re
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple

from heyllm_core.errors import Unverified, concerning
from heyllm_core.matchers.paths import MISSING
from heyllm_core.matchers.subject import Mismatch, Subject
from heyllm_core.suite.templates import KeyPath, mentions, strings
from heyllm_core.text.display import show

_TARGET = re.compile(r"([^\0{}]+\.(?:py|[mc]?[jt]s)):([^\W\d][\w$]*)")


class Target(NamedTuple):
    file: str  # from the folder of the case
    function: str


class Ruling(NamedTuple):
    holds: bool
    reason: str = ""


# Takes the target as it is written, and the value. May raise Unverified.
caller: ContextVar[Callable[[str, Any], Ruling]] = ContextVar("caller")


def target_of(written: Any) -> Target | None:
    found = _TARGET.fullmatch(written) if isinstance(written, str) else None
    return Target(found[1], found[2]) if found else None


def targets_in(spec: Any) -> Iterator[tuple[KeyPath, Target]]:
    """Each `$check` in any part of a case."""
    for path, text in strings(spec) if mentions(spec, b'"$check"') else ():
        is_matcher = path[-1] == "$check" and {"$eq", "$ne", "$in", "$schema"}.isdisjoint(path)
        if is_matcher and {"expect", "everyTurn"}.intersection(path) and (t := target_of(text)):
            yield path, t


def check(_: str, written: str, subject: Subject) -> Iterator[Mismatch]:
    if subject.value is MISSING:
        yield subject.cannot_apply(f"a value for {written}")
        return
    call = caller.get(None)
    if call is None:
        raise Unverified("$check works only under a case's `expect`", subject.path)
    with concerning(subject.path):
        ruling = call(written, subject.value)
    if not ruling.holds:
        said = ruling.reason or f"it does not accept {show(subject.value)}"
        yield Mismatch(subject.path, f"{written}: {said}")
