"""Providers that are a vendor's model."""

import os
import re
from typing import Any

from heyllm_core.model.values import JsonObject
from heyllm_core.text.jsontext import as_text
from heyllm_core.wire.contract import present
from heyllm_import.providers.provider import (
    FROM_ENV,
    OTHER_NAMES,
    VENDORS,
    Provider,
    Vendor,
    Written,
)
from heyllm_import.source import At, NotCarried
from heyllm_import.workspace import Topic

_MODES = ("chat", "messages", "responses", "completion", "embedding", "embeddings")
_OTHER_APIS = re.compile(
    r"(assistant|agents?|image|video|realtime|live|moderation|transcription|codex|claude-)[\w-]*:"
    r"|(agents|codex|claude-agent|claude-code)[\w-]*$"
)
_REASONS = re.compile(r"(^|/)(o[134]|gpt-[5-9])")  # These take no temperature and no small cap.
TAKES_TEMPERATURE = re.compile(r"claude-([23]|.*-4(-[0-6])?(-\d{8})?$)")
_CAPS = "max_tokens max_completion_tokens max_output_tokens maxOutputTokens num_predict".split()
_IN_THE_BODY = """top_p top_k seed stop stop_sequences frequency_penalty presence_penalty
reasoning_effort reasoning thinking tool_choice parallel_tool_calls service_tier user verbosity
metadata store prompt_cache_key safety_identifier safe_prompt random_seed provider
include_reasoning reasoning_format""".split()
FOR_GEMINI = "temperature topP topK stopSequences".split()
_OLLAMA_OPTIONS = """num_predict num_keep seed top_k top_p min_p typical_p repeat_last_n temperature
repeat_penalty presence_penalty frequency_penalty stop num_ctx num_batch num_gpu main_gpu use_mmap
num_thread draft_num_predict tfs_z penalize_newline mirostat mirostat_tau mirostat_eta""".split()
_FOR_SAMPLING = [*_CAPS, *FOR_GEMINI, *"maxTokens top_p top_k stop stop_sequences".split()]
_REASONING_APART = "reasoning that comes in a field of its own is no part of the reply"
# These steer promptfoo itself, or are read by it under other names only.
_WITHOUT_EFFECT = """showThinking apiKeyRequired basePath keep_alive maxTokens maxRetries timeout
timeoutMs cache stream streaming""".split()
# The other settings that promptfoo reads for OpenAI, Anthropic, Google and Azure.
_NOT_CARRIED = """access_programs apiVersion audio background beta cache_control dataSources
data_sources deployment_id effort format functionCallingConfig functionToolCallbacks function_call
functions include instructions isClaudeOpus isReasoningModel max_tool_calls mcp modalities modelName
o1 output_format previous_response_id responseSchema response_format response_mime_type
response_schema systemInstruction systemPrompt toolConfig tool_config tool_resources tools
truncation useAssistantRole""".split()
_SIGNS_IN = re.compile(r"(?i)^azure|auth|credential|organization|project|region|keyFile|url|base")
_NAMED_KEY = re.compile(FROM_ENV.pattern + r"|(?:\$\{|\{\{ *)(\w+) *\}+")


def vendor_of(provider_id: str) -> str | None:
    name = provider_id.partition(":")[0]
    return name if (name := OTHER_NAMES.get(name, name)) in VENDORS else None


def translate(written: Written, *, is_subject: bool) -> Provider:
    """A judge or an embedder is asked in heyllm's own way, so it takes only its address."""
    name = vendor_of(written.id)
    assert name
    vendor, rest = VENDORS[name], written.id.partition(":")[2]
    mode, _, model = rest.partition(":")
    mode, model = (mode, model) if mode in _MODES else ("", rest)
    model = written.filled(model, written.at, "model") or written.take_text("model")
    written.take("model")
    is_other_task = name == "huggingface" and mode != "chat"
    if (
        not model
        or is_other_task
        or _OTHER_APIS.match(rest)
        or (mode == "completion" and name == "openai")
    ):
        raise NotCarried(written.at, f"{written.id} is no chat model")
    kind = "openai-responses" if mode == "responses" else vendor.kind
    provider = Provider(written.at, settings={"kind": kind, "model": model})
    provider.settings |= _address(written, name, model)
    is_local = name == "ollama"
    provider.settings |= (
        optional_key(written, "OLLAMA_API_KEY") if is_local else _key(written, vendor, name)
    )
    if headers := written.take_mapping("headers"):
        provider.settings["headers"] = headers
    if is_subject and is_local:
        _add_ollamas(provider, written)
    elif is_subject:
        _add_behaviour(provider, written, vendor)
        _leave_out_the_unread(written, name)
        written.refuse_the_rest()
    return provider


