"""One HTTP request."""

from collections.abc import Iterator

from heyllm_core.kinds import server_fields
from heyllm_core.kinds.kind import Kind
from heyllm_core.kinds.shapes import defined, mapping, value
from heyllm_core.matchers.validate import Problem
from heyllm_core.model.chat import Content
from heyllm_core.model.values import JsonObject, Spec
from heyllm_core.suite.templates import KeyPath, Role
from heyllm_core.text.jsontext import as_text

_CONTENT = {
    "json": value({"description": "Sent as JSON."}, fill=Role.DATA),
    "body": value(defined("text")),
}


class Http(Kind):
    order = 30
    calls_server = True
    required = ("request",)
    inputs = {"request": mapping({**server_fields.ENDPOINT, **_CONTENT}, "url")}
    checks = server_fields.OF_AN_ANSWER

    def problems(self, spec: Spec, layer: JsonObject) -> Iterator[Problem]:
        if "json" in spec["request"] and "body" in spec["request"]:
            yield ("request", "body"), "cannot stand beside `json`; keep one"
        yield from server_fields.request_problems(spec["request"], layer)
        yield from server_fields.untimed_checks(self, spec)

    def saved_names(self, spec: Spec, before: KeyPath | None = None) -> list[str]:
        return [] if before else list(spec.get("save", ()))

    def questions(self, spec: Spec) -> list[Content]:
        request = spec.get("request", {})
        sent = request.get("json", request.get("body"))
        return [] if sent is None else [as_text(sent)]

    def shown_questions(self, spec: Spec) -> list[Content]:
        request, body = spec["request"], self.questions(spec)
        method = request.get("method", "POST" if body else "GET").upper()
        return ["\n".join([f"{method} {request['url']}", *map(as_text, body)])]

    def keeps_whole_result(self, spec: Spec) -> bool:
        return True


KIND = Http("http")
