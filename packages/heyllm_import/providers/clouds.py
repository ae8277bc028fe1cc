"""Providers on Bedrock and Vertex. promptfoo reads other settings for each family of models."""

import os
import re
from typing import Any

from heyllm_core.model.values import JsonObject
from heyllm_core.wire.contract import present
from heyllm_import.providers import models
from heyllm_import.providers.provider import FROM_ENV, Provider, Written
from heyllm_import.source import NotCarried
from heyllm_import.workspace import Topic

_ID = re.compile(r"(bedrock|vertex):(?:(converse|completion|chat|embeddings?):)?(.*)")
# A model's id has a dot before any colon. These few are served by another API of Bedrock's.
_NOT_ON_CONVERSE = re.compile(
    r"(?!arn:)[^.]*(:|$)|openai\.gpt-(?!oss)|xai\.|anthropic\.claude-mythos|.*(sonic|reel|luma\.)"
)
_CHATS_ON_VERTEX = re.compile(r"(gemini|claude)(?!.*-(tts|omni|robotics|image|embedding))[^:]*")
_FAMILY = re.compile(r"anthropic\.claude(?!-v|-instant)|amazon\.nova(?!-2)|meta\.llama|mistral\.")
_HAS_FIXED_SAMPLING = re.compile(r"gemini-(3\.5-flash-lite|3\.[6-8]-flash|4-|flash-(lite-)?latest)")
_THINKS_UNASKED = re.compile(r"claude-[a-z]+-[5-9]")
_STEERING_VARIABLES = {
    "bedrock": r"(AWS_BEDROCK|MISTRAL)_(MAX_TOKENS|MAX_GEN_LEN|TEMPERATURE|TOP_[PK]|STOP)",
    "vertex": r"VERTEX_PUBLISHER",
}
_SIGN_IN = {
    "accessKeyId": "AWS_ACCESS_KEY_ID",
    "secretAccessKey": "AWS_SECRET_ACCESS_KEY",
    "sessionToken": "AWS_SESSION_TOKEN",
    "profile": "AWS_PROFILE",
    **dict.fromkeys(("credentials", "keyFilename"), "GOOGLE_APPLICATION_CREDENTIALS"),
}


def is_on_a_cloud(provider_id: str) -> bool:
    return bool(_ID.fullmatch(provider_id))


def translate(written: Written, *, is_subject: bool) -> Provider:
    """A judge or an embedder is asked in heyllm's own way, so it takes only its address."""
    found = _ID.fullmatch(written.id)
    assert found
    kind, mode, model = found[1], found[2] or "", written.filled(found[3], written.at, "model")
    _require_a_counterpart(written, kind, mode, model, is_subject=is_subject)
    provider = Provider(written.at, settings={"kind": kind, "model": model})
    provider.settings |= _on_bedrock(written) if kind == "bedrock" else _on_vertex(written, model)
    if not is_subject:
        return provider
    for name in sorted({*written.env, *os.environ}):
        if re.fullmatch(_STEERING_VARIABLES[kind], name):
            said = f"{name} may steer {written.id}; move it to its `config`, and import again"
            raise NotCarried(written.env.get(name, written.at), said)
    if kind == "bedrock":
        provider.settings |= _for_bedrock(written, model, is_converse=mode == "converse")
    else:
        is_claude = model.startswith("claude")
        provider.settings |= (_for_claude_on_vertex if is_claude else _for_gemini)(written, model)
    models.finish_with(provider, written)
    return provider


def _require_a_counterpart(
    written: Written, kind: str, mode: str, model: str, *, is_subject: bool
) -> None:
    if mode.startswith("embedding"):
        fits = not is_subject and (kind == "vertex" or "titan-embed" in model or "cohere" in model)
    elif kind == "vertex":
        fits = bool(_CHATS_ON_VERTEX.fullmatch(model))
    else:
        fits = (mode == "converse" and "{{" in model) or not _NOT_ON_CONVERSE.match(model)
    if not fits:
        raise NotCarried(written.at, f"{written.id} is a model or an API that has no counterpart")


# Where it is, and how to sign in.


def _on_bedrock(written: Written) -> JsonObject:
    variables = ("AWS_BEDROCK_REGION", "AWS_REGION", "AWS_DEFAULT_REGION")
    settings = present(
        region=_region(written, variables, "us-east-1"), baseUrl=written.take_text("endpoint")
    )
    if "accessKeyId" not in written.config:
        settings |= models.optional_key(written, "AWS_BEARER_TOKEN_BEDROCK")
    if "apiKeyEnv" not in settings:
        _say_how_to_sign_in(written, "bedrock")
    return settings


