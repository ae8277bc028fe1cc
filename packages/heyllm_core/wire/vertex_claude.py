"""Claude on Vertex: Anthropic's format at Vertex's address.

All that this module does not define is Anthropic's.
"""

from typing import Any
from urllib.parse import quote

from heyllm_core.model.chat import Request, Settings
from heyllm_core.wire import anthropic, vertex
from heyllm_core.wire.contract import Payload

NAME = "vertex-claude"
PATH = r"/publishers/anthropic/models/(?!count-tokens:).+:(rawPredict|streamRawPredict)$"
VENDOR = vertex.VENDOR
_VERSION = "vertex-2023-10-16"


def __getattr__(name: str) -> Any:
    return getattr(anthropic, name)


def url(settings: Settings, path: str) -> str:
    return vertex.url({**settings, "apiVersion": "v1"}, path)


def key_headers(url: str, key: str) -> dict[str, str]:
    return {"authorization": f"Bearer {key}"}


def build(settings: Settings, request: Request) -> Payload:
    body = anthropic.build(settings, request).body
    body["anthropic_version"] = settings.get("apiVersion", _VERSION)
    model = quote(body.pop("model"), safe="@")
    action = "streamRawPredict" if settings.get("stream") else "rawPredict"
    return Payload(f"/publishers/anthropic/models/{model}:{action}", body)
