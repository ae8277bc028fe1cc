"""Rules for endpoints, for the clouds and for `stream`. Nothing that a case sends may get lost."""

import re
from collections.abc import Iterator

from heyllm_core.checks.check import Aspect
from heyllm_core.errors import suggest
from heyllm_core.kinds.server_fields import stream_problems
from heyllm_core.matchers.validate import Problem
from heyllm_core.model.cases import side_of
from heyllm_core.model.values import JsonObject
from heyllm_core.suite import endpoints
from heyllm_core.suite.templates import PLACEHOLDER, strings
from heyllm_core.wire import BY_PROVIDER_KIND
from heyllm_lint.model import SuiteCase
from heyllm_lint.problems import Problems

_OF_AN_ENDPOINT = ("url", "method", "body", "replyPath", "contextPath", "toolCallsPath")
_OF_A_CLOUD = {"region": ("bedrock", "vertex"), "project": ("vertex",)}
_WHOLE_TALK = {"messages", "uiMessages"}


def provider_problems(settings: JsonObject) -> Iterator[Problem]:
    """`settings` is complete, but may have broken the schema."""
    kind, stream = settings.get("kind"), settings.get("stream", False)
    yield from _cloud_problems(settings)
    if not endpoints.is_endpoint(settings):
        for key in settings.keys() & _OF_AN_ENDPOINT:
            fix = "; did you mean `baseUrl`?" if key == "url" else ""
            yield (key,), f"applies only to the kind http{fix}"
        if stream and str(kind) not in BY_PROVIDER_KIND:
            yield ("stream",), f"the kind {kind} cannot stream; remove it"
        elif not isinstance(stream, bool):
            yield ("stream",), "must be true or false here, since the kind says how to read it"
        return
    for key in settings.keys() & {"baseUrl", "extraBody"}:
        yield (key,), "does not apply to the kind http, which has `url` and `body`"
    if stream is True:
        yield ("stream",), "must say how to read it: a name such as vercel, or {text: PATH}"
    yield from stream_problems(stream)
    if stream and "replyPath" in settings:
        yield ("replyPath",), "is for a whole JSON reply, but `stream` is set; keep one"
    if re.match(r"\{\{ *request\.|(?!https?:)\w+://", str(settings.get("url", "")), re.I):
        yield ("url",), "must start with http://, https:// or a {{VARIABLE}}, or be relative"
    known = [f"request.{name}" for name in endpoints.NAMES]
    for path, text in strings(settings):
        for name in PLACEHOLDER.findall(text):
            is_data = name.startswith(f"request.{endpoints.DATA}")
            if name.startswith("request.") and name not in known and not is_data:
                yield path, f"{{{{{name}}}}} is not known; {suggest(name, known)}"
    if endpoints.names_sent(settings).isdisjoint({"message", *_WHOLE_TALK}):
        yield ("body",), "never sends what the user says; put {{request.message}} in it"


def _cloud_problems(settings: JsonObject) -> Iterator[Problem]:
    kind, has_key = settings.get("kind"), "apiKeyEnv" in settings
    for key, kinds in _OF_A_CLOUD.items():
        if key in settings and kind not in kinds:
            yield (key,), f"applies only to the kind {' or '.join(kinds)}"
    region = PLACEHOLDER.sub("x", str(settings.get("region", "x")))
    if region and not re.fullmatch(r"[a-z0-9-]+", region):
        yield ("region",), "must be the name of one, such as us-east-1 or us-central1"
    if kind == "bedrock" and "region" not in settings and not (has_key and "baseUrl" in settings):
        yield ("region",), "is missing; Bedrock needs one, such as us-east-1"
    # With a key alone, Vertex serves Gemini in the project that the key belongs to.
    needs_project = not has_key or endpoints.is_claude_on_vertex(settings)
    if kind == "vertex" and (needs_project or "project" in settings):
        if "project" not in settings:
            yield ("project",), "is missing; Vertex needs the id of a Google Cloud project"
        if "region" not in settings:
            yield ("region",), "is missing; Vertex needs one, such as us-central1 or global"


def check_case(case: SuiteCase, problems: Problems) -> None:
    active = case.layer.suite.providers.active
    for role, name in case.provider_names.items():
        settings, is_subject = active.get(name), side_of(role) == "subject"
        if settings and is_subject and not settings.get("stream"):
            for path in case.layer.kind.places_of_checks(case.spec, Aspect.STREAM):
                problems.error(case.place, path, f"needs a stream; give '{name}' the key `stream`")
        if not settings or not endpoints.is_endpoint(settings) or role.startswith("tap"):
            continue
        if not is_subject:
            message = f"'{name}' is an endpoint, which cannot be a {role}; name a model"
            problems.error(*case.place_of_role(role), message)
            continue
        if endpoints.is_relative(str(settings.get("url", "{{"))) and not endpoints.has_own_server(
            case.layer.keys
        ):
            message = f"'{name}' has a relative `url`; give this layer an `app` or `serve`"
            problems.error(*case.place_of_role(role), message)
        _check_what_is_sent(case, name, settings, problems)


def _check_what_is_sent(
    case: SuiteCase, name: str, settings: JsonObject, problems: Problems
) -> None:
    kind, inputs, sent = case.layer.kind, case.inputs, endpoints.names_sent(settings)
    if len(inputs.get("messages", ())) > 1 and sent.isdisjoint({"history", *_WHOLE_TALK}):
        message = f"'{name}' sends only the last one; put {{{{request.history}}}} in its `body`"
        problems.error(case.place, kind.place_of_input(("messages",)), message)
    given = inputs.get("params", {}).get("data", {})
    for key in sorted(endpoints.data_sent(settings).difference(given)) if not case.skipped else ():
        message = f"has no `data.{key}`, which the endpoint '{name}' sends; add it"
        problems.error(case.place, kind.place_of_input(("params",)), message)
    if case.variant and case.variant["provider"] != case.variant.get(
        "name"
    ):  # A model beside it may need these.
        return
    for key in endpoints.inputs_not_sent(settings):
        if key in inputs:
            message = f"is not sent to the endpoint '{name}', which has its own; remove it"
            problems.warn(case.place, kind.place_of_input((key,)), message)
