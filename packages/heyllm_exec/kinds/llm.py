"""Asks a model and applies deterministic checks to what it does."""

from contextlib import nullcontext
from typing import Any

from heyllm_core.errors import Failed, Unverified
from heyllm_core.providers.budget import OutOfBudget
from heyllm_core.providers.model import Model
from heyllm_core.stream.records import Record, Status
from heyllm_core.suite.llm_inputs import missing_phrases, unoffered_tools
from heyllm_core.suite.templates import dotted
from heyllm_exec import repetition
from heyllm_exec.context import Context
from heyllm_exec.llm import checks, dialogue
from heyllm_exec.llm.folding import check_folded
from heyllm_exec.outcome import Outcome
from heyllm_exec.reducers.fold import Fold


def run(spec: dict[str, Any], context: Context) -> Outcome:
    _check_inputs(spec, context)
    model = Model(context.providers["provider"], context.environment, context.workplace)
    repeat = spec.get("repeat", 1)
    attempts = []
    out_of_budget = None
    for _ in range(repeat):
        try:
            attempts.append(_attempt(spec, model, context))
        except Unverified as error:
            attempts.append(Outcome.of_error(error))
            if isinstance(error, OutOfBudget):
                out_of_budget = attempts[-1]
                break
    outcome = repetition.fold(attempts, repeat, spec.get("passRate", 1))
    if out_of_budget and outcome.status != Status.UNVERIFIED:
        return Outcome(
            Status.UNVERIFIED, out_of_budget.failures + outcome.failures, outcome.attempts
        )
    unchecked = [attempt for attempt in attempts if attempt.status == Status.UNVERIFIED]
    if unchecked and outcome.status == Status.PASS:
        cause = unchecked[0].failures[0].message
        context.notice(f"passed, but {len(unchecked)} of {repeat} attempts went unchecked: {cause}")
    return outcome


def _attempt(spec: dict[str, Any], model: Model, context: Context) -> Outcome:
    # The reducer starts first, so that one which cannot start costs no call.
    with Fold(spec["dispatch"], context) if "dispatch" in spec else nullcontext() as fold:
        turns = list(dialogue.drive(spec, model, context.meter))
        findings = checks.check_attempt(spec, turns)
        observed: Record = checks.summarize(turns) | ({"turns": turns} if len(turns) > 1 else {})
        if fold:
            findings.failures += check_folded(spec, turns, fold)
            observed |= fold.observed()
    if findings.doubts and not findings.failures:
        return Outcome(Status.UNVERIFIED, findings.doubts, [observed])
    for message in findings.notices if not findings.failures else ():
        context.notice(message)
    return Outcome.of(findings.failures, **observed)


def _check_inputs(spec: dict[str, Any], context: Context) -> None:
    """What lint could not see, because it came from a ref or a placeholder."""
    contract, system = context.case["layer"].get("inputs"), spec.get("system", "")
    if contract and not system.strip():
        raise Failed("is empty, but the layer's inputs contract requires one", "system")
    if contract and (breach := missing_phrases(contract, system)):
        raise Failed(breach, "system")
    tools = spec.get("tools", [])
    if not isinstance(tools, list) or not all(
        isinstance(tool, dict) and isinstance(tool.get("name"), str) for tool in tools
    ):
        raise Failed("must yield a list of {name, description, parameters}", "tools")
    for path, value in (
        ("toolResponses", spec.get("toolResponses", {})),
        ("params.responseSchema", spec.get("params", {}).get("responseSchema", {})),
    ):
        if not isinstance(value, dict):
            raise Failed("must yield a JSON object", path)
    if isinstance(context.case["spec"].get("tools"), str):
        if not tools:
            raise Failed("yields an empty list, so the model is offered no tool", "tools")
        for (path_steps, message), is_typo in unoffered_tools(spec):
            if is_typo:
                raise Unverified(message, dotted(path_steps))
            context.notice(message)
