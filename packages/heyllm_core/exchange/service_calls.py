"""An exchange with a service: what we read of it, and how it stands as a step or a recording."""

import base64
import contextlib
import email.parser
import email.policy
import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self, cast
from urllib.parse import parse_qsl, unquote

from heyllm_core.exchange.credentials import Masker
from heyllm_core.exchange.exchange import Exchange
from heyllm_core.identity.requests import without_ids
from heyllm_core.model.calls import SERVICE, Recording
from heyllm_core.model.faults import makes_up_an_answer
from heyllm_core.model.steps import ServiceStep, Step, service_calls_in
from heyllm_core.model.values import JsonObject
from heyllm_core.runtime.http import Answer
from heyllm_core.runtime.listener import NOT_PASSED_ON
from heyllm_core.text import jsontext, secrets

LARGEST_KEPT = 8 * 1024 * 1024  # of a body; a larger one passes, and is not read
NO_ANSWER = "heyllm: the service gave no answer"
_OF_A_REQUEST = ("path", "query", "json", "body", "action")
_OF_AN_ANSWER = ("status", "contentType", "headers", "text", "base64", "masked", "latencyMs")
_A_FORM = re.compile(r"(?i)x-www-form-urlencoded|form-data")
_NAMES_THE_ACTION = ("x-amz-target", "soapaction")
# These tell of one trip or one machine, or are checksums that masking would make wrong.
_INCIDENTAL = re.compile(
    r"date|server|age|via|vary|expires|alt-svc|nel|report-to|user-agent|cookie|baggage|content-type"
    r"|.*(request-?id|correlation|trace|rate-?limit|timing|runtime|-time$|cache|policy|security"
    r"|checksum|crc32|md5|sha256|digest|idempotency|nonce|telemetry).*"
    r"|(cf|sec|access-control|x-stainless|amz-sdk|x-amz-cf|x-amz-id|x-envoy|x-frame|x-xss)-.*"
)


@dataclass(eq=False)
class ServiceExchange(Exchange):
    """Its `request` has the path, the query and the body, without their credentials."""

    service: str = ""
    sent: JsonObject = field(default_factory=dict)  # the same with them, which only checks see
    masker: Masker = field(default_factory=Masker)
    is_stubbed: bool = False
    is_repeated: bool = False
    is_kept: bool = True  # its answer
    outage: str = ""  # The app may have handled that, so it is no `error` of the attempt.
    _answered: JsonObject = field(default_factory=dict)

    @classmethod
    def to(
        cls,
        service: str,
        method: str,
        target: str,
        headers: Mapping[str, str],
        body: bytes,
        masker: Masker,
    ) -> Self:
        path, _, query = target.partition("?")
        sent = {"path": unquote(path), "query": _form(query), **_read_body(body, headers)}
        if action := next(filter(None, map(headers.get, _NAMES_THE_ACTION)), None):
            sent["action"] = action
        masker.headers(headers)
        call = cls(method, SERVICE + service, _masked(sent, masker), headers=headers, body=body)
        call.service, call.sent, call.masker = service, sent, masker
        return call

    def receive(self, answer: Answer) -> None:
        self.answer = answer
        if answer.arrival.broken:
            self.outage, self.is_kept = f"its answer was cut short: {answer.arrival.broken}", False
        elif answer.text == NO_ANSWER:
            self.outage = "no answer came"
        elif (answer.status >= 500 or answer.status == 429) and not self.is_stubbed:
            self.outage = f"it answered HTTP {answer.status}"
        # Its tokens must be known before the app's next call quotes one.
        self._answered = self._read_answer(answer)

    def _read_answer(self, answer: Answer) -> JsonObject:
        headers = self.masker.headers(_lasting(answer.headers))
        if self.method == "HEAD" and "content-length" in answer.headers:
            headers["content-length"] = answer.headers["content-length"]
        fields: JsonObject = {"status": answer.status, "contentType": answer.arrival.content_type}
        fields |= {"headers": headers} if headers else {}
        fields["latencyMs"] = round(answer.seconds * 1000)
        body = answer.arrival.body
        if not self.is_kept:
            return fields
        try:
            text = body.decode()
            fields["text"] = self.masker.answer(text, self.sent["path"])
            is_masked = fields["text"] != text or _is_overwritten(text)
        except UnicodeDecodeError:
            text = body.decode("latin-1")
            if self.masker.text(text) != text or secrets.mask(text) != text:
                return fields  # Bytes would escape masking.
            fields["base64"], is_masked = base64.b64encode(body).decode(), False
        return fields | {"masked": True} if is_masked else fields

    def step(self) -> ServiceStep:
        """With the credentials of its request. `without_credentials` makes it fit to keep."""
        step = {"type": "service", "service": self.service, "method": self.method, **self.sent}
        step["sentHeaders"] = _hash_of(self.headers)
        step |= self._answered
        is_a_form = "json" in self.sent and bool(
            _A_FORM.search(self.headers.get("content-type", ""))
        )
        notes = {"form": is_a_form, "stubbed": self.is_stubbed, "replayed": self.is_replayed}
        notes["repeated"] = self.is_repeated
        step |= {name: True for name, holds in notes.items() if holds}
        if self.fault:
            step["fault"] = self.fault
        elif error := self.error.message if self.error else self.outage:
            step["error"] = error
        return cast(ServiceStep, step)

    def masked_recording(self) -> Recording | None:
        recording = recording_of(self.step())
        return secrets.mask(recording | {"request": self.request}) if recording else None


def _is_overwritten(text: str) -> bool:
    """Whether masking changes it for good."""
    return bool(secrets.mask(text) != secrets.with_markers(text))