def _add_ollamas(provider: Provider, written: Written) -> None:
    more = written.take_mapping("passthrough")
    options = taken(written, _OLLAMA_OPTIONS)
    options |= more.pop("options") if isinstance(more.get("options"), dict) else {}
    body = taken(written, ["think", "format", "truncate"]) | present(options=options) | more
    provider.settings |= present(extraBody=body)
    provider.tools = _tools(written.config.pop("tools", None))
    finish_with(provider, written)


def finish_with(provider: Provider, written: Written) -> None:
    """For a subject of which each setting for sampling that promptfoo reads has been taken."""
    for key in [key for key in written.config if key in _FOR_SAMPLING]:
        said = f"promptfoo too ignores the setting `{key}` of {written.id}"
        written.workspace.remarks.add(Topic.LEFT_OUT, said, written.config.pop(key))
    if re.search(r'(?i)"(think|reasoning)', as_text(provider.settings)):
        written.workspace.remarks.add(Topic.DIFFERENT, _REASONING_APART)
    provider.settings |= _price(written)
    written.take(*_WITHOUT_EFFECT)
    written.refuse_the_rest()


def _leave_out_the_unread(written: Written, name: str) -> None:
    for key in [key for key in written.config if key not in _NOT_CARRIED]:
        if name in ("openai", "anthropic", "google", "azure") and not _SIGNS_IN.search(key):
            said = f"promptfoo too ignores the setting `{key}` of {name}"
            written.workspace.remarks.add(Topic.LEFT_OUT, said, written.config.pop(key))


def _address(written: Written, name: str, model: str) -> JsonObject:
    vendor, host = VENDORS[name], written.take_text("apiHost")
    url = written.take_text("apiBaseUrl") or written.from_env(*vendor.url_variables)
    if host and not url:
        is_bare = name in ("azure", "google")
        url = (host if "://" in host else f"https://{host}") + ("" if is_bare else "/v1")
    for variable in vendor.url_variables if not url else ():
        if os.environ.get(variable):
            said = f"{variable} is set here, but heyllm does not read it; give a `baseUrl`"
            written.workspace.remarks.add(Topic.TO_DO, said, written.at)
    url = str(url or vendor.url).rstrip("/")
    if name == "azure":
        if not url:
            raise NotCarried(written.at, "give it an `apiHost`, and import again")
        version = written.take("apiVersion") or "2024-12-01-preview"
        return {"baseUrl": f"{url}/openai/deployments/{model}", "apiVersion": str(version)}
    return {"baseUrl": url} if url else {}


def optional_key(written: Written, *variables: str) -> JsonObject:
    """For a vendor that also serves without one."""
    given = [name for name in variables if name in written.env or os.environ.get(name)]
    if not given and written.config.keys().isdisjoint(("apiKey", "apiKeyEnvar")):
        return {}
    return _key(written, Vendor(next(iter(given), variables[0])), "")


def _price(written: Written) -> JsonObject:
    both = written.take("cost")
    rates = [written.take(name) or both for name in ("inputCost", "outputCost")]
    if all(isinstance(rate, int | float) for rate in rates):
        return {"price": {"input": rates[0] * 1e6, "output": rates[1] * 1e6}}
    return {}


