"""Merges profiles over providers, and checks every combination, selected or not."""

import re
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import parse_qsl

from heyllm_core.model.values import JsonObject
from heyllm_core.runtime.env_secrets import ends_like_a_secret, names_a_credential
from heyllm_core.suite.overlay import merged
from heyllm_core.suite.templates import PLACEHOLDER, KeyPath, mentions, strings
from heyllm_core.text import secrets
from heyllm_core.text.key_shapes import KEY_IN_YAML, KEY_SHAPE, looks_random
from heyllm_core.text.trees import children
from heyllm_lint import endpoint_rules, schema
from heyllm_lint.model import Providers, Suite
from heyllm_lint.problems import Place, Problems
from heyllm_lint.schema import definition

_AUTH_HEADER = re.compile(r"(?i)authorization|api[-_]?key|subscription-key|token$|secret")
_KEY_IN_URL = re.compile(r"(?i)//[^/@]*:[^/@{]+@|[?&](?:api[-_]?)?(?:key|token)=[^&{]")
_NAMES_AN_ID = re.compile(r"(?i)(id|identifier|org|organization|project|tenant|workspace|key)$")
_ONE_TOKEN = re.compile(r"(?![0-9a-f]{8}-)[\w+/=.~-]{20,}")  # A UUID is an id.
# An account's id is in hex, and the name of a resource follows a plural such as `deployments`.
_KEY_IN_PATH = re.compile(r"(?<![/s])/(?![0-9a-f-]+(?:/|$))([\w-]{20,})(?=/|$)")
_SHORTEST_KEY = 12
_NEEDS = {"command": "command", "python": "function", "http": "url"}  # the others need a model
# In a provider's address or headers, any other value is taken for a credential.
_HARMLESS = re.compile(
    r"(?i)(api[-_]?)?version|.*-(version|beta)|model|deployment|region|"
    r"(http-)?referer|x-title|user-agent|accept.*|content-type"
)
_BEFORE_THE_HOST = re.compile(r"^[^/]*//([^/?#]*)@")
_IN_THE_PATH = re.compile(r"(?<!/)/(?:([\w-]+)/)?[\w-]*\{\{ *(\w+) *\}\}")
_NAMES_A_RESOURCE = re.compile(r"(?i)model|deployment|project|location|region|version|path|route")
_PARAMETER = re.compile(r"[?&]([^=&#]+)=([^&#]*)")


def load(
    holders: list[Place], profiles: dict[str, Place], chosen: str | None, problems: Problems
) -> Providers:
    base = {name: place for holder in holders for name, place in _places(holder).items()}
    providers = Providers()
    for name, place in base.items():
        _check(place.value, [place], providers, problems, complete=False)
        providers.active[name], providers.places[name] = dict(place.value), [place]
    for profile, holder in profiles.items():
        for name, value in holder.value.get("providers", {}).items():
            if value is None:
                if profile == chosen:
                    providers.active.pop(name, None)
                continue
            places = [holder.child("providers", name), *([base[name]] if name in base else [])]
            settings = merged(base[name].value if name in base else {}, value)
            for path, message in schema.violations("provider", settings):
                if path[0] in value:
                    problems.error(places[0], path, message)
            _check(settings, places, providers, problems, complete=True)
            providers.profiles.setdefault(name, []).append(profile)
            if profile == chosen:
                providers.active[name], providers.places[name] = settings, places
    for name, settings in providers.active.items():
        _check(settings, providers.places[name], providers, problems, complete=True)
    return providers


def place_of(key: str | int, places: list[Place]) -> Place:
    """Where a provider's key is written: in the profile, or else below it."""
    return next((place for place in places if key in place.value), places[0])


def _places(config: Place) -> dict[str, Place]:
    listed = config.value.get("providers")
    return {
        name: config.child("providers", name)
        for name, value in (listed.items() if isinstance(listed, dict) else ())
        if isinstance(value, dict)
    }


