"""Gemini on Vertex: Google's format at another address.

All that this module does not define is Gemini's.
"""

import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote, urlsplit

from heyllm_core.model.chat import Request, Settings
from heyllm_core.model.values import JsonObject
from heyllm_core.wire import gemini
from heyllm_core.wire.contract import Payload, Vendor, endpoint, region_of

NAME = "vertex"
PATH = r"/(locations|publishers)/.+:(generateContent|streamGenerateContent)$"
# With GOOGLE_VERTEX_BASE_URL, Google's SDK drops the project that it read from the environment.
VENDOR = Vendor(
    "vertex",
    "",
    {"ANTHROPIC_VERTEX_BASE_URL": "/v1"},
    "GEMINI_API_KEY",
    "/projects/[^/]+/locations/|/publishers/",
    kin="gemini",
    is_rare=True,
)
_PUBLISHER = "/publishers/google"


def __getattr__(name: str) -> Any:
    return getattr(gemini, name)


def url(settings: Settings, path: str) -> str:
    """A path has no project, so that a frozen call serves in any."""
    region = region_of({"region": "global", **settings})
    base = settings.get("baseUrl") or f"https://{_host(region)}"
    if "project" in settings:
        path = f"/projects/{quote(settings['project'], safe=':')}/locations/{region}{path}"
    has_version = re.search(r"/v\d+\w*/?$", urlsplit(base).path)
    return endpoint(base, path if has_version else f"/{settings.get('apiVersion', 'v1')}{path}")


def _host(region: str) -> str:
    if region in ("us", "eu"):
        return f"aiplatform.{region}.rep.googleapis.com"
    return f"{region}-aiplatform.googleapis.com".removeprefix("global-")


def key_headers(url: str, key: str) -> dict[str, str]:
    """The key may be an access token, such as gcloud prints."""
    is_a_token = key.startswith("ya29.")
    return {"authorization": f"Bearer {key}"} if is_a_token else gemini.key_headers(url, key)


def build(settings: Settings, request: Request) -> Payload:
    payload = gemini.build(settings, request)
    return payload._replace(path=_PUBLISHER + payload.path)


def build_embedding(settings: Settings, texts: Sequence[str]) -> Payload:
    if "gemini" in settings["model"]:
        (text,) = texts
        body = {"content": {"role": "user", "parts": [{"text": text}]}}
        return Payload(_PUBLISHER + gemini.path_to(settings, "embedContent"), body)
    instances = [{"content": text} for text in texts]
    return Payload(_PUBLISHER + gemini.path_to(settings, "predict"), {"instances": instances})


def vectors(body: JsonObject) -> list[Any]:
    if "embedding" in body:
        return [body["embedding"]["values"]]
    return [each["embeddings"]["values"] for each in body["predictions"]]
