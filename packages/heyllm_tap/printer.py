"""Prints each call once it is over, and keeps none."""

import threading

from heyllm_core.cli import lifecycle
from heyllm_core.cli.flags import TAP
from heyllm_core.exchange.cassette import Miss
from heyllm_core.exchange.service_calls import without_credentials
from heyllm_core.exchange.steps import step_of
from heyllm_core.model.steps import FOR_REPLAY
from heyllm_core.model.values import JsonObject
from heyllm_core.stream import writer
from heyllm_core.tap.carrier import Call, Carrier
from heyllm_core.tap.passages import Passage
from heyllm_core.tap.services import ServiceCall, ServiceCarrier
from heyllm_core.text import jsontext, secrets
from heyllm_core.text.display import count

_GRACE_SECONDS = 2.0


class Printer:
    def __init__(self, carrier: Carrier, services: ServiceCarrier) -> None:
        self.carrier, self.services = carrier, services
        self.misses = self._begun = self._open = 0
        self._changed = threading.Condition()

    def admit(self, call: Call) -> None:
        with self._changed:
            self._begun += not isinstance(call, Passage)
            self._open += 1

    def finish(self, call: Call) -> None:
        if call.error:
            lifecycle.say(f"{TAP}: {call.method} {call.path}: {call.error.message}")
        is_a_step = call.error or not (isinstance(call, Passage) and call.is_a_greeting)
        line = jsontext.dumps(secrets.mask(_record_of(call)))
        with self._changed:
            try:
                if is_a_step:
                    writer.stdout.forward(line)
            except OSError as error:
                lifecycle.crash(error)
            self.misses += isinstance(call.error, Miss)
            self._open -= 1
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            if not self._changed.wait_for(lambda: not self._open, _GRACE_SECONDS):
                lifecycle.say(
                    f"{TAP}: the command ended with {count(self._open, 'call')} unanswered"
                )
        if withheld := self.carrier.cassette and self.carrier.cassette.withheld:
            replies = count(withheld, "reply was", "replies were")
            lifecycle.say(f"{TAP}: {replies} not recorded, since a secret could not be masked")
        if not self._begun:
            lifecycle.say(f"{TAP}: no call came through; the command may be going around the tap")


def _record_of(call: Call) -> JsonObject:
    if isinstance(call, ServiceCall | Passage):
        return dict(
            without_credentials(call.step()) if isinstance(call, ServiceCall) else call.step()
        )
    record: JsonObject = {k: v for k, v in step_of(call).items() if k not in FOR_REPLAY}
    if call.view:
        said = [each["content"] for each in call.view["messages"] if each["role"] == "user"]
        made = call.reply.calls if call.reply else ()
        record["input"] = said[-1] if said else ""  # as `heyllm ingest` reads it
        record["toolCalls"] = [{"name": each.name, "args": each.args} for each in made]
    return record
