"""`faults`: its shape, and the rules that need nothing but the case."""

import re
from collections.abc import Iterator

from heyllm_core.checks.service_requests import header_problems
from heyllm_core.kinds.shapes import NAME, Fields, defined, list_of, mapping, value
from heyllm_core.matchers.validate import Problem
from heyllm_core.model.faults import ACTIONS, TOOL
from heyllm_core.model.values import JsonObject, Spec
from heyllm_core.suite.templates import Role, Yields

_TRUE = {"const": True, "errorMessage": "must be true; or remove it"}
_FAULT = {
    "at": value(NAME.schema | {"description": "A tapped provider, a service, or tool:NAME."}),
    "method": value(NAME.schema, fill=Role.EXACT),
    "path": value(NAME.schema, fill=Role.EXACT),
    "call": value({"type": "integer", "minimum": 1, "description": "Only the Nth such call."}),
    "status": value({"type": "integer", "minimum": 200, "maximum": 599}),
    "headers": value(defined("scalars"), fill=Role.EXACT),
    "drop": value(_TRUE),
    "cut": value(_TRUE),
    "delayMs": value({"type": "number", "exclusiveMinimum": 0}),
    "body": value({"description": "Text or JSON."}, ref=Yields.TEXT, fill=Role.DATA),
    "append": value(NAME.schema, ref=Yields.TEXT),
}
FAULTS: Fields = {"faults": list_of(mapping(_FAULT, "at"))}
_OF_A_TOOL = ("at", "call", "body", "append")


def fault_problems(spec: Spec) -> Iterator[Problem]:
    for number, fault in enumerate(spec.get("faults", ())):
        for path, message in _problems_of(fault):
            yield ("faults", number, *path), message


def _problems_of(fault: JsonObject) -> Iterator[Problem]:
    actions = [key for key in ACTIONS if key in fault]
    if not actions:
        yield (), f"says nothing of what happens; add one of: {', '.join(ACTIONS)}"
    elif len(actions) > 1 and actions != ["status", "body"]:
        yield (actions[1],), f"cannot stand beside `{actions[0]}`; keep one"
    elif fault["at"].startswith(TOOL):
        for key in (key for key in fault if key not in _OF_A_TOOL):
            yield (key,), "a tool's result takes only `body` or `append`; or name its service"
    elif "headers" in fault and actions[0] not in ("status", "body"):
        yield ("headers",), "needs `status` or `body` beside it"
    elif fault.get("status") in (204, 304) and fault.get("body", "") != "":
        yield ("body",), f"HTTP {fault['status']} has none; remove it"
    yield from header_problems(fault, ())
    if fault.get("method", "") != fault.get("method", "").upper():
        yield ("method",), f"fits no call; write {fault['method'].upper()}"
    if not re.fullmatch(r"(/|\{\{)[^?*]*", fault.get("path", "/")):
        yield ("path",), "must be one whole path, such as /refunds, without a query or a wildcard"