def _on_vertex(written: Written, model: str) -> JsonObject:
    may_have_a_key = written.take("expressMode") is not False and model.startswith("gemini")
    may_have_a_key &= written.config.keys().isdisjoint(_SIGN_IN)
    key = models.optional_key(written, "VERTEX_API_KEY", "GOOGLE_API_KEY") if may_have_a_key else {}
    usual = "us-central1" if key else "global"
    host = written.take_text("apiHost") or written.from_env("VERTEX_API_HOST")
    version = written.take_text("apiVersion") or written.from_env("VERTEX_API_VERSION")
    settings = present(
        region=_region(written, ("VERTEX_REGION", "GOOGLE_CLOUD_LOCATION"), usual),
        baseUrl=host and f"https://{host}",
        apiVersion=None if model.startswith("claude") else version,
        headers=written.take_mapping("headers"),
    )
    if (publisher := written.take_text("publisher")) not in ("", "google", "anthropic"):
        raise NotCarried(written.at, f"the publisher {publisher} has no counterpart")
    variables = ("VERTEX_PROJECT_ID", "GOOGLE_PROJECT_ID", "GOOGLE_CLOUD_PROJECT")
    project = written.take("projectId") or written.from_env(*variables)
    if key:  # The key stands for its project.
        return settings | key
    if not project:
        name = next(filter(os.environ.get, variables), variables[-1])
        project = written.filled(f"{{{{env.{name}}}}}", written.at, "projectId")
        said = f"no project is named, so it is read from {name}; set that"
        written.workspace.remarks.add(Topic.TO_DO, said, written.at)
    _say_how_to_sign_in(written, "vertex")
    return settings | {"project": str(project)}


def _region(written: Written, variables: tuple[str, ...], usual: str) -> str:
    if region := written.take_text("region") or written.from_env(*variables):
        return str(region)
    region = next(filter(None, map(os.environ.get, variables)), usual)
    said = f"no region is named, so it is {region}; change that in heyllm.yaml"
    written.workspace.remarks.add(Topic.TO_DO, said, written.at)
    return region


def _say_how_to_sign_in(written: Written, extra: str) -> None:
    """The vendor's library finds its credentials under its own names, and takes no setting."""
    remarks = written.workspace.remarks
    remarks.add(Topic.TO_DO, f"to sign in, install heyllm as in pip install '.[{extra}]'")
    written.config.pop("apiKey", None)  # promptfoo too prefers the other credentials.
    for key, variable in _SIGN_IN.items():
        if variable.startswith("AWS") != (extra == "bedrock"):
            continue
        at = written.config.pop(key, None) or written.env.get(variable)
        named = at and FROM_ENV.fullmatch(str(at.value))
        if at and not (named and named[1] == variable):
            what = "a file that holds what" if key == "credentials" else "what"
            remarks.add(
                Topic.TO_DO, f"set {variable} to {what} is given here; it was not copied", at
            )


# How it is asked.


def _for_bedrock(written: Written, model: str, *, is_converse: bool) -> JsonObject:
    sampling, own = _by_converse(written, model) if is_converse else _by_invoke(written, model)
    body = models.taken(written, ["performanceConfig", "serviceTier"]) if is_converse else {}
    if guardrail := written.take("guardrailIdentifier"):
        body["guardrailConfig"] = present(
            guardrailIdentifier=str(guardrail),
            guardrailVersion=str(written.take("guardrailVersion") or "DRAFT"),
            trace=written.take_text("trace").lower(),
        )
    cap, sampling = sampling.pop("maxTokens", None), present(**sampling)
    body |= present(inferenceConfig=sampling, additionalModelRequestFields=present(**own))
    return present(maxTokens=cap, extraBody=body)


def _by_converse(written: Written, model: str) -> tuple[JsonObject, JsonObject]:
    """Converse's own settings for sampling, and those that only the model knows."""
    own = written.take_mapping("additionalModelRequestFields")
    own |= models.taken(written, ["thinking", "reasoningConfig"])
    sampling = {"temperature": written.take("temperature"), "topP": written.take("topP", "top_p")}
    cap, reasoning = written.take("maxTokens", "max_tokens"), _mapping(own.get("reasoningConfig"))
    if reasoning.get("type") == "enabled":
        sampling, cap = {}, None if reasoning.get("maxReasoningEffort") == "high" else cap
    elif "anthropic.claude" in model:
        kept = _as_claude_takes(model, own, sampling["temperature"], sampling["topP"])
        sampling = {"temperature": kept.get("temperature"), "topP": kept.get("top_p")}
    return sampling | {
        "maxTokens": cap,
        "stopSequences": written.take("stopSequences", "stop"),
    }, own


