"""A probe's hand on the tap: it changes requests in flight, and answers with old replies."""

import contextlib
import threading
from typing import Any, cast

from heyllm_core import wire
from heyllm_core.identity.requests import OldCalls, likest, settings_that_read
from heyllm_core.model.calls import Parts, Patch, Recording, Steering, named_parts
from heyllm_core.model.steps import CallStep, Step, calls_in
from heyllm_core.model.usage import Usage
from heyllm_core.model.values import JsonObject
from heyllm_core.providers.tape import Miss
from heyllm_core.tap.call import Call
from heyllm_core.text import jsontext
from heyllm_core.text.words import merge
from heyllm_core.wire import rewriting, sent
from heyllm_core.wire.serving import ServedReply
from heyllm_core.wire.streamed import writing

NO_OLD_REPLY = "there is no old reply to this call"


class Steerer:
    """For one attempt. Threads may share it."""

    def __init__(self, steering: Steering) -> None:
        self._steering = steering
        self._steps = cast(list[Step], steering.get("play", []))
        self._calls = calls_in(self._steps)
        self._unplayed = OldCalls(self._calls)
        self._lock = threading.Lock()
        self._has_patched = self._has_failed = False

    @property
    def is_unpatched(self) -> bool:
        return self._has_failed or (
            self._steering.get("mustPatch", False) and not self._has_patched
        )

    def patch(self, call: Call) -> bytes | None:
        """The new body, if there is one. The call then holds the new request."""
        patches = self._steering.get("patches")
        if not patches or not call.sent or not call.kind:
            return None
        live = named_parts(call.sent)
        wanted = self._wanted(live, patches[likest(live, [patch["now"] for patch in patches])])
        if not wanted:
            return None
        name = wire.of_provider(call.kind).NAME
        with contextlib.suppress(*sent.MISFITS):
            body = rewriting.rewritten(name, call.path, call.request, wanted)
            if _same(named_parts(sent.read(name, call.path, body)), live | wanted):
                call.take(body)
                self._has_patched = True
                return jsontext.dumps(body)
        self._has_failed = True
        return None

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

    def old_reply(self, call: Call) -> Recording | None:
        """None if the provider is to be asked. May raise Miss."""
        if "play" not in self._steering:
            return None
        first = self._steering.get("first")
        if not call.sent:
            return self._old_relay(call) if first is None else None
        with self._lock:
            taken = self._unplayed.take(call.path, call.sent)
        if taken is None and first is None:
            raise Miss(NO_OLD_REPLY)
        if taken is None or (first is not None and taken >= first):
            return None
        return _answer_to(call, self._calls[taken])

    def _old_relay(self, call: Call) -> Recording | None:
        asked = call.path, call.request
        for step in (step for step in self._steps if step["type"] == "relay"):
            if "reply" in step and (step["path"], step["request"]) == asked:
                return _recording(call, step["reply"], step.get("status", 200))
        return None


def _merged_by_key(now: JsonObject, then: JsonObject, live: JsonObject) -> JsonObject:
    kept = {key: value for key, value in live.items() if key in then or key not in now}
    return kept | {key: value for key, value in then.items() if key not in now or now[key] != value}


def _same(one: Parts, other: Parts) -> bool:
    """But for spacing, which a format may put between texts or into JSON."""

    def plain(value: Any) -> Any:
        return "".join(value.split()) if isinstance(value, str) else value

    return all(plain(one.get(name, "")) == plain(value) for name, value in other.items())


def _recording(call: Call, body: Any, status: int = 200) -> Recording:
    return {
        "method": call.method,
        "path": call.path,
        "request": None,
        "status": status,
        "contentType": "application/json",
        "json": body,
    }


def _answer_to(call: Call, old: CallStep) -> Recording:
    """A whole reply is played as it was. Any other is written anew, in the same pieces."""
    spoken = wire.at_path(call.path)
    assert spoken
    if "reply" not in old:
        raise Miss(NO_OLD_REPLY)
    wants_stream = writing.is_wanted(call.path, call.request)
    if not wants_stream and not old.get("streamed"):
        return _recording(call, old["reply"])
    reply, tokens = spoken.parse(old["reply"], settings_that_read(old)), old.get("usage")
    usage = Usage(tokens["inputTokens"], tokens["outputTokens"]) if tokens else None
    served = ServedReply(reply.text, reply.calls, reply.finish, reply.model or old["model"], usage)
    whole = spoken.write_reply(served)
    if "id" in old["reply"]:  # The next request may name it.
        whole["id"] = old["reply"]["id"]
    if not wants_stream:
        return _recording(call, whole)
    events = list(writing.writer_of(spoken).write(whole, call.request, old.get("pieceLengths", ())))
    if ":streamGenerateContent" in call.path and "alt=sse" not in call.path:
        return _recording(call, [data for _, data in events])
    texts = [writing.event_text(*event) for event in events]
    return {**_recording(call, None), "contentType": "text/event-stream", "events": texts}
