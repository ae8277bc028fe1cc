"""Claude through Bedrock's `invoke`: Anthropic's format at Bedrock's address, and in its frames.

All that this module does not define is Anthropic's.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from heyllm_core.model.chat import Reply, Request, Settings
from heyllm_core.model.status import Finish
from heyllm_core.model.values import JsonObject
from heyllm_core.wire import anthropic, bedrock, frames
from heyllm_core.wire.contract import Payload
from heyllm_core.wire.streams import Event

NAME = "bedrock-claude"
PATH = r"/model/.*anthropic\..+/invoke(-with-response-stream)?$"
STREAM_TYPE, VENDOR = bedrock.STREAM_TYPE, bedrock.VENDOR
url, key_headers, write_error = bedrock.url, bedrock.key_headers, bedrock.write_error
_GUARDRAIL = "amazon-bedrock-guardrailAction"


def __getattr__(name: str) -> Any:
    return getattr(anthropic, name)


def build(settings: Settings, request: Request) -> Payload:
    body = anthropic.build(settings, request).body | {"anthropic_version": "bedrock-2023-05-31"}
    del body["model"]
    action = "invoke-with-response-stream" if body.pop("stream", False) else "invoke"
    return Payload(bedrock.path_to(settings, action), body)


def parse(body: JsonObject, settings: Settings) -> Reply:
    reply = anthropic.parse(body, settings)
    if body.get(_GUARDRAIL) == "INTERVENED":  # The text is then the guardrail's own.
        reply.finish, reply.reason = Finish.REFUSED, "guardrail_intervened"
    return reply


class Reader(anthropic.Reader):
    _has_intervened = False

    def take(self, event: Event) -> str:
        self._has_intervened |= event.data.get(_GUARDRAIL) == "INTERVENED"
        return super().take(event)

    def body(self) -> JsonObject:
        return super().body() | ({_GUARDRAIL: "INTERVENED"} if self._has_intervened else {})


def write_stream(
    body: JsonObject, request: JsonObject, lengths: Sequence[int] = ()
) -> Iterator[tuple[str, Any]]:
    return ((frames.WRAPPED, data) for _, data in anthropic.write_stream(body, request, lengths))