def is_unread(step: ServiceStep) -> bool:
    """Whether the body of its request stands as a hash."""
    return bool(re.fullmatch(r"\[[\d,]+ bytes, \w+\]", step.get("body", "")))


def request_in(step: Mapping[str, Any]) -> JsonObject:
    return {key: step[key] for key in _OF_A_REQUEST if key in step}


def without_credentials(step: ServiceStep) -> ServiceStep:
    request = request_in(step)
    # They were made known when the call came, but for those that the case itself holds.
    masker = Masker(written=jsontext.as_text(request))
    return cast(ServiceStep, {**step, **_masked(request, masker)})


def recording_of(step: ServiceStep) -> Recording | None:
    """None if it has no answer, or that was not kept."""
    if "text" not in step and "base64" not in step:
        return None
    answer = {key: value for key, value in step.items() if key in _OF_AN_ANSWER}
    return cast(Recording, _asked_in(step) | answer)


def recordings_of(steps: Iterable[Step]) -> list[Recording]:
    """A service that gave no answer gives what the tap then gave the app in its place."""
    down = {"status": 502, "contentType": "text/plain", "text": NO_ANSWER}
    own = (step for step in service_calls_in(steps) if _is_the_services_own(step))
    whole = (step if "status" in step else cast(ServiceStep, {**step, **down}) for step in own)
    return list(filter(None, map(recording_of, whole)))


def _is_the_services_own(step: ServiceStep) -> bool:
    if "fault" in step and ("status" not in step or makes_up_an_answer(step["fault"])):
        return False
    return not step.get("stubbed")


class Route(NamedTuple):
    """What a request asks a server to do, without the ids of what that is done to."""

    method: str
    to: str  # the `path` of its recording
    path: str = ""
    operation: tuple[str, ...] = ()  # JSON-RPC, GraphQL and some of AWS have one path for all.


def route_of(recording: Recording) -> Route:
    request = recording["request"]
    if not recording["path"].startswith(SERVICE):
        return Route(recording["method"], recording["path"])
    path = re.sub(r"(?<=/)(?!v\d+\b)[^/]*\d[^/]*", "{id}", request["path"])
    body = request["json"] if isinstance(request.get("json"), dict) else {}
    named = [request.get("action"), body.get("Action"), body.get("operationName")]
    if "jsonrpc" in body:
        params = body.get("params")
        named += [body.get("method"), params.get("name") if isinstance(params, dict) else None]
    if operation := re.match(r"\s*(query|mutation)\b[^{]*\{\s*\w+", str(body.get("query"))):
        named.append(" ".join(operation[0].split()))
    operations = tuple(jsontext.as_text(name) for name in named if name)
    return Route(recording["method"], recording["path"], path, operations)


def route_of_step(step: ServiceStep) -> Route:
    return route_of(cast(Recording, _asked_in(step)))


def _asked_in(step: ServiceStep) -> JsonObject:
    return {
        "method": step["method"],
        "path": SERVICE + step["service"],
        "request": request_in(step),
    }


def _masked(sent: JsonObject, masker: Masker) -> JsonObject:
    return {key: masker.fields(value, in_a_query=key == "query") for key, value in sent.items()}


def _lasting(headers: Mapping[str, str]) -> dict[str, str]:
    own = (name for name in sorted(headers) if name not in NOT_PASSED_ON)
    return {name: headers[name] for name in own if not _INCIDENTAL.fullmatch(name)}


def _hash_of(headers: Mapping[str, str]) -> str:
    """So that an edit to them is not taken for a change in the service."""
    kept = {
        name: bool(value) if secrets.looks_secret(name) else without_ids(value, {})
        for name, value in _lasting(headers).items()
    }
    # A service rightly answers otherwise once such a key is no longer new on each run.
    kept |= {name: without_ids(v, {}) for name, v in headers.items() if "idempotency" in name}
    return jsontext.digest([kept, headers.get("content-type", "").partition(";")[0]])[:12]


def _read_body(body: bytes, headers: Mapping[str, str]) -> JsonObject:
    content_type = headers.get("content-type", "")
    if not body:
        return {}
    if content_type.lower().startswith("multipart/form-data"):
        return {"json": _parts_of(body, content_type)}
    if len(body) <= LARGEST_KEPT:
        with contextlib.suppress(ValueError):
            return {"json": jsontext.loads(body)}
        with contextlib.suppress(ValueError):
            is_a_form = _A_FORM.search(content_type)
            return {"json": _form(body.decode())} if is_a_form else {"body": body.decode()}
    return {"body": _in_short(body)}


def _form(text: str) -> JsonObject:
    return _fields(parse_qsl(text, keep_blank_values=True))


def _parts_of(body: bytes, content_type: str) -> JsonObject:
    head = f"content-type: {content_type}\r\n\r\n".encode()
    message = email.parser.BytesParser(policy=email.policy.HTTP).parsebytes(head + body)
    pairs: list[tuple[str, Any]] = []
    for part in message.iter_parts():
        data = cast(bytes, part.get_payload(decode=True)) or b""
        name = str(part.get_param("name", "", "content-disposition"))
        file = {"filename": part.get_filename(), "content": _in_short(data)}
        pairs.append((name, file if file["filename"] else data.decode(errors="replace")))
    return _fields(pairs)


def _fields(pairs: Iterable[tuple[str, Any]]) -> JsonObject:
    """One that is given several times has a list."""
    found: dict[str, list[Any]] = defaultdict(list)
    for name, value in pairs:
        found[name].append(value)
    return {name: values if values[1:] else values[0] for name, values in found.items()}


def _in_short(data: bytes) -> str:
    return f"[{len(data):,} bytes, {hashlib.sha256(data).hexdigest()[:12]}]"
