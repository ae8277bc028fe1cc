"""Checks the inputs that lint could not see, because they came from a ref or a placeholder."""

from heyllm_core.errors import Failed, Unverified
from heyllm_core.identity.code import tool_names_of
from heyllm_core.kinds.model_rules import are_plain_messages, missing_phrases, misspelt_tools
from heyllm_core.model.cases import subject_of
from heyllm_core.model.values import Spec
from heyllm_core.suite.templates import dotted
from heyllm_exec.context import Context
from heyllm_exec.llm.requests import system_of


def check_inputs(spec: Spec, context: Context) -> None:
    request = context.kind.model_request(spec)
    written = context.kind.model_request(context.case["spec"])
    if isinstance(written.get("messages"), str) and not are_plain_messages(request["messages"]):
        raise Failed("must yield a list of {role, content}, all of it text", "messages")
    contract, system = context.case["layer"].get("inputs"), request.get("system", "")
    if contract and not (system_of(request) if "sentBy" in contract else system).strip():
        raise Failed("is empty, but the layer's inputs contract requires one", "system")
    if contract and (breach := missing_phrases(context.environment.restore(contract), system)):
        raise Failed(breach, "system")
    if contract and "sentBy" in contract:
        context.session.sent_prompts.require(contract["sentBy"], system_of(request), spec)
    provider = subject_of(context.case) or {}
    tools = request.get("tools", [])
    if not isinstance(tools, list) or not all(
        isinstance(tool, dict) and isinstance(tool.get("name"), str) for tool in tools
    ):
        raise Failed("must yield a list of {name, description, parameters}", "tools")
    for path, value in (
        ("toolResponses", request.get("toolResponses", {})),
        ("params.responseSchema", request.get("params", {}).get("responseSchema", {})),
    ):
        if not isinstance(value, dict):
            raise Failed("must yield a JSON object", path)
    if isinstance(written.get("tools"), str):
        if not tools:
            raise Failed("yields an empty list, so the model is offered no tool", "tools")
        own_names = tool_names_of(provider, context.root)
        for steps, message in misspelt_tools(context.kind, spec, own_names):
            raise Unverified(message, dotted(steps))
