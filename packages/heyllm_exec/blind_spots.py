"""Finds the checks on calls that held only because they could not have failed.

the check forbids or limits            and                                     outcome
any call                               a reply holds something unread          unverified
a tool, by its name or a pattern       no tool that fits was offered           unverified
any call                               no tool at all was offered              unverified
a tool's argument                      the tool's schema has no such argument  unverified
a tool's result                        that result was never seen              unverified
"""

from collections.abc import Iterator, Sequence
from typing import Any

from heyllm_core.checks.check import Aspect, Check, Expect
from heyllm_core.checks.elements import BRANCHING, ElementSpec, branches, element_specs
from heyllm_core.errors import slip_of, suggest
from heyllm_core.matchers.match import as_list, is_matcher, match
from heyllm_core.matchers.paths import MISSING, lookup
from heyllm_core.matchers.polarity import forbids, sets_a_limit
from heyllm_core.matchers.schemas import may_have
from heyllm_core.model.observation import Observation, Offer
from heyllm_core.model.status import Failure
from heyllm_core.model.steps import UNTOLD_CALLS
from heyllm_core.model.values import JsonObject
from heyllm_core.text.display import show, some

_WITHHELD = "If it exists but is not always offered, list it under `withheldTools`"
_MADE_UP = "correct it, or forbid made-up arguments with `$schema` and `additionalProperties`"
_IN_TEXT = (
    "If the model writes its calls as text, forbid that text under `text` or `modelCalls`. If its "
    "tools are withheld on purpose, list them under `withheldTools`"
)


def doubt(checks: Sequence[Check], expect: Expect, seen: Observation) -> Failure | None:
    """Why nothing was verified, if nothing was."""
    for check in checks:
        spec = expect[check.key]
        if check.aspect not in (Aspect.TOOLS, Aspect.CALLS):
            continue
        why = None
        if check.holds_by_inaction and check.holds_by_inaction(spec):
            why = _unread(seen) or next(_unmatchable(check, spec, seen), None)
        elif check.key == "toolArgs" and sets_a_limit(spec):  # A limit binds every call.
            why = _unread(seen)
        if why := why or next(_always_absent(check.key, spec, seen), None):
            return Failure(check.key, f"nothing was verified: {why}")
    return None


def _unread(seen: Observation) -> str | None:
    unread = list(seen.unread)
    for step in seen.steps:
        if step["type"] == "model" or step["type"] == "call":
            unread += step.get("unread", ())
    if UNTOLD_CALLS in unread:
        fix = "have it return `toolCalls`, even if that is an empty list, or give the layer a `tap`"
        return f"the function does not say which tools it called; {fix}"
    if unread:
        fix = "turn off what makes the provider send that, or check only for what must be there"
        return f"heyllm cannot read {unread[0]} in the model's reply, which may hold a call; {fix}"
    return None


def _unmatchable(check: Check, spec: Any, seen: Observation) -> Iterator[str]:
    offer = seen.offer()
    for wanted, call in _forbidden_calls(check.key, spec):
        made = [step for step in seen.tool_steps if _is_named(step["name"], wanted)]
        if "result" in call and (unseen := [step for step in made if "result" not in step]):
            fix = "no request held it, so check what the tool returns in a test of its own"
            yield f"the result of {unseen[0]['name']} was not seen; {fix}"
        if offer is None:
            continue
        names = [name for name in offer.parameters if _is_named(name, wanted)]
        if not names and not made:
            called = [step["name"] for step in seen.tool_steps]
            if not offer.is_open or (isinstance(wanted, str) and slip_of(wanted, called)):
                yield _unoffered(wanted, [*offer.parameters, *called])
        yield from _unknown_arguments(wanted, call.get("args"), offer, seen)
    has_no_tools = offer and not (offer.parameters or offer.is_open or seen.tool_steps)
    if check.aspect is Aspect.TOOLS and has_no_tools:
        yield f"the model was offered no tool, so it could call none. {_IN_TEXT}"


