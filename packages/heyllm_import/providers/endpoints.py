"""HTTP providers. One that `kind: http` can describe becomes that, and any other a function."""

import json
import re
from functools import partial
from typing import Any

from heyllm_core.model.values import JsonObject
from heyllm_core.suite.templates import PLACEHOLDER, as_written, strings
from heyllm_core.text import jsontext
from heyllm_core.text.trees import map_strings
from heyllm_import import javascript, nunjucks, scripts
from heyllm_import.providers import own_code
from heyllm_import.providers.provider import Provider, Written
from heyllm_import.source import At, NotCarried
from heyllm_import.workspace import Topic, Workspace

_PROMPT = "prompt"
_TAKES_ANY_SUCCESS = re.compile(r"None|(status)?(=>)?(true|(status>=200&&)?status<[345]00)")


def is_endpoint(provider_id: str) -> bool:
    return bool(re.match(r"https?(:|$)|\{\{\s*env\.", provider_id))


def translate(written: Written) -> Provider:
    at = written.at
    url = written.take_text("url") or (
        written.filled(written.id, at, "url") if ":" in written.id or "{" in written.id else ""
    )
    if not url:
        raise NotCarried(at, "this HTTP provider has no `url`")
    sent = {"url": url, "method": str(written.take("method") or "GET").upper()}
    sent["headers"] = written.take_mapping("headers")
    query = written.take_mapping("queryParams")
    if body := written.config.pop("body", None):
        sent["body"] = written.filled(_parsed(body), body, "body")
    transform = written.config.pop("transformResponse", None) or written.config.pop(
        "responseParser", None
    )
    validator = written.config.pop("validateStatus", None)
    if validator and _TAKES_ANY_SUCCESS.fullmatch(re.sub(r"[\s()]", "", str(validator.value))):
        validator = None
    written.take("maxRetries", "basePath", "stateful", "timeout", "timeoutMs")
    written.refuse_the_rest()
    written.workspace.remarks.add(Topic.STRICTER, "an HTTP status of 400 or more is never a pass")
    if query:
        joint = "&" if "?" in url else "?"
        sent["url"] += joint + "&".join(
            f"{key}={jsontext.as_text(value)}" for key, value in query.items()
        )
    path = (
        javascript.path_in(transform.text("transformResponse"), "json", "text") if transform else ""
    )
    is_plain = all(
        not re.search(r"\{[{%#]", PLACEHOLDER.sub("", text)) for _, text in strings(sent)
    )
    has_text_json = isinstance(sent.get("body"), str) and "json" in str(sent["headers"]).lower()
    if path is not None and is_plain and not has_text_json and not validator:
        provider = _described(written, sent, path)
        is_text = bool(transform and transform.value.strip() == "text")
        provider.parses = "compact" if path else "" if is_text else "always"
        provider.as_function = partial(_as_function, written, sent, transform, None)
        return provider
    return _as_function(written, sent, transform, validator)


def _parsed(body: At) -> Any:
    if body.is_file:
        body = body.document(body.files()[0])
    if isinstance(body.value, str):
        return jsontext.loads_or(body.value, body.plain())
    return body.plain()


def _described(written: Written, sent: JsonObject, path: str) -> Provider:
    found = [name for _, text in strings(sent) for name in PLACEHOLDER.findall(text)]
    names = [name for name in dict.fromkeys(found) if name not in written.variables]
    if not names:
        raise NotCarried(written.at, "its request holds neither the prompt nor a var")
    # An endpoint needs a message, so without the prompt the first var is that.
    message = _PROMPT if _PROMPT in names else names[0]
    places = {name: f"request.data.{name}" for name in names} | {message: "request.message"}

    def respelt(value: str) -> str:
        return PLACEHOLDER.sub(lambda name: f"{{{{{places.get(name[1], name[1])}}}}}", value)

    def adapt(values: JsonObject, text: str | None) -> JsonObject:
        def value_of(name: str) -> Any:
            return as_written(nunjucks.fill(f"{{{{{name}}}}}", values, written.at))

        keys: JsonObject = {}
        if message != _PROMPT:
            keys["prompt"] = value_of(message)
        elif text is None or text.lstrip().startswith(("[", "{")):
            raise NotCarried(written.at, "it is sent a prompt that is JSON; give it a `body` anew")
        if data := {name: value_of(name) for name in names if name != message}:
            keys["params"] = {"data": data}
        return keys

    settings = {"kind": "http", **{k: map_strings(v, respelt) for k, v in sent.items() if v}}
    return Provider(
        written.at, settings=settings | ({"replyPath": path} if path else {}), adapt=adapt
    )


def _code_of(at: At, parameters: str, workspace: Workspace) -> str:
    """Such a setting is an expression, a whole function, or a file."""
    source = at.text("this code").strip()
    is_function = re.match(r"(async\s+)?((\(.*?\)|\w+)\s*=>|function\s*\()", source)
    if not source.startswith("file://"):
        source = f"return ({source.rstrip(';')}\n){f'({parameters})' if is_function else ''};"
    return javascript.function_of(source, at, workspace, parameters)


def _as_function(
    written: Written, sent: JsonObject, transform: At | None, validator: At | None
) -> Provider:
    workspace, at = written.workspace, written.at
    code = _code_of(transform, "json, text, context", workspace) if transform else "undefined"
    # The secrets in these stay placeholders, which are filled in as the request is sent.
    kept = {name: f"{{{{{name}}}}}" for name in written.variables}
    given = [code, json.dumps(sorted(kept))]
    given += [_code_of(validator, "status", workspace)] if validator else []
    made = f" = support.endpoint({', '.join(given)});"
    function = workspace.scripts.add(scripts.JAVASCRIPT_PROVIDERS, "endpoint", made, at)

    def adapt(values: JsonObject, text: str | None) -> JsonObject:
        if text is None:
            raise NotCarried(at, "it is sent a prompt that is made by code")
        request = nunjucks.fill_each(sent, values | {_PROMPT: text} | kept, at)
        if isinstance(request.get("body"), str) and "json" in str(sent["headers"]).lower():
            request["body"] = jsontext.loads_or(request["body"], request["body"])
        keys: JsonObject = {"params": {"data": as_written(request)}}
        return keys if text.strip() else keys | {"prompt": own_code.message_from(values)}

    provider = own_code.through_node(written, function)
    provider.adapt = adapt
    return provider