def _check(
    settings: dict[str, Any],
    places: list[Place],
    providers: Providers,
    problems: Problems,
    *,
    complete: bool,
) -> None:
    def error(path: KeyPath, message: str) -> None:
        problems.error(place_of(path[0], places), path, message)

    for key in ("kind", _NEEDS.get(str(settings.get("kind")), "model")) if complete else ():
        if key not in settings:
            error((key,), "is missing; this provider needs it")
            break
    for path, message in endpoint_rules.provider_problems(settings) if complete else ():
        error(path, message)
    for path, text in strings(settings):
        in_auth_header = path[0] == "headers" and _AUTH_HEADER.search(str(path[-1]))
        if in_auth_header:
            names = PLACEHOLDER.findall(text)
            providers.secrets.update(name for name in names if not name.startswith("request."))
        if path == ("apiKeyEnv",) and not KEY_SHAPE.search(text):
            providers.secrets.add(text)
        elif path == ("apiKeyEnv",) and not text.isidentifier():
            continue  # the schema has said so
        elif KEY_SHAPE.search(text) or (
            path in (("baseUrl",), ("url",)) and _KEY_IN_URL.search(text)
        ):
            if path[0] in definition("provider")["properties"]:
                error(path, f"{KEY_IN_YAML}, and name its variable under `apiKeyEnv`")
        elif (in_auth_header or _is_a_credential(path, text)) and not PLACEHOLDER.search(text):
            error(path, f"{KEY_IN_YAML}: write {{{{NAME}}}}, and declare NAME in the layer's `env`")
        elif path == ("baseUrl",) and not re.match(r"(?i)https?://.|\{\{", text):
            error(path, "must start with http:// or https://")


def _is_a_credential(path: KeyPath, text: str) -> bool:
    """Whether a setting holds what seems a key, which records would copy."""
    name = str(path[-1])
    if path in (("baseUrl",), ("url",)):
        address, _, query = text.partition("?")
        values = [value for key, value in parse_qsl(query) if secrets.is_key_parameter(key)]
        return any(map(looks_random, [*values, *_KEY_IN_PATH.findall(address)]))
    if name == text or len(path) < 2:
        return False
    if names_a_credential(name):
        return looks_random(text) or (path[0] == "headers" and len(text) >= _SHORTEST_KEY)
    is_a_token = _ONE_TOKEN.fullmatch(text) and looks_random(text)
    return path[0] == "headers" and bool(is_a_token) and not _NAMES_AN_ID.search(name)


def secret_names(suite: Suite) -> list[str]:
    declared = {name for layer in suite.layers for name in layer.keys.get("env", ())}
    saved = {name for layer in suite.layers for name in layer.saved_names}
    by_place = {name for each in suite.providers.active.values() for name in in_a_provider(each)}
    for case in suite.cases:
        if not case.is_repeat and mentions(case.spec, b"{{"):
            by_place.update(_by_place(case.spec, secrets.is_key_parameter))
    by_name = filter(ends_like_a_secret, declared)
    return sorted({*suite.providers.secrets, *by_name, *(by_place & (declared | saved))})


def in_a_provider(settings: JsonObject) -> Iterator[str]:
    yield from _by_place(settings, lambda parameter: not _HARMLESS.fullmatch(parameter))
    for key in ("baseUrl", "url"):  # A gateway may take its key in the path.
        for before, name in _IN_THE_PATH.findall(str(settings.get(key, "")).partition("?")[0]):
            if not _NAMES_A_RESOURCE.search(f"{before} {name}"):
                yield name
    arguments = " ".join(str(each) for _, each in children(settings.get("args")))
    for flag, value in re.findall(r"--?([\w-]+)[ =](\{\{.*?\}\})", arguments):
        if secrets.looks_secret(flag):
            yield from PLACEHOLDER.findall(value)
    for header, value in children(settings.get("headers")):
        if not _HARMLESS.fullmatch(str(header)):
            yield from PLACEHOLDER.findall(str(value))


def _by_place(value: JsonObject, is_secret_parameter: Callable[[str], bool]) -> Iterator[str]:
    for path, text in strings(value):
        if "{{" not in text or "expect" in path:
            continue
        places = []
        if path[-1] in ("url", "baseUrl"):
            places += _BEFORE_THE_HOST.findall(text)
            places += [item for key, item in _PARAMETER.findall(text) if is_secret_parameter(key)]
        elif path[-1] != text and secrets.looks_secret(str(path[-1])):
            places.append(text)
        for place in places:
            yield from PLACEHOLDER.findall(place)
