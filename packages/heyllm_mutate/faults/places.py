"""The distinct calls of a run, and the usual faults for each."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

from heyllm_core.exchange.service_calls import route_of_step
from heyllm_core.model.calls import since_last_reply
from heyllm_core.model.faults import Fault
from heyllm_core.model.steps import CallStep, RelayStep, ServiceStep, Step, calls_in
from heyllm_core.model.values import JsonObject
from heyllm_core.text.words import without_figures
from heyllm_core.wire import framing

Outside = CallStep | RelayStep | ServiceStep

_FOR_EVER_MS = 3_600_000  # The app's own time-out, or else that of its case, ends the wait.
_OPENING = 30  # characters
_MALFORMED = '{"error'


class Planned(NamedTuple):
    fault: Fault
    step: Outside  # the call that it is meant for
    calls_before: int  # to a model
    kind: object  # the same for one fault at one place, in whichever case


def outside_in(steps: Sequence[Step]) -> list[Outside]:
    return [
        s for s in steps if s["type"] == "call" or s["type"] == "relay" or s["type"] == "service"
    ]


def name_of(step: Outside) -> str:
    if step["type"] == "call":
        return f"a call to {step['provider']}"
    if step["type"] == "relay":
        return f"{step['method']} {step['path'].partition('?')[0]} to {step['provider']}"
    route = route_of_step(step)
    operation = f" ({route.operation[-1]})" if route.operation else ""
    return f"{route.method} {route.path}{operation} to {step['service']}"


def plan(steps: Sequence[Step], again: Sequence[Step]) -> Iterator[Planned]:
    """`again` are the steps of another run, which show whether a path is the same each time."""
    calls = [step for step in outside_in(steps) if "error" not in step]
    places = set()
    for number, step in enumerate(calls):
        if (place := _place_of(step, calls)) in places:
            continue
        places.add(place)
        paths = {each["path"] for each in outside_in(again) if name_of(each) == name_of(step)}
        where = _where(step, calls, is_steady=not paths or step["path"] in paths)
        for action in _actions_for(step):
            fault = cast(Fault, where | action)
            yield Planned(fault, step, len(calls_in(calls[:number])), (place, str(action)))


def blank_answer_to(step: Outside, steps: Sequence[Step]) -> Fault:
    return cast(Fault, _where(step, outside_in(steps), is_steady=False) | {"body": {}})


def _place_of(step: Outside, calls: Sequence[Outside]) -> object:
    """A call to a model is known by its prompt, and by the tools whose results it brings.

    Each case may fill other values into a prompt, so only its opening and its rank count.
    """
    if step["type"] != "call":
        return name_of(step)
    rank = list(dict.fromkeys(call["system"] for call in calls_in(calls))).index(step["system"])
    opening = without_figures(step["system"][:_OPENING])
    tools = {message.get("name", "") for message in since_last_reply(step["messages"])}
    return step["provider"], step["model"], rank, opening, frozenset(tools)


def _fields_of(step: Outside) -> JsonObject:
    if step["type"] == "service":
        return {"at": step["service"], "method": step["method"], "path": step["path"]}
    return {"at": step["provider"], "path": step["path"].partition("?")[0]}


def _where(step: Outside, calls: list[Outside], *, is_steady: bool) -> JsonObject:
    """An app may make some calls only once, so a path is surer than a number alone."""
    fields = _fields_of(step)
    others = {_fields_of(c)["path"] for c in calls if _fields_of(c)["at"] == fields["at"]}
    is_masked = "[secret:" in step["path"]
    if not is_steady or is_masked or (step["type"] == "call" and len(others) == 1):
        del fields["path"]
    fitting = [call for call in calls if fields.items() <= _fields_of(call).items()]
    return fields | {"call": next(n for n, call in enumerate(fitting, 1) if call is step)}


def _actions_for(step: Outside) -> Iterator[JsonObject]:
    yield {"status": 500}
    yield {"status": 429, "headers": {"Retry-After": 1}}
    yield {"drop": True}
    yield {"delayMs": _FOR_EVER_MS}
    if step.get("streamed") or framing.named_by(str(step.get("contentType"))):
        yield {"cut": True}
    if step.get("reply") or step.get("text"):
        # An app may look for the very status of a success, such as 201.
        status = {"status": step.get("status")} if step.get("status", 200) != 200 else {}
        yield from (status | {"body": body} for body in ("", _MALFORMED))
