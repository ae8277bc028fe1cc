"""Several turns against a real endpoint, with the history threaded back."""

from collections.abc import Iterator
from typing import Any

from heyllm_core.errors import Refusal
from heyllm_core.kinds import server_fields
from heyllm_core.kinds.kind import Kind
from heyllm_core.kinds.model_inputs import SIMULATE, checks_that_need_a_simulator
from heyllm_core.kinds.shapes import NAME, SAID, list_of, mapping, one_of, value
from heyllm_core.matchers.validate import Problem
from heyllm_core.model.values import JsonObject, Spec
from heyllm_core.suite.overlay import merged
from heyllm_core.suite.templates import KeyPath, Role

_TURN = mapping({"user": SAID._replace(refs={}), **server_fields.OF_AN_ANSWER}, "user")


class Scenario(Kind):
    order = 60
    gate = "auto"
    calls_server = True
    required = ("request",)
    turns_key = "turns"
    message_at = ("turns", 0, "user")
    inputs = {
        "request": mapping(server_fields.ENDPOINT, "url"),
        "body": value({"type": "object"}, fill=Role.DATA),
        "turns": list_of(_TURN),
        "simulate": SIMULATE,
        "userField": NAME,
        "historyField": value({"type": ["string", "null"], "minLength": 1}),
        "historyContentKey": NAME,
        "replyPath": NAME,
    }
    checks = {**server_fields.OF_AN_ANSWER, "everyTurn": server_fields.OF_AN_ANSWER["expect"]}

    def problems(self, spec: Spec, layer: JsonObject) -> Iterator[Problem]:
        yield from one_of(spec, "turns", "simulate")
        yield from checks_that_need_a_simulator(self, spec, "expect", "everyTurn")
        if spec.get("userField", "message") == spec.get("historyField", "history"):
            message = "is also the `userField`, and would overwrite the user's message"
            yield ("historyField",), message
        if "replyPath" in spec and "stream" in spec["request"]:
            yield ("replyPath",), "is for a whole JSON reply, but `stream` is set; keep one"
        yield from server_fields.request_problems(spec["request"], layer)
        yield from server_fields.untimed_checks(self, spec)

    def saved_names(self, spec: Spec, before: KeyPath | None = None) -> list[str]:
        if before is None:
            holders = [*spec.get("turns", ()), spec]
        else:
            holders = spec["turns"][: before[1]] if before[0] == "turns" else []
        return [name for holder in holders for name in holder.get("save", ())]

    def keeps_whole_result(self, spec: Spec) -> bool:
        return True

    def case_around(self, said: Any, defaults: Spec) -> Spec:
        if "request" not in defaults:
            fix = "put it in settings.capture.defaults"
            raise Refusal(f"a {self.name} case needs a `request`; {fix}")
        turn = {"user": said, **({"expect": defaults["expect"]} if "expect" in defaults else {})}
        rest = {key: item for key, item in defaults.items() if key != "expect"}
        return merged(rest, {"turns": [turn]})


KIND = Scenario("scenario")
