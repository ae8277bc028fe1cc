"""Where the tap sends a request, and with which key. It is always one of its own providers."""

import hmac
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from heyllm_core import wire
from heyllm_core.providers.model import Model
from heyllm_core.runtime import http
from heyllm_core.runtime.env_secrets import names_a_credential
from heyllm_core.tap.listener import HOST, NOT_PASSED_ON, Incoming
from heyllm_core.text import encoding, jsontext, secrets
from heyllm_core.text.key_shapes import looks_random
from heyllm_core.wire import anthropic, gemini, openai_chat
from heyllm_core.wire.shared import endpoint

_TIMEOUT_MS = 600_000  # The app and its case have limits of their own.
_FAMILIES = {"openai-compatible": "openai", "openai-responses": "openai"}
_USUAL_ADDRESS = {
    "openai": openai_chat.BASE_URL,
    "anthropic": anthropic.BASE_URL,
    "gemini": gemini.BASE_URL,
}
_URL_VARIABLES = {
    "": "HEYLLM_TAP_URL ANTHROPIC_BASE_URL ANTHROPIC_API_URL ANTHROPIC_API_BASE "
    "GOOGLE_GEMINI_BASE_URL",
    "/v1": "OPENAI_BASE_URL OPENAI_API_BASE OLLAMA_BASE_URL",
    "/v1beta": "GEMINI_API_BASE",
}
_AZURE_VARIABLES = ("AZURE_OPENAI_ENDPOINT", "AZURE_API_BASE")
_KEY_VARIABLES = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY")
_KEY_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")
_SHORTEST_KEY = 16  # A shorter one is a word that stands in for a key, and is not masked.
_VERSION = re.compile(r"^(/v\d+(?:alpha|beta)?\d*)*(?=/)")
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.I)


