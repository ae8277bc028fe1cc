"""Where the tap sends a request, and with which key. It is always one of its own providers."""

import hmac
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from heyllm_core import wire
from heyllm_core.exchange.exchange import API_VERSION, is_a_known_route
from heyllm_core.exchange.steps import FEATURE_HEADERS
from heyllm_core.model.chat import Settings
from heyllm_core.model.provider_error import ProviderError
from heyllm_core.model.steps import READS
from heyllm_core.providers.model import Model
from heyllm_core.runtime import http
from heyllm_core.runtime.env_secrets import names_a_credential
from heyllm_core.runtime.listener import NOT_PASSED_ON, Incoming
from heyllm_core.text import encoding, jsontext, secrets
from heyllm_core.text.key_shapes import looks_random
from heyllm_core.text.origins import are_the_same, is_under, origin_of, prefix_of
from heyllm_core.wire import views
from heyllm_core.wire.contract import Vendor, WireFormat, endpoint

_TIMEOUT_MS = 600_000  # The app and its case have limits of their own.
_FORMATS = [wire.of_provider(kind) for kind in wire.BY_PROVIDER_KIND]
# Routes that Google, Ollama, llama.cpp and vLLM serve from the root, and not under a version.
_BESIDE_THE_API = re.compile(r"/(upload|download|api)/|/((de)?tokenize|props|health)($|\?)")
_LAST_VERSION = re.compile(r"/(v\d+\w*|api)$")  # at the end of a base URL
_RIVALS_OF_AZURE = ("OPENAI_BASE_URL", "OPENAI_API_BASE")
_AZURE_VARIABLES = ("AZURE_OPENAI_ENDPOINT", "AZURE_API_BASE")
_KEY_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")
_FOR_ANY_SERVER = ("content-type", "accept", "user-agent", "anthropic-version", *FEATURE_HEADERS)
_SHORTEST_KEY = 16  # A shorter one is a word that stands in for a key, and is not masked.
_SIGNATURE = re.compile(r"AWS4-\S+ +Credential=([^/]*).*SignedHeaders=([^,\s]*).*Signature=(\w*)")
_OF_A_SIGNATURE = ("authorization", "x-amz-date", "x-amz-security-token", "x-amz-content-sha256")
_SIGNED_FOR_US = (
    "the request is signed for the tap's own address; leave the app its usual endpoint, which it "
    "reaches through HTTPS_PROXY"
)


