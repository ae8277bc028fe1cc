"""Every way that work can end early.

Refusal       bad usage or input: the tool stops with exit 2
Unverified    we could not ask or could not check: the case is `unverified`
Failed        the user's side is at fault: the case is `fail`
Interrupted   a signal asked the tool to stop
"""

from collections.abc import Iterable


class Refusal(Exception):
    """The message names the cause and, where there is one, the fix."""


class CaseError(Exception):
    """Ends one case. `path` names the key of the case that it concerns."""

    def __init__(self, message: str, path: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.path = path


class Unverified(CaseError):
    pass


class Failed(CaseError):
    pass


class Interrupted(BaseException):
    """Not an Exception, so that no handler for faults swallows it."""


def nearest(word: str, choices: Iterable[str], cutoff: float = 0.65) -> str | None:
    """The choice that `word` is most likely a misspelling of."""
    import difflib

    folded = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word.lower(), folded, n=1, cutoff=cutoff)
    return folded[close[0]] if close else None


def suggest(word: str, choices: Iterable[str]) -> str:
    """The second half of a message about an unknown name."""
    choices = list(choices)
    begun = (choice for choice in choices if len(word) > 2 and choice.startswith(word))
    if close := nearest(word, choices) or next(begun, None):
        return f"did you mean '{close}'?"
    if not choices:
        return "there are none"
    return f"use one of: {', '.join(choices[:30])}{', ...' if len(choices) > 30 else ''}"