def _always_absent(key: str, spec: Any, seen: Observation) -> Iterator[str]:
    """For a call that must be made without some argument."""
    for wanted, args in _wanted_calls(key, spec):
        if forbids(args) and (offer := seen.offer()):
            yield from _unknown_arguments(wanted, args, offer, seen)


def _unknown_arguments(wanted: Any, args: Any, offer: Offer, seen: Observation) -> Iterator[str]:
    names = [name for name in offer.parameters if _is_named(name, wanted)]
    made = [step for step in seen.tool_steps if _is_named(step["name"], wanted)]
    for path in _paths_in(args) if names and not offer.is_open else ():
        is_used = any(lookup(step["args"], path) is not MISSING for step in made)
        if not is_used and not any(may_have(offer.parameters[name], path) for name in names):
            yield f"{some(names)} has no argument '{path}', so no call can have it; {_MADE_UP}"


def _wanted_calls(key: str, spec: Any) -> Iterator[tuple[Any, Any]]:
    """The specs for the name and the arguments of each call that is asked for."""
    if key == "toolArgs":
        yield from spec.items()
    elif key == "anyToolCalled" and isinstance(spec, dict):
        yield {"$in": as_list(spec["names"])}, spec.get("args")
    elif key in ("toolCalls", "modelCalls"):
        for each in _specs_of_calls(key, spec):
            if isinstance(each.spec, dict) and not each.is_forbidden:
                yield each.spec.get("name", {}), each.spec.get("args")


def _specs_of_calls(key: str, spec: Any) -> Iterator[ElementSpec]:
    for each in element_specs(spec, ()):
        if key != "modelCalls":
            yield each
        elif isinstance(each.spec, dict):
            yield from element_specs(each.spec.get("toolCalls"), (), each.is_forbidden)


def _forbidden_calls(key: str, spec: Any) -> Iterator[tuple[Any, JsonObject]]:
    """The spec for each forbidden name, with all that is said of such a call."""
    if key == "notToolCalled":
        yield from ((name, {}) for name in as_list(spec))
        return
    for each in (each for each in _specs_of_calls(key, spec) if not _has_branches(each.spec)):
        call = each.spec if isinstance(each.spec, dict) and not is_matcher(each.spec) else {}
        for name in branches(call.get("name", {}) if call else each.spec, (), each.is_forbidden):
            if name.is_forbidden and not _has_branches(name.spec):
                yield name.spec, call if each.is_forbidden else {}


def _has_branches(spec: Any) -> bool:
    """Each of those is listed by itself."""
    return is_matcher(spec) and not spec.keys().isdisjoint(BRANCHING)


def _is_named(name: str, wanted: Any) -> bool:
    """A spec that does not speak of a name alone may fit any tool."""
    by_name = {"$pattern", "$flags", "$eq", "$in", "$contains"}
    if isinstance(wanted, dict) and not (wanted and wanted.keys() <= by_name):
        return True
    return not match(wanted, name, "")


def _unoffered(wanted: Any, known: list[str]) -> str:
    if not known:
        return f"the model was offered no tool, so it could not call {show(wanted)}. {_IN_TEXT}"
    fix = suggest(wanted if isinstance(wanted, str) else "", dict.fromkeys(known))
    stop = "" if fix.endswith(("?", ".")) else "."
    return f"no tool that fits {show(wanted)} was offered; {fix}{stop} {_WITHHELD}"


def _paths_in(spec: Any) -> Iterator[str]:
    """The dotted path of each value that a spec speaks of. An element of a list counts as 0."""
    if is_matcher(spec):
        elements = (each.spec for each in element_specs(spec, ()))
        yield from (f"0.{rest}" for element in elements for rest in _paths_in(element))
    elif isinstance(spec, dict):
        for key, inner in spec.items():
            yield from [f"{key}.{rest}" for rest in _paths_in(inner)] or [key]