def _by_invoke(written: Written, model: str) -> tuple[JsonObject, JsonObject]:
    """promptfoo sends each family a request of its own, with defaults of its own."""
    if not (family := _FAMILY.search(model)):
        fix = f"name it bedrock:converse:{model}, and import again"
        raise NotCarried(written.at, f"this model's own request has no counterpart; {fix}")
    said = "Bedrock is asked through Converse, where promptfoo used InvokeModel"
    written.workspace.remarks.add(Topic.DIFFERENT, said)
    written.take("inferenceModelType", "anthropic_version")
    if "claude" in family[0]:
        own = _claudes_own(written) | models.taken(written, ["anthropic_beta"])
        usual = 2048 if _THINKS_UNASKED.search(model) else 1024
        cap = _above_the_budget(written.take("max_tokens") or usual, own)
        return _as_claude_takes(model, own, written.take("temperature") or 0) | {
            "maxTokens": cap
        }, own
    if "nova" in family[0]:
        names = {"max_new_tokens": "maxTokens", "top_p": "topP", "top_k": "topK"}
        given = {names.get(k, k): v for k, v in written.take_mapping("interfaceConfig").items()}
        top_k = present(topK=given.pop("topK", None))
        return {"temperature": 0} | given, {"inferenceConfig": top_k}
    is_llama = "llama" in family[0]
    sampling = {
        "maxTokens": written.take("max_gen_len" if is_llama else "max_tokens") or 1024,
        "temperature": written.take("temperature") or 0,
        "topP": 1 if (top_p := written.take("top_p")) is None else top_p,
    }
    return sampling, {} if is_llama else models.taken(written, ["top_k"])


def _for_claude_on_vertex(written: Written, model: str) -> JsonObject:
    own = _claudes_own(written)
    usual = 2048 if _thinks(own) or _THINKS_UNASKED.search(model) else 512
    given = [
        written.take(*names) for names in (["temperature"], ["top_p", "topP"], ["top_k", "topK"])
    ]
    return present(
        apiVersion=written.take("anthropicVersion", "anthropic_version"),
        maxTokens=_above_the_budget(written.take("max_tokens", "maxOutputTokens") or usual, own),
        extraBody=_as_claude_takes(model, own, *given) | own,
    )


def _claudes_own(written: Written) -> JsonObject:
    effort = present(effort=written.take("effort"))
    return present(thinking=written.take_mapping("thinking"), output_config=effort)


def _as_claude_takes(
    model: str, own: JsonObject, temperature: Any, top_p: Any = None, top_k: Any = None
) -> JsonObject:
    """promptfoo leaves out what Claude would refuse."""
    if not models.TAKES_TEMPERATURE.search(re.sub(r"(-v\d+)?([:@]\w+)*$", "", model)):
        return {}
    if _thinks(own):
        return {"top_p": min(1, max(0.95, top_p))} if isinstance(top_p, int | float) else {}
    return present(temperature=temperature if top_p is None else None, top_p=top_p, top_k=top_k)


def _thinks(own: JsonObject) -> bool:
    return _mapping(own.get("thinking")).get("type") in ("enabled", "adaptive")


def _above_the_budget(cap: Any, own: JsonObject) -> Any:
    budget = _mapping(own.get("thinking")).get("budget_tokens")
    is_too_low = isinstance(budget, int) and isinstance(cap, int) and cap <= budget
    return budget + 1024 if is_too_low and budget else cap


def _mapping(value: Any) -> JsonObject:
    return value if isinstance(value, dict) else {}


def _for_gemini(written: Written, model: str) -> JsonObject:
    own = models.taken(written, [*models.FOR_GEMINI, "maxOutputTokens"])
    own |= written.take_mapping("generationConfig")
    if _HAS_FIXED_SAMPLING.match(model):  # promptfoo leaves these out too.
        own = {
            k: v for k, v in own.items() if not re.match("temperature|top|candidate|.*enalty", k)
        }
    body = models.taken(written, ["safetySettings"]) | written.take_mapping("passthrough")
    return present(generationConfig=own, extraBody=body)
