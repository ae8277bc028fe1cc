"""Which variables and saved values are secrets: by their names, and by where they are used."""

import re
from collections.abc import Callable, Iterator

from heyllm_core.model.values import JsonObject
from heyllm_core.runtime.env_secrets import ends_like_a_secret
from heyllm_core.suite.templates import PLACEHOLDER, mentions, strings
from heyllm_core.text import secrets
from heyllm_lint.model import Suite

# In a provider's address or headers, any other value is taken for a credential.
_HARMLESS = re.compile(
    r"(?i)(api[-_]?)?version|.*-(version|beta)|model|deployment|region|"
    r"(http-)?referer|x-title|user-agent|accept.*|content-type"
)
_BEFORE_THE_HOST = re.compile(r"^[^/]*//([^/?#]*)@")
_IN_THE_PATH = re.compile(r"(?<!/)/(?:([\w-]+)/)?[\w-]*\{\{ *(\w+) *\}\}")
_NAMES_A_RESOURCE = re.compile(r"(?i)model|deployment|project|location|region|version|path|route")
_PARAMETER = re.compile(r"[?&]([^=&#]+)=([^&#]*)")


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
    arguments = " ".join(map(str, settings.get("args", ())))
    for flag, value in re.findall(r"--?([\w-]+)[ =](\{\{.*?\}\})", arguments):
        if secrets.looks_secret(flag):
            yield from PLACEHOLDER.findall(value)
    for header, value in settings.get("headers", {}).items():
        if not _HARMLESS.fullmatch(header):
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