class Refused(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def plain_path(target: str) -> str:
    """Without the API's version and without a key, so that it is the same on every machine."""
    path, _, query = target.partition("?")
    kept = urlencode([(k, v) for k, v in parse_qsl(query) if not secrets.is_key_parameter(k)])
    return _VERSION.sub("", path) + (f"?{kept}" if kept else "")


class Upstreams:
    def __init__(self, providers: Sequence[Model], *, adds_keys: bool) -> None:
        self._providers = providers
        self._adds_keys = adds_keys
        self._stand_in = f"heyllm-{os.urandom(16).hex()}"

    def variables(self, url: str, own: Callable[[str], str | None]) -> dict[str, str]:
        """What points an app at the tap. `own` looks up what it would otherwise be given."""
        found = {n: url + end for end, names in _URL_VARIABLES.items() for n in names.split()}
        if any(_is_azure(provider.settings) for provider in self._providers):
            found |= dict.fromkeys(_AZURE_VARIABLES, url)
        exempt = ",".join(filter(None, [own("no_proxy") or own("NO_PROXY"), HOST]))
        found |= {"no_proxy": exempt, "NO_PROXY": exempt}
        named = [p.settings["apiKeyEnv"] for p in self._providers if self._guards(p)]
        # An SDK will not start without some key, even for a server that needs none.
        usual = [name for name in _KEY_VARIABLES if named or not own(name)]
        usual += ["GOOGLE_API_KEY"] if named and own("GOOGLE_API_KEY") else []
        return found | dict.fromkeys([*named, *usual], self._stand_in)

    def provider_for(self, incoming: Incoming, model: Any) -> Model:
        """By the request's format, and then by the `model` that it names. May raise Refused."""
        path = unquote(incoming.target.partition("?")[0])
        if not _LOOPBACK.fullmatch(incoming.headers.get("host", HOST)):
            raise Refused(403, "the tap serves only 127.0.0.1 and localhost")
        if not path.startswith("/") or ".." in re.split(r"[/\\]", path):
            raise Refused(400, "the tap forwards only to its provider's own address")
        family = _family_of(incoming)
        fitting = [p for p in self._providers if _family(p.settings) == family] or self._providers
        provider = next((p for p in fitting if p.settings["model"] == model), fitting[0])
        self._check_key(incoming, provider)
        return provider

    def call_to(self, provider: Model, incoming: Incoming, body: bytes) -> http.Call:
        """May raise ProviderError, if the provider's key is not set."""
        headers = {k: v for k, v in incoming.headers.items() if k not in NOT_PASSED_ON}
        target = incoming.target
        if self._guards(provider):
            key = provider.key() or ""
            for name in headers.keys() & _KEY_HEADERS:
                headers[name] = headers[name].replace(self._stand_in, key)
            target = target.replace(f"key={self._stand_in}", f"key={quote(key, safe='')}")
        for name, value in provider.settings.get("headers", {}).items():
            headers[name.lower()] = jsontext.as_text(value)
        url = _address(provider.settings, _family_of(incoming), target)
        timeout = provider.settings.get("timeoutMs", _TIMEOUT_MS) / 1000
        return http.Call(incoming.method, url, headers, body or None, timeout, is_stream=True)

    def without_key(self, provider: Model, body: bytes) -> bytes:
        key = provider.key() if self._guards(provider) else None
        if not key or len(key) < _SHORTEST_KEY:
            return body
        return body.replace(encoding.encode(key), self._stand_in.encode())

    def _guards(self, provider: Model) -> bool:
        return self._adds_keys and "apiKeyEnv" in provider.settings

    def _check_key(self, incoming: Incoming, provider: Model) -> None:
        query = dict(parse_qsl(incoming.target.partition("?")[2]))
        given = [incoming.headers.get(name, "").rpartition(" ")[2] for name in _KEY_HEADERS]
        given = [key for key in (*given, query.get("key", "")) if key]
        for key in given:  # A provider may quote it in an error.
            if key != self._stand_in and len(key) >= _SHORTEST_KEY:
                secrets.add("key-of-the-app", key)
        for header, value in incoming.headers.items():
            if header not in _KEY_HEADERS and names_a_credential(header):
                for token in filter(looks_random, re.split(r"[\s;,=]+", value)):
                    secrets.add_unnamed(token)
        if not self._guards(provider):
            return
        name = provider.settings["apiKeyEnv"]
        good = map(encoding.encode, filter(None, [self._stand_in, provider.env_vars.get(name)]))
        if not any(hmac.compare_digest(k, encoding.encode(key)) for k in good for key in given):
            raise Refused(401, f"the request lacks this run's key; have the app read {name}")


def _family(settings: Mapping[str, Any]) -> str:
    return _FAMILIES.get(settings["kind"], settings["kind"])


def _family_of(incoming: Incoming) -> str:
    if kind := wire.kind_at(incoming.target):
        return _FAMILIES.get(kind, kind)
    if "anthropic-version" in incoming.headers:
        return "anthropic"
    is_googles = "x-goog-api-key" in incoming.headers or re.search(r"/models/.+:", incoming.target)
    return "gemini" if is_googles else "openai"


def _is_azure(settings: Mapping[str, Any]) -> bool:
    is_marked = "apiVersion" in settings or ".azure.com" in settings.get("baseUrl", "")
    return _family(settings) == "openai" and is_marked


def _address(settings: Mapping[str, Any], family: str, target: str) -> str:
    base = settings.get("baseUrl", _USUAL_ADDRESS[_family(settings)])
    parts = urlsplit(base)
    path, _, query = target.partition("?")
    rest = _VERSION.sub("", path)
    if _is_azure(settings) and path.startswith("/openai/"):
        return f"{parts.scheme}://{parts.netloc}{target}"
    if family == "gemini":
        version = "" if parts.path.strip("/") else path.removesuffix(rest) or "/v1beta"
    else:
        is_whole = parts.path.rstrip("/").endswith("/v1") or family == _family(settings) == "openai"
        version = "" if is_whole else "/v1"
    if _is_azure(settings) and "apiVersion" in settings and "api-version=" not in query:
        query += f"&api-version={quote(settings['apiVersion'])}"
    url = endpoint(base, version + rest)
    return f"{url}{'&' if '?' in url else '?'}{query.lstrip('&')}" if query else url
