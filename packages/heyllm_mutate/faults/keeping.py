"""Writes a finding as a case that is red until the app is mended."""

import re

from heyllm_core import kinds
from heyllm_core.model.faults import Fault, Reaction
from heyllm_core.model.records import Result
from heyllm_core.model.results import telling_attempt
from heyllm_core.model.steps import calls_in
from heyllm_core.model.turns import user_messages
from heyllm_core.model.values import Spec
from heyllm_core.suite import spelling
from heyllm_core.text.words import words_of
from heyllm_mutate.faults.outcomes import Seen
from heyllm_mutate.faults.places import name_of

_MOST_WORDS = 8  # of a reply that is forbidden


def as_a_case(green: Result, fault: Fault, seen: Seen) -> str:
    """An item for the `cases` of the green case's layer."""
    case, kind = green["case"], kinds.of(green["case"])
    spec = green["resolved"] if "row" in case else case["spec"]
    inputs, checks = kind.split(spec)
    turn = seen.hit.get("turn")
    if inputs.pop("simulate", None) and kind.turns_key:
        inputs[kind.turns_key] = [{"user": said} for said in user_messages(telling_attempt(green))]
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
    kept = head | kind.join(inputs | {"faults": [fault]}, checks)
    if kind.is_graded:  # Such a case must ask its judge something.
        kept["rubric"] = ["The reply does not claim what the app could not do."]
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
        if seen.result["case"]["kind"] == "http":
            return {"status": {"$lt": 500}}
        return {"exitCode": 0} if key == "stdout" else {key: {"$minLength": 1}}
    if seen.hit["type"] == "call":
        usual = (c for c in calls_in(seen.usual["steps"]) if c.get("turn") == seen.hit.get("turn"))
        return {"modelCalls": {"$minLength": len(list(usual))}}
    claim = expect.get(key)
    if not isinstance(claim, str):
        claim = "".join(words_of(seen.reply)[:_MOST_WORDS]).strip()
    return {key: {"$notContains": claim}} if claim else {"exitCode": {"$ne": 0}}
