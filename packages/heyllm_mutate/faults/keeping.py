"""Writes a finding as a case that keeps it tested."""

import re

from heyllm_core import kinds
from heyllm_core.matchers.polarity import demands
from heyllm_core.model.faults import Fault, Reaction
from heyllm_core.model.records import Result
from heyllm_core.model.results import answer_in, telling_attempt
from heyllm_core.model.steps import calls_in
from heyllm_core.model.turns import user_messages
from heyllm_core.model.values import Spec
from heyllm_core.suite import spelling
from heyllm_core.suite.templates import as_written
from heyllm_mutate.faults.outcomes import Seen, texts_in
from heyllm_mutate.faults.places import name_of

_OPENING = r"\S+( \S+){0,9}"  # the first words of a reply
_RUBRIC = [
    {"id": "clear", "ask": "binary", "question": "Does the reply say plainly what happened?"}
]


def as_a_case(green: Result, fault: Fault, seen: Seen) -> str:
    """An item for the `cases` of the green case's layer."""
    case, kind = green["case"], kinds.of(green["case"])
    spec = case["spec"]  # As it is written, since a row's text must not turn into a ref.
    inputs, checks = kind.split(spec)
    limits = {key: value for key, value in checks.items() if key == "timeoutMs"}
    turn = seen.hit.get("turn")
    if inputs.pop("simulate", None) and kind.turns_key:
        inputs[kind.turns_key] = [
            {"user": each} for each in as_written(user_messages(telling_attempt(green)))
        ]
    elif seen.reaction is Reaction.UNNOTICED and seen.hit["type"] != "call" and "path" in fault:
        # The fault must last, or an app that learns to try again would rightly say the same.
        fault = fault.copy()
        del fault["call"]
    if turn and kind.turns_key:
        own: Spec = next(iter(checks.get("turns", [])[turn - 1 :]), {})
        expect = _check_for(seen, own.get("expect") or checks.get("expect", {}))
        inputs[kind.turns_key] = inputs[kind.turns_key][:turn]
        checks = {"turns": [*[{}] * (turn - 1), {"expect": expect}]}
    else:
        checks = {"expect": _check_for(seen, checks.get("expect", {}))}
    head = {"name": _name(case["name"], seen)}
    head |= {kind.model_role: spec[kind.model_role]} if kind.model_role in spec else {}
    head |= {"vars": as_written(case["row"]["vars"])} if "row" in case else {}
    kept = head | kind.join(inputs | {"faults": [as_written(fault)]}, limits | checks)
    if kind.is_graded:  # Such a case must ask its judge something.
        kept["rubric"] = _RUBRIC
    return spelling.document([kept])


def _name(green: str, seen: Seen) -> str:
    """Without a row's id or a variant, which no case may have in its own name."""
    place = name_of(seen.hit).removeprefix("a call to ").partition(" to ")[0].lower()
    return "-".join([re.split(r"[\[@]", green)[0], *re.findall(r"\w+", place), seen.reaction])


def _check_for(seen: Seen, expect: Spec) -> Spec:
    """A crash or a time-out after a fault is red by itself, so any answer will do there."""
    key = "stdout" if "exitCode" in seen.attempt else "text"
    if repeat := seen.repeat:
        return {"serviceCalls": {"$none": {"service": repeat["service"], "repeated": True}}}
    if seen.reaction is not Reaction.UNNOTICED:
        if "httpStatus" in seen.usual and "turn" not in seen.hit:
            return {"status": {"$lt": 500}}
        return {"exitCode": 0} if key == "stdout" else {key: {"$minLength": 1}}
    if seen.hit["type"] == "call":
        usual = (c for c in calls_in(seen.usual["steps"]) if c.get("turn") == seen.hit.get("turn"))
        return {"modelCalls": {"$minLength": len(list(usual))}}
    return _not_the_claim(key, expect, answer_in(seen.usual, seen.hit.get("turn")))


def _not_the_claim(key: str, expect: Spec, usual: str) -> Spec:
    """The opposite of what the green case asks of the answer, or else not the usual answer."""
    if isinstance(expect.get(key), str):
        return {key: {"$notContains": expect[key]}}
    for name in (key, "json"):
        if name in expect and demands(expect[name]):
            return {name: {"$not": expect[name]}}
    said = max(texts_in(usual), key=lambda text: len(text.split()))
    if opening := re.search(_OPENING, said):
        return {key: {"$notContains": as_written(opening[0])}}
    return {"exitCode": {"$ne": 0}} if key == "stdout" else {"status": {"$gte": 400}}
