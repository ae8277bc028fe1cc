"""What a case wants to know, but cannot see. Lint refuses that, and exec does not pass it."""

from collections.abc import Iterator, Mapping
from typing import Any

from heyllm_core.checks.check import THROUGH_A_TAP, Aspect
from heyllm_core.checks.grading import context_source
from heyllm_core.kinds.kind import Kind
from heyllm_core.matchers.validate import Problem
from heyllm_core.model.values import Spec
from heyllm_core.suite.endpoints import CANNOT_SEE_CALLS, is_endpoint, shows_calls
from heyllm_core.suite.templates import KeyPath

_NEEDS_A_TAP = "the app calls the model itself, so this cannot be seen; give the layer a `tap`"
_NO_SERVICES = "only the calls of an app behind a tap are seen; give the layer an app and a `tap`"
_NO_TOOLS = "a command provider cannot call tools; use another kind, or give the layer a `tap`"


def unseen(
    kind: Kind, spec: Spec, subject: Mapping[str, Any], *, is_tapped: bool
) -> Iterator[Problem]:
    """`subject` has the settings of the case's provider, if it has one."""
    source = (context_source(spec) or {}).get("from")
    is_a_function = subject.get("kind") == "python"
    if source == "subject" and not is_a_function and "contextPath" not in subject:
        fix = "use a python provider that returns `context`, or an endpoint with `contextPath`"
        yield ("context", "from"), f"this subject does not say what it retrieved; {fix}"
    if is_tapped:
        return
    if "faults" in spec:
        yield ("faults",), "only the tap can plant them; give the layer an app and a `tap`"
    yield from ((path, _NO_SERVICES) for path in kind.places_of_checks(spec, Aspect.SERVICES))

    def places(*aspects: Aspect) -> list[KeyPath]:
        is_read = {"request": Aspect.CALLS, "toolResults": Aspect.TOOLS}.get(
            source or ""
        ) in aspects
        return [*kind.places_of_checks(spec, *aspects), *[("context", "from")] * is_read]

    if kind.may_hide_a_model:
        streams_calls = shows_calls(spec.get("request", {}))
        hidden = [a for a in THROUGH_A_TAP if not (a is Aspect.TOOLS and streams_calls)]
        yield from ((path, _NEEDS_A_TAP) for path in places(*hidden))
    # A function that is offered tools stands in for a model, since we drive its calls.
    elif is_an_app(subject) and not (is_a_function and "tools" in kind.model_request(spec)):
        yield from ((path, _NEEDS_A_TAP) for path in places(Aspect.CALLS))
        if not sees_tool_calls(subject):
            is_folded = kind.reducer(spec) and is_endpoint(subject)
            reducer: list[KeyPath] = [("dispatch",)] if is_folded else []
            message = CANNOT_SEE_CALLS if is_endpoint(subject) else _NO_TOOLS
            yield from ((path, message) for path in [*places(Aspect.TOOLS), *reducer])


def is_an_app(provider: Mapping[str, Any]) -> bool:
    return provider.get("kind") in ("python", "command", "http")


def sees_tool_calls(subject: Mapping[str, Any]) -> bool:
    """Without a tap."""
    return shows_calls(subject) if is_endpoint(subject) else subject.get("kind") != "command"
