"""The fields that say what is sent to the user's server."""

import re
from collections.abc import Iterator
from typing import Any

from heyllm_core.checks.check import OF_A_TAPPED_APP, SETTLED_LATER, Aspect
from heyllm_core.kinds.kind import Kind
from heyllm_core.kinds.shapes import SCALARS, TIMEOUT, Fields, defined, expect, value
from heyllm_core.matchers.validate import Problem, spec_problems
from heyllm_core.model.values import JsonObject, Spec
from heyllm_core.suite.endpoints import has_own_server
from heyllm_core.suite.templates import Role
from heyllm_core.text.key_shapes import KEY_IN_YAML, KEY_SHAPE

_METHOD = {
    "type": "string",
    "pattern": r"^([A-Za-z]+|\{\{.*\}\})$",
    "errorMessage": "must be an HTTP method, such as POST",
}
_SAVE = {
    "type": "object",
    "minProperties": 1,
    "propertyNames": {
        "pattern": "^[A-Za-z_\u00aa-\uffff][\\w.\u00aa-\uffff-]*$",
        "errorMessage": "names are letters, digits and _, so that {{NAME}} can use them",
    },
    "additionalProperties": {
        "type": "string",
        "pattern": r"^(json([.\[].+)?|headers\..+|status|text)$",
        "errorMessage": "must be json.some.path, headers.NAME, status or text",
    },
    "description": "Values for later cases of the layer.",
}

ENDPOINT: Fields = {
    "url": value(defined("text"), fill=Role.URL),
    "method": value(_METHOD, fill=Role.EXACT),
    "headers": SCALARS,
    "timeoutMs": TIMEOUT,
    "redirect": value({"enum": ["follow", "manual", "error"]}),
    "stream": value(defined("stream")),
}
OF_A_SERVER = (
    Aspect.HTTP,
    Aspect.TEXT,
    Aspect.JSON,
    Aspect.STREAM,
    *OF_A_TAPPED_APP,
    *SETTLED_LATER,
)
OF_AN_ANSWER: Fields = {
    "expect": expect(*OF_A_SERVER),
    "save": value(_SAVE),
}


def request_problems(request: Spec, layer: JsonObject) -> Iterator[Problem]:
    url = request["url"]
    if not re.match(r"(?i)https?://.|\{\{", url) and (
        not has_own_server(layer) or ":/" in url[:12]
    ):
        fix = "for a relative URL, give the layer `app` or `serve`"
        yield ("request", "url"), f"must start with http://, https:// or a {{{{VARIABLE}}}}; {fix}"
    for path, message in stream_problems(request.get("stream")):
        yield ("request", *path), message
    for name, header in request.get("headers", {}).items():
        if KEY_SHAPE.search(str(header)):
            yield ("request", "headers", name), f"{KEY_IN_YAML}, and write {{{{NAME}}}} here"


def stream_problems(stream: Any) -> Iterator[Problem]:
    for key in ("when", "error", "done") if isinstance(stream, dict) else ():
        spec = stream.get(key, "")
        if isinstance(spec, dict) and "$event" in spec:
            yield from spec_problems(spec["$event"], ("stream", key, "$event"))
            spec = {name: item for name, item in spec.items() if name != "$event"} or ""
        if spec != "":
            yield from spec_problems(spec, ("stream", key))


def untimed_checks(kind: Kind, spec: Spec) -> Iterator[Problem]:
    if "stream" not in spec["request"]:
        for path in kind.places_of_checks(spec, Aspect.STREAM):
            yield path, "needs a stream; say how to read it, with `stream` under `request`"
