"""Turns a promptfoo assertion in Python into a function for `$check`."""

from __future__ import annotations

import contextlib
import json
import math
from collections.abc import Callable
from typing import Any

from . import calling

Function = Callable[[Any, Any], Any]
_NOT_GIVEN = ("provider", "providerResponse", "logProbs", "metadata", "trace", "test")


class CannotCheck(BaseException):
    """No fault of the reply's. It is no Exception, so that an assertion does not catch it."""


class _Context(dict[str, Any]):
    def __missing__(self, key: str) -> Any:
        if key in _NOT_GIVEN:
            raise CannotCheck(f"the assertion reads context['{key}'], which heyllm does not give")
        raise KeyError(key)

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self or key in _NOT_GIVEN else default


def from_file(file: str, name: str) -> Any:
    try:
        return calling.python_function(file, name)
    except Exception as error:
        raise CannotCheck(f"cannot load {name} from {file}: {error!r}") from error


def assertion(**options: Any) -> Callable[[Function], Function]:
    """The options are those of `assertion` in support.cjs."""

    def wrap(function: Function) -> Function:
        def check(_: Any, given: dict[str, Any]) -> dict[str, Any]:
            try:
                return _ruling(function, given, options)
            except (CannotCheck, ImportError) as error:
                raise RuntimeError(str(error)) from error
            except Exception as error:
                return {"pass": False, "reason": f"it raised {error!r}"}

        return check

    return wrap


def _ruling(function: Function, given: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    context = _Context(vars=given["vars"], prompt=calling.prompt_of(given["messages"][:-1]))
    context.update({key: options[key] for key in ("config", "test") if key in options})
    output = _output(given, options)
    if options.get("response"):
        rest = given["data"] or {}
        context.update(providerResponse=rest | {"output": output}, metadata=rest.get("metadata"))
    for name in options.get("transforms", ()):
        try:
            result = calling.node("support.cjs", "transformed", name, output, context)
        except (OSError, RuntimeError) as error:
            raise CannotCheck(f"cannot run {name}: {error}") from error
        if "error" in result:
            return {"pass": False, "reason": f"{name}: {result['error']}"}
        output = result["output"]
    returned = calling.awaited(function(output, context))
    holds, score, reason = _understood(returned, options)
    if options.get("negated"):
        holds, reason = not holds, "it holds, and must not" if holds else reason
    if "wanted" in options:
        reason = f"expected {options['wanted']}"
    if score is None:
        return {"pass": holds, "reason": reason}
    ruling = {"pass": holds and score >= options.get("least", -math.inf), "reason": reason}
    is_metric = not options.get("negated") and 0 <= score <= 1
    return ruling | ({"score": score} if is_metric else {})


def _output(given: dict[str, Any], options: dict[str, Any]) -> Any:
    text = given["reply"]
    if options.get("tools") and given["toolCalls"]:
        functions = [
            {"name": call["name"], "arguments": calling.as_text(call["args"])}
            for call in given["toolCalls"]
        ]
        calls = [{"type": "function", "function": function} for function in functions]
        return {"role": "assistant", "content": text, "tool_calls": calls} if text else calls
    if not text.strip():
        raise CannotCheck("the reply is empty")
    with contextlib.suppress(ValueError):
        value, parses = json.loads(text), options.get("parses")
        is_compact = isinstance(value, (dict, list)) and calling.as_text(value) == text
        if parses == "always" or (parses == "compact" and is_compact):
            return value
    return text


def _understood(result: Any, options: dict[str, Any]) -> tuple[bool, float | None, str]:
    threshold = options.get("threshold")
    if isinstance(result, str):
        result = json.loads(result.lower() if result.lower() in ("true", "false") else result)
    if isinstance(result, bool):
        return result, None, f"it returned {result}"
    if isinstance(result, (int, float)) and math.isfinite(result):
        holds = result > 0 if threshold is None else result >= threshold
        return holds, result, f"it scored {result:g}"
    fields = result if isinstance(result, dict) else getattr(result, "__dict__", {})
    holds = fields.get("pass", fields.get("pass_"))
    if not isinstance(holds, bool):
        raise TypeError(f"it returned {result!r}, and no boolean, number or result")
    score = float(fields.get("score", holds))
    holds = holds and (threshold is None or score >= threshold)
    return holds, score if "score" in fields else None, fields.get("reason") or ""