class Refused(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Upstreams:
    def __init__(self, providers: Sequence[Model], *, adds_keys: bool) -> None:
        self._providers = providers
        self._adds_keys = adds_keys
        self._stand_in = f"heyllm-{os.urandom(16).hex()}"

    @property
    def origins(self) -> list[str]:
        """Those of its providers, which an app may have written in."""
        return list(filter(None, map(_origin, self._providers)))

    def claims(self, incoming: Incoming, prefix_of_a_service: str | None) -> bool:
        """Whether a proxied request is a provider's. A gateway may serve other APIs beside one."""
        there = [p.settings for p in self._providers if are_the_same(_origin(p), incoming.origin)]
        under = [each for each in there if is_under(_prefix(each), incoming.target)]
        asks_a_model = bool(there and wire.kind_at(incoming.target))
        if prefix_of_a_service is not None:
            longest = max((len(_prefix(each)) for each in under), default=-1)
            if longest <= len(prefix_of_a_service):
                return longest == len(prefix_of_a_service) and asks_a_model
        # A probe would repeat a write that we took for a provider's.
        is_an_unlisted_read = incoming.method in READS and prefix_of_a_service is None
        is_harmless = is_an_unlisted_read or is_a_known_route(incoming.target)
        has_its_key = any(self._stand_in in value for value in incoming.headers.values())
        is_theirs = is_harmless or has_its_key or not all(map(_may_be_a_gateway, under))
        return asks_a_model or (bool(under) and is_theirs)

    def variables(self, url: str, own: Callable[[str], str | None]) -> dict[str, str]:
        """What points an app at the tap. `own` looks up what it would otherwise be given."""
        found = {"HEYLLM_TAP_URL": url}
        tapped = [_vendor(p.settings) for p in self._providers]
        common = [f.VENDOR for f in _FORMATS if not f.VENDOR.is_rare]
        found |= {n: url + end for v in (*common, *tapped) for n, end in v.url_variables.items()}
        if azure := [p.settings for p in self._providers if _is_azure(p.settings)]:
            found |= dict.fromkeys(_AZURE_VARIABLES, url)
            is_deployment = any("/deployments/" in each.get("baseUrl", "") for each in azure)
            is_for_azure = own("AZURE_OPENAI_ENDPOINT") or is_deployment
            asks_openai_too = any(
                _vendor(p.settings).name == "openai" and p.settings not in azure
                for p in self._providers
            )
            if is_for_azure and not asks_openai_too:
                # Azure's SDKs refuse to start with both an endpoint and a base URL.
                found = {n: v for n, v in found.items() if n not in _RIVALS_OF_AZURE or own(n)}
        named = [p.settings["apiKeyEnv"] for p in self._providers if self._guards(p)]
        # An SDK will not start without some key, even for a server that needs none.
        usual = [v.key_variable for v in common if named or not own(v.key_variable)]
        usual += ["GOOGLE_API_KEY"] if named and own("GOOGLE_API_KEY") else []
        if {"vertex", "gemini"} & {vendor.name for vendor in tapped} == {"vertex"}:
            # Google's SDK may prefer a key to the credentials that the app signs in with.
            usual = [name for name in usual if name != "GEMINI_API_KEY" or own(name)]
        usual += [_vendor(p.settings).key_variable for p in self._providers if self._guards(p)]
        return found | dict.fromkeys([*named, *usual], self._stand_in)

    def provider_for(self, incoming: Incoming, model: Any) -> Model:
        """By the request's format, and then by the `model` that it names. May raise Refused."""
        path = unquote(incoming.target.partition("?")[0])
        if not incoming.origin and not incoming.is_for_loopback:
            raise Refused(403, "the tap serves only 127.0.0.1 and localhost")
        if not path.startswith("/") or ".." in re.split(r"[/\\]", path):
            raise Refused(400, "the tap forwards only to its provider's own address")
        vendor = _format_of(incoming).VENDOR
        there = [p for p in self._providers if are_the_same(_origin(p), incoming.origin)]
        there = there if incoming.origin else list(self._providers)
        fitting = [p for p in there if _vendor(p.settings) is vendor]
        fitting = fitting or [p for p in there if _vendor(p.settings).name == vendor.kin] or there
        provider = next((p for p in fitting if p.settings["model"] == model), fitting[0])
        self._check_key(incoming, provider)
        return provider

    def call_to(self, provider: Model, incoming: Incoming, body: bytes) -> http.Call:
        """May raise ProviderError, if the provider's key or credentials are missing."""
        signature = _SIGNATURE.match(incoming.headers.get("authorization", ""))
        # It covers the address and the body, and may cover headers that we would leave out.
        is_valid = bool(signature and body == incoming.body)
        signed = signature[2].split(";") if signature and is_valid else []
        is_void = bool(signature) and not is_valid and provider.settings["kind"] == "bedrock"
        left_out = NOT_PASSED_ON.union(_OF_A_SIGNATURE if is_void else ()).difference(signed)
        headers = {k: v for k, v in incoming.headers.items() if k not in left_out}
        target = incoming.target
        if self._guards(provider):
            key = provider.key() or ""
            for name in headers.keys() & _KEY_HEADERS:
                headers[name] = headers[name].replace(self._stand_in, key)
            target = target.replace(f"key={self._stand_in}", f"key={quote(key, safe='')}")
        for name, value in provider.settings.get("headers", {}).items():
            own = headers.get(name.lower(), "") if name.lower() in FEATURE_HEADERS else ""
            if name.lower() not in signed:
                headers[name.lower()] = ",".join(filter(None, [own, jsontext.as_text(value)]))
        url = incoming.origin + target  # A signature covers the address as the app wrote it.
        if not incoming.origin:
            url = _address(provider.settings, _format_of(incoming), target)
        timeout = provider.settings.get("timeoutMs", _TIMEOUT_MS) / 1000
        call = http.Call(incoming.method, url, headers, body or None, timeout, is_stream=True)
        return _signed_again(provider, call) if is_void else call

    def moved_call(self, old: Model, new: Model, incoming: Incoming, body: bytes) -> http.Call:
        """To `new`, of a request that was meant for `old`. Neither gets the other's key."""
        is_same_host = are_the_same(_origin(old), _origin(new))
        has_own_key = "apiKeyEnv" in new.settings and (self._adds_keys or not is_same_host)
        if has_own_key and not self._adds_keys:
            raise ProviderError(
                "a tap with a fixed `port` adds no key, and so cannot move the call"
            )
        keeps_key = is_same_host and not has_own_key and new.settings["kind"] != "bedrock"
        if keeps_key:
            sent = self.call_to(old, incoming, incoming.body)
            headers, query = dict(sent.headers), urlsplit(sent.url).query
        else:
            headers = {k: v for k, v in incoming.headers.items() if k in _FOR_ANY_SERVER}
            query = urlsplit(incoming.target).query
        target = _moved_target(incoming, old.settings, new.settings, query, keeps_key=keeps_key)
        call = self.call_to(new, Incoming(incoming.method, target, headers, body), body)
        if has_own_key:
            keys = wire.of_provider(new.settings["kind"]).key_headers(call.url, new.key() or "")
            call = replace(call, headers={**keys, **call.headers})
        return new.signed_in(call)

    def without_key(self, provider: Model, body: bytes) -> bytes:
        if provider.settings["kind"] == "bedrock":  # It quotes a request whose signature is wrong.
            body = encoding.encode(secrets.mask(body.decode(errors="replace")))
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
        signature = _SIGNATURE.match(incoming.headers.get("authorization", ""))
        if signature:  # Each request has another, and only the latest unnamed secrets are kept.
            token = incoming.headers.get("x-amz-security-token", "")
            for part in (signature[1], signature[3], token):
                if len(part) >= _SHORTEST_KEY:
                    secrets.add_unnamed(part)
        if signature and not incoming.origin:  # To sign it again would serve any local process.
            raise Refused(401, _SIGNED_FOR_US)
        for key in () if signature else given:  # A provider may quote it in an error.
            if key != self._stand_in and len(key) >= _SHORTEST_KEY:
                secrets.add("key-of-the-app", key)
        for header, value in incoming.headers.items():
            if header not in _KEY_HEADERS and names_a_credential(header):
                for token in filter(looks_random, re.split(r"[\s;,=]+", value)):
                    secrets.add_unnamed(token)
        if incoming.origin or not self._guards(provider):  # The proxy has a password of its own.
            return
        name = provider.settings["apiKeyEnv"]
        good = map(encoding.encode, filter(None, [self._stand_in, provider.env_vars.get(name)]))
        if not any(hmac.compare_digest(k, encoding.encode(key)) for k in good for key in given):
            raise Refused(401, f"the request lacks this run's key; have the app read {name}")


def _moved_target(
    incoming: Incoming, old: Settings, new: Settings, query: str, *, keeps_key: bool
) -> str:
    """What an app would have asked of the tap's own address, had it been set up for `new`."""
    path = incoming.target.partition("?")[0]
    if incoming.origin and not _is_azure(old):
        path = path.removeprefix(_LAST_VERSION.sub("", prefix_of(_base(old))))
    if _is_azure(old):
        path = "".join(path.rpartition("/openai/")[1:])
        if not _is_azure(new) or "/openai" in prefix_of(_base(new)):
            path = re.sub(r"^/openai(/deployments/[^/]+)?", "", path)
    fields = [
        (name, value)
        for name, value in parse_qsl(query)
        if (keeps_key or not secrets.is_key_parameter(name))
        and (name != "api-version" or (_is_azure(new) and "apiVersion" not in new))
    ]
    return views.with_model(path, new["model"]) + (f"?{urlencode(fields)}" if fields else "")


def _signed_again(provider: Model, call: http.Call) -> http.Call:
    if key := provider.key():
        return replace(call, headers={"authorization": f"Bearer {key}", **call.headers})
    try:
        return provider.signed_in(call)
    except ProviderError as error:
        message = f"the tap must sign a request that a probe edited, but {error.message}"
        raise ProviderError(message) from error


def _vendor(settings: Settings) -> Vendor:
    return wire.of_provider(settings["kind"]).VENDOR


def _origin(provider: Model) -> str:
    """Empty if its address is no URL, which the first call to it will say."""
    try:
        return origin_of(_base(provider.settings))
    except (ValueError, ProviderError):
        return ""


def _prefix(settings: Settings) -> str:
    path = prefix_of(settings.get("baseUrl", ""))
    if _is_azure(settings):
        return "".join(f"{path}/".rpartition("/openai/")[:2]).rstrip("/")
    # The others have several versions, and routes such as /upload beside those.
    has_one_version = _vendor(settings).name in ("openai", "anthropic")
    return path if has_one_version else _LAST_VERSION.sub("", path)


def _may_be_a_gateway(settings: Settings) -> bool:
    vendor = _vendor(settings)
    return not vendor.is_rare and not _base(settings).startswith(vendor.base_url)


def _base(settings: Settings) -> str:
    base: str = settings.get("baseUrl", _vendor(settings).base_url)
    return base or origin_of(wire.of_provider(settings["kind"]).url(settings, "/"))


def _format_of(incoming: Incoming) -> WireFormat:
    """That of the SDK which sent it. Most servers take OpenAI's, whose requests have no sign."""
    said = " ".join([incoming.target, *incoming.headers])
    # A request to a cloud may also bear the sign of the vendor whose model it asks.
    formats = sorted(_FORMATS, key=lambda each: not each.VENDOR.is_rare)
    signed = (f for f in formats if f.VENDOR.sign and re.search(f.VENDOR.sign, said))
    return wire.at_path(incoming.target) or next(signed, _FORMATS[0])


def _is_azure(settings: Settings) -> bool:
    is_marked = "apiVersion" in settings or ".azure.com" in settings.get("baseUrl", "")
    return _vendor(settings).name == "openai" and is_marked


def _address(settings: Settings, spoken: WireFormat, target: str) -> str:
    base = _base(settings)
    if _vendor(settings).name == "ollama":  # OLLAMA_BASE_URL ends in /v1, which some SDKs keep.
        return wire.of_provider("ollama").url(settings, re.sub(r"^/v1(?=/api/)", "", target))
    parts, rest = urlsplit(base), API_VERSION.sub("", target)
    origin = f"{parts.scheme}://{parts.netloc}"
    if _is_azure(settings) and target.startswith("/openai/"):
        # A gateway may serve Azure under a path of its own.
        return origin + f"{parts.path}/".rpartition("/openai/")[0] + target
    if _BESIDE_THE_API.match(target) or _vendor(settings).is_rare:  # A cloud has one root.
        root = re.sub(r"(/v\d+\w*)?/?$", "", parts.path, count=1)
        return endpoint(f"{origin}{root}?{parts.query}", target)
    if spoken.VENDOR.name == "openai" or spoken.VENDOR.is_rare:
        # Other vendors serve that format under their own version.
        spoken = wire.of_provider(settings["kind"])
    where = {"baseUrl": base, "apiVersion": target.removesuffix(rest).rpartition("/")[2]}
    if spoken.VENDOR.name == "openai" or not where["apiVersion"]:
        del where["apiVersion"]
    return spoken.url({**settings, **where}, rest)
