"""Tells which of an app's earlier requests a new one stands for."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from heyllm_core import wire
from heyllm_core.identity.changes import without_ignored
from heyllm_core.model.calls import Parts, Sent, named_parts
from heyllm_core.model.chat import Reply
from heyllm_core.model.steps import CallStep
from heyllm_core.model.values import Spec
from heyllm_core.text import jsontext
from heyllm_core.text.words import DATE, likeness, without_figures, words_of

_ALIKE = 0.5
_ID = re.compile(r"(?=[\w.:-]*\d)[\w.:-]{8,}", re.ASCII)


def likest(request: Parts, candidates: Sequence[Parts]) -> int:
    """Its position. Where nothing speaks for another, it is the first."""
    if request in candidates:
        return candidates.index(request)
    return max(range(len(candidates)), key=lambda number: _likeness(request, candidates[number]))


def _likeness(one: Parts, other: Parts) -> float:
    """Each part counts alike, since parallel calls may differ only in a short one."""
    total = 0.0
    for name in one.keys() & other.keys():
        texts = [jsontext.as_text(side[name]) for side in (one, other)]
        share = 1.0 if one[name] == other[name] else likeness(*map(words_of, texts))
        total += share if share >= _ALIKE else 0
    return total - len(one.keys() ^ other.keys())


class OldCalls:
    """Hands out each old call once, to the new request that is most like it."""

    def __init__(self, calls: Sequence[CallStep]) -> None:
        self.left = dict(enumerate(calls))  # by position
        self._parts = [named_parts(call) for call in calls]

    def take(self, path: str, request: Sent) -> int | None:
        kind = wire.kind_at(path)
        fitting = [n for n, call in self.left.items() if wire.kind_at(call["path"]) == kind]
        if not fitting:
            return None
        taken = fitting[likest(named_parts(request), [self._parts[n] for n in fitting])]
        del self.left[taken]
        return taken


def in_step(old: Sequence[CallStep], new: Sequence[CallStep]) -> Iterator[tuple[int, int]]:
    """The positions of calls that stand for each other, for as long as the replies are the same."""
    unmatched = OldCalls(old)
    for position, call in enumerate(new):
        if (taken := unmatched.take(call["path"], call)) is None:
            return
        yield taken, position
        then, now = str(said_in(old[taken])), str(said_in(call))
        # An old reply that was played is the same, even with a fresh value bound in it.
        is_played = call.get("replayed") and without_figures(then) == without_figures(now)
        if then != now and not is_played:
            return


def said_in(call: CallStep) -> object:
    """Its reply, without the ids."""
    if wire.at_path(call["path"]) is None or "reply" not in call:
        return call["text"]
    reply = reply_in(call)
    return reply.text, [(each.name, each.args) for each in reply.calls]


def reply_in(call: CallStep) -> Reply:
    """It was accepted once, whatever word the server has for an ending."""
    spoken = wire.at_path(call["path"])
    assert spoken
    return spoken.parse(call["reply"], {"finishReasons": _AnyEnding(call.get("finish", "stop"))})


class _AnyEnding:
    def __init__(self, finish: str) -> None:
        self._finish = finish

    def get(self, _word: str) -> str:
        return self._finish


def without_ids(value: Any, spec: Spec) -> str:
    """A rough form that is the same from run to run, for when the app cannot be run again."""
    text = jsontext.dumps(without_ignored(value, spec), sort=True).decode()
    return _ID.sub("", DATE.sub("", text))


def outline_of(request: Sent) -> Parts:
    """All of a request that does not depend on what has been said."""
    return {name: request[name] for name in ("model", "system", "tools", "params")}