def _key(written: Written, vendor: Vendor, name: str) -> JsonObject:
    remarks, at = written.workspace.remarks, written.config.pop("apiKey", None)
    variable = written.take_text("apiKeyEnvar") or vendor.key
    if name == "google" and (os.environ.get("GEMINI_API_KEY") or "GEMINI_API_KEY" in written.env):
        variable = "GEMINI_API_KEY"
    if at and (found := _NAMED_KEY.fullmatch(str(at.value))):
        variable, at = found[1] or found[4], None
    elif written.take("apiKeyRequired") is False and not at:
        return {}
    if not variable:
        return {}
    if written_at := at or written.env.get(variable):
        variable = written.workspace.variable_for(str(written_at.value), variable)
        said = f"set {variable} to the key that is written here, which was not copied"
        remarks.add(Topic.TO_DO, said, written_at)
    return {"apiKeyEnv": variable}


def _add_behaviour(provider: Provider, written: Written, vendor: Vendor) -> None:
    settings, model = provider.settings, provider.settings["model"]
    written.take(*_WITHOUT_EFFECT)
    has_defaults = not written.take("omitDefaults") and vendor.has_defaults
    has_defaults = has_defaults and not _REASONS.search(model)
    if cap := written.take(*_CAPS) or (1024 if has_defaults else None):
        settings |= {"maxTokens": cap} if cap != -1 else {}
    settings |= _price(written)
    if vendor.kind == "gemini":
        own = taken(written, FOR_GEMINI) | written.take_mapping("generationConfig")
        settings |= {"generationConfig": own} if own else {}
        body = taken(written, ["safetySettings"])
    else:
        body = _temperature(written, settings, has_defaults) | taken(written, _IN_THE_BODY)
    if settings["kind"] == "openai-compatible":
        body |= _format(written, provider)
        provider.tools = _tools(written.config.pop("tools", None))
    body |= written.take_mapping("passthrough") | written.take_mapping("extra_body")
    settings |= {"extraBody": body} if body else {}
    if body.keys() & {"thinking", "reasoning", "include_reasoning"}:
        written.workspace.remarks.add(Topic.DIFFERENT, _REASONING_APART)


def taken(written: Written, names: list[str]) -> JsonObject:
    return {name: written.take(name) for name in names if name in written.config}


def _temperature(written: Written, settings: JsonObject, has_defaults: bool) -> JsonObject:
    is_anthropic, given = settings["kind"] == "anthropic", written.take("temperature")
    if _REASONS.search(settings["model"]):
        return {}
    if is_anthropic and not TAKES_TEMPERATURE.search(settings["model"]):
        return {}
    if given is None and not has_defaults:
        return {}
    if is_anthropic:
        settings["apiVersion"] = "2023-06-01"  # The later version takes no temperature.
    return {"temperature": given or 0}


def _format(written: Written, provider: Provider) -> JsonObject:
    body: JsonObject = {}
    if (think := written.take("think")) is False:
        body["reasoning_effort"] = "none"
    elif isinstance(think, str):
        body["reasoning_effort"] = think
    if form := written.take("format"):
        schema = {"type": "json_schema", "json_schema": {"name": "reply", "schema": form}}
        body["response_format"] = {"type": "json_object"} if form == "json" else schema
    if (at := written.config.pop("response_format", None)) and at.value is not None:
        body["response_format"] = form = _with_files(at)
        if not isinstance(form, dict):
            raise NotCarried(at, "`response_format` must be a mapping, or a file that holds one")
        provider.parses = "always" if "json_schema" in form else ""
    return body


def _with_files(at: At) -> Any:
    if at.is_file:
        return at.document(at.files()[0]).plain()
    is_mapping = isinstance(at.value, dict)
    return (
        {key: _with_files(each) for key, each in at.items().items()} if is_mapping else at.plain()
    )


def _tools(listed: At | None) -> list[JsonObject]:
    tools = []
    for each in listed.loaded() if listed else ():
        function = each.get("function").plain()
        if not isinstance(function, dict):
            raise NotCarried(each, "this tool is no function that is written out")
        tools.append(
            {key: function[key] for key in ("name", "description", "parameters") if key in function}
        )
    return tools
