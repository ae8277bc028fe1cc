"""Every way that work can end early.

Refusal       bad usage or input: the tool stops with exit 2
Unverified    we could not ask or could not check: the case is `unverified`
Failed        the user's side is at fault: the case is `fail`
Interrupted   a signal asked the tool to stop
"""

import contextlib
import enum
from collections.abc import Iterable, Iterator
from typing import TypeVar

_MANY = 200
_Error = TypeVar("_Error", bound="CaseError")


class Refusal(Exception):
    """The message names the cause and, where there is one, the fix."""


class Obstacle(enum.StrEnum):
    """Why a case could not be asked, where that decides what to do next."""

    OUTAGE = "outage"
    ACCESS = "access"  # a bad key or address, or no quota
    BUDGET = "budget"
    FORBIDDEN = "forbidden"  # by `probeApps: false`
    UNLISTED = "unlisted"  # it reached a host that is no service, and so is not probed
    WRITE = "write"  # a probe may not send it, and has no answer to it
    SERVICE = "service"  # one is down
    UNFIRED = "unfired"  # the app did not meet one of its faults
    FROZEN = "frozen"  # nothing that passes is frozen of it


class CaseError(Exception):
    """Ends one case. `path` names the key of the case that it concerns."""

    obstacle: Obstacle | None = None
    is_a_timeout = False

    def __init__(self, message: str, path: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.path = path


@contextlib.contextmanager
def concerning(path: str) -> Iterator[None]:
    """Names the key of the case for whatever ends it in here."""
    try:
        yield
    except CaseError as error:
        error.path = path
        raise


class Unverified(CaseError):
    is_a_crash = False  # The user's own app raised, exited with an error, or would not start.


def restated(error: CaseError, message: str, path: str = "") -> Unverified:
    """In other words, but with the same obstacle."""
    new = Unverified(message, path)
    new.obstacle = error.obstacle
    return new


def crash(error: Unverified) -> Unverified:
    error.is_a_crash = True
    return error


def timed_out(error: _Error) -> _Error:
    error.is_a_timeout = True
    return error


class Failed(CaseError):
    pass


class Interrupted(BaseException):
    """Not an Exception, so that no handler for faults swallows it."""


def nearest(word: str, choices: Iterable[str], cutoff: float = 0.65) -> str | None:
    """The choice that `word` is most likely a misspelling of."""
    import difflib

    folded = {choice.lower(): choice for choice in choices}
    if len(folded) > _MANY:  # difflib takes a second for 10,000, so it gets only the likely ones.
        from rapidfuzz import fuzz, process

        likely = process.extract(word.lower(), list(folded), scorer=fuzz.ratio, limit=_MANY)
        folded = {name: folded[name] for name, _, _ in likely}
    close = difflib.get_close_matches(word.lower(), folded, n=1, cutoff=cutoff)
    return folded[close[0]] if close else None


def slip_of(word: str, choices: Iterable[str]) -> str | None:
    """The choice that differs from `word` by so little that one was surely meant for the other."""
    from rapidfuzz.distance import OSA

    def letters(name: str) -> str:
        return "".join(filter(str.isalnum, name.lower()))

    choices = list(choices)
    most = 2 if len(word) > 5 else 1 if len(word) > 3 else 0
    distances = {choice: OSA.distance(letters(word), letters(choice)) for choice in choices}
    closest = min(distances, key=distances.__getitem__, default=None)
    return closest if closest and distances[closest] <= most else nearest(word, choices, 0.87)


def suggest(word: str, choices: Iterable[str]) -> str:
    """The second half of a message about an unknown name."""
    choices = list(choices)
    begun = (choice for choice in choices if len(word) > 2 and choice.startswith(word))
    if close := nearest(word, choices) or next(begun, None):
        return f"did you mean '{close}'?"
    if not choices:
        return "there are none"
    return f"use one of: {', '.join(choices[:30])}{', ...' if len(choices) > 30 else ''}"
