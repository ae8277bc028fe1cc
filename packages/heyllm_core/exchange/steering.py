"""What a probe does to an app's calls: it changes requests in flight, and plays old replies."""

import contextlib
from collections.abc import Sequence
from typing import Any, cast

from heyllm_core.exchange import fresh_values
from heyllm_core.exchange.cassette import Cassette, Miss
from heyllm_core.exchange.exchange import Exchange
from heyllm_core.identity.requests import OldCalls, comparable_body, likest, parts_of, reply_in
from heyllm_core.model.calls import Parts, Patch, Recording, Sent, Steering, named_parts
from heyllm_core.model.steps import CallStep, Step, calls_in
from heyllm_core.model.usage import Usage
from heyllm_core.model.values import JsonObject
from heyllm_core.runtime.env_vars import EnvVars
from heyllm_core.store import personal
from heyllm_core.text.words import merge
from heyllm_core.wire import editing, framing, streams, views
from heyllm_core.wire.contract import ServedReply

NO_OLD_REPLY = "there is no old reply to this call"


class Patches:
    """For one attempt. Threads may share it."""

    def __init__(self, steering: Steering) -> None:
        self._patches = steering.get("patches", [])
        self._must_patch = steering.get("mustPatch", False)
        self._has_patched = self._has_failed = False

    @property
    def is_unpatched(self) -> bool:
        return self._has_failed or (self._must_patch and not self._has_patched)

    def apply(self, exchange: Exchange) -> None:
        if not self._patches or not exchange.view:
            return
        live, names = named_parts(exchange.view), exchange.tool_names
        patch = self._patches[likest(live, [patch["now"] for patch in self._patches])]
        wanted, spoken, path = self._wanted(live, patch), exchange.spoken, exchange.path
        if not wanted and "layouts" not in patch:
            return
        with contextlib.suppress(*views.MISFITS):
            body = editing.with_parts(spoken, path, exchange.request, wanted, names)
            if _same(named_parts(views.view_of(spoken, path, body, names)), live | wanted):
                exchange.edit(body)
                if "layouts" in patch:
                    exchange.edit(editing.with_layout(spoken, path, body, patch["layouts"], names))
                self._has_patched = True
                return
        self._has_failed = True

    def _wanted(self, live: Parts, patch: Patch) -> Parts:
        wanted: Parts = {}
        for name in patch["then"].keys() & live.keys():
            now, then = patch["now"][name], patch["then"][name]
            if live[name] == now or name in patch.get("whole", ()):
                wanted[name] = then
            elif name == "params":
                wanted[name] = _merged_by_key(now, then, live[name])
            elif name == "tools":
                named = ({tool["name"]: tool for tool in each} for each in (now, then, live[name]))
                wanted[name] = list(_merged_by_key(*named).values())
            else:
                wanted[name], is_clean = merge(now, then, live[name])
                self._has_failed |= not is_clean
        return {name: value for name, value in wanted.items() if value != live[name]}


def _merged_by_key(now: JsonObject, then: JsonObject, live: JsonObject) -> JsonObject:
    kept = {key: value for key, value in live.items() if key in then or key not in now}
    return kept | {key: value for key, value in then.items() if key not in now or now[key] != value}


def _same(one: Parts, other: Parts) -> bool:
    """But for spacing, which a format may put between texts or into JSON."""

    def plain(value: Any) -> Any:
        return "".join(value.split()) if isinstance(value, str) else value

    return all(plain(one.get(name, "")) == plain(value) for name, value in other.items())


