"""When a judge's earlier votes or scores say something about today's."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from heyllm_core import kinds
from heyllm_core.checks.grading import Scale, context_source
from heyllm_core.identity.changes import provider_identity, without_ignored
from heyllm_core.identity.machine import parts_behind
from heyllm_core.identity.setup import steady_spec
from heyllm_core.model.records import Result
from heyllm_core.model.values import JsonObject
from heyllm_core.runtime.environment import CaseEnvironment
from heyllm_core.text import jsontext, secrets


def judge_identity(judge: Mapping[str, Any], environment: CaseEnvironment) -> JsonObject:
    """With its files and variables, if it is the user's own code."""
    identity = provider_identity(judge)
    if files := parts_behind(judge, environment):
        identity |= {"files": files, "variables": environment.variables}
    return identity


def votes_key(prompts: Sequence[str], judge: JsonObject, spec: Mapping[str, Any]) -> str:
    """For cached votes: exactly what is sent, and the `judge_identity` of where to."""
    asked = [prompts, judge, spec.get("judgeParams"), spec.get("votes", 1)]
    return jsontext.digest(asked)


def judge_name(judge: Mapping[str, Any]) -> str:
    """What names a judge in verdicts and labels. Its address does not: CI may have none."""
    if judge["kind"] == "command":
        name = shlex.join(map(jsontext.as_text, [judge["command"], *judge.get("args", ())]))
    else:
        name = str(judge.get("function") if judge["kind"] == "python" else judge["model"])
    return str(secrets.mask(name))


def frozen_key(prompt_version: object, model: str, scale: Scale, texts: Sequence[Any]) -> str:
    """For a committed verdict. `texts` are the response, its background and the question."""
    return jsontext.digest([prompt_version, model, [scale.low, scale.high], secrets.mask(texts)])


def ledger_case(result: Result, environment: CaseEnvironment, prompt_version: object) -> object:
    """All that, if it changed, would make earlier scores say nothing about this one."""
    case, resolved = environment.case, result["resolved"]
    inputs, _ = kinds.of(case).split(steady_spec(result))
    given = without_ignored([inputs, resolved.get("context"), resolved.get("reference")], resolved)
    providers = [provider_identity(environment.provider(role)) for role in case["providers"]]
    return [given, providers, resolved.get("judgeParams"), prompt_version]


def ledger_item(case: object, asked: object, scale: Scale) -> str:
    """One question of a case. `case` comes from `ledger_case`."""
    return jsontext.digest([case, asked, vars(scale)])[:16]


def ledger_output(response: str, background: Mapping[str, str], spec: Mapping[str, Any]) -> str:
    """All that the judge read and that can differ from run to run."""
    read = [response, without_ignored(background.get("CONVERSATION"), spec)]
    if context_source(spec):
        read.append(without_ignored(background.get("CONTEXT"), spec))
    return jsontext.digest(read)[:16]