class OldReplies(Cassette):
    """The replies in a baseline's steps, each for the new request that is most like its own."""

    def __init__(
        self,
        steering: Steering,
        env_vars: EnvVars,
        patterns: Sequence[str],
        *,
        has_faults: bool = False,
    ) -> None:
        """`patterns` are those by which personal data was masked in the steps.

        An app that meets faults may ask again, and so any old request gets its reply again.
        """
        super().__init__(env_vars)
        self._patterns = patterns
        self._personal: personal.Bindings = {}
        self._steps = cast(list[Step], steering["play"])
        self._first, self._has_faults = steering.get("first"), has_faults
        self._calls = calls_in(self._steps)
        self._unplayed = OldCalls(self._calls)
        failed = (step for step in self._steps if step["type"] == "call" and "error" in step)
        self._calls += (step for step in failed if "reply" in step)  # A fault cut these.
        self._fresh = set(steering.get("fresh", ()))
        self._bindings: dict[str, str] = {}

    def _find(self, exchange: Exchange) -> Recording | None:
        if not exchange.view:
            return self._old_relay(exchange)
        if (taken := self._same_as(exchange.view) if self._has_faults else None) is None:
            taken = self._unplayed.take(exchange.path, exchange.view)
            if taken is None and self._first is None:
                raise Miss(NO_OLD_REPLY)
            if taken is None or (self._first is not None and taken >= self._first):
                return None
        old = self._calls[taken]
        self._personal |= personal.between(
            named_parts(old), named_parts(exchange.view), self._patterns
        )
        old = personal.replaced(old, self._personal)
        if self._fresh:
            values = fresh_values.between(named_parts(old), named_parts(exchange.view))
            self._bindings |= {was: now for was, now in values.items() if was in self._fresh}
        return fresh_values.bound(_answer_to(exchange, old), self._bindings)

    def _same_as(self, request: Sent) -> int | None:
        """The position of an old call with this very request, and best of an unplayed one."""
        parts = list(parts_of(request))
        same = [n for n, call in enumerate(self._calls) if list(parts_of(call)) == parts]
        for number in (number for number in same if number in self._unplayed.left):
            del self._unplayed.left[number]
            return number
        return same[-1] if same else None

    def _old_relay(self, exchange: Exchange) -> Recording | None:
        asked = [exchange.path, comparable_body(exchange.request)]
        for step in (step for step in self._steps if step["type"] == "relay" and "reply" in step):
            sent = [step["path"], step["request"]]
            bindings = personal.between(sent, asked, self._patterns)
            if personal.replaced(sent, bindings) == asked:
                reply = personal.replaced(step["reply"], bindings)
                return _recording(exchange, reply) | {"status": step.get("status", 200)}
        return None


def _answer_to(exchange: Exchange, old: CallStep) -> Recording:
    """As it was sent. It is written anew only if the app now wants it in the other form, or if
    its events were not kept.
    """
    if "reply" not in old:
        raise Miss(NO_OLD_REPLY)
    wants_stream = streams.is_stream_wanted(exchange.path, exchange.request)
    if not wants_stream and not old.get("streamed"):
        return _recording(exchange, old["reply"])
    if wants_stream and "events" in old and old["path"] == exchange.path:
        return _recording(exchange, None, old["events"])
    reply, tokens = reply_in(old), old.get("usage")
    usage = Usage(tokens["inputTokens"], tokens["outputTokens"]) if tokens else None
    served = ServedReply(reply.text, reply.calls, reply.finish, reply.model or old["model"], usage)
    if not wants_stream:
        return _recording(exchange, exchange.spoken.write_reply(served) | old["reply"])
    return answer_with(served, exchange, old["reply"], old.get("pieceLengths", ()))


def answer_with(
    served: ServedReply, exchange: Exchange, real: JsonObject, lengths: Sequence[int] = ()
) -> Recording:
    """Whole or streamed, as the app asks. It stands in for the `real` body."""
    whole = exchange.spoken.write_reply(served)
    if "id" in real:  # The next request may name it.
        whole["id"] = real["id"]
    if not streams.is_stream_wanted(exchange.path, exchange.request):
        return _recording(exchange, whole)
    events = list(exchange.spoken.write_stream(whole, exchange.request, lengths))
    if ":streamGenerateContent" in exchange.path and "alt=sse" not in exchange.path:
        return _recording(exchange, [data for _, data in events])
    how = exchange.spoken.STREAM_TYPE
    return _recording(exchange, None, [framing.event_text(*event, how) for event in events])


def _recording(exchange: Exchange, body: Any, events: list[str] | None = None) -> Recording:
    recording: Recording = {
        "method": exchange.method,
        "path": exchange.path,
        "request": None,
        "status": 200,
        "contentType": exchange.spoken.STREAM_TYPE if events else "application/json",
    }
    return recording | {"events": events} if events else recording | {"json": body}
