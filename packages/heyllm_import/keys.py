"""Finds the keys that are written in a config, so that none is copied or printed."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qsl, unquote

from heyllm_core.suite.key_shapes import KEY_SHAPE
from heyllm_core.text import jsontext, secrets

_WORD_LIKE = 12  # A shorter stand-in, such as "ollama", may well be an ordinary word elsewhere.
_NAMES_A_VARIABLE = re.compile(r"(?i)env(ar)?$|required$|max_?\w*tokens")
_IS_SURELY_A_KEY = re.compile(r"(?i)api.?key|(api|auth|access|bearer).?token")
_PASSWORD = re.compile(r"//[^/@:]*:([^/@]+)@")


def is_key_name(name: str) -> bool:
    return secrets.looks_secret(name) and not _NAMES_A_VARIABLE.search(name)


def in_url(url: str) -> list[str]:
    query = parse_qsl(url.partition("?")[2])
    found = [value for name, value in query if secrets.is_key_parameter(name)]
    return [key for key in [*found, *map(unquote, _PASSWORD.findall(url))] if "{{" not in key]


class Keys:
    def __init__(self) -> None:
        self._known: set[str] = set()

    def learn(self, settings: Any) -> None:
        """From a provider or from `env`. Elsewhere, a name such as `token` may be a test's data."""
        for key in _keys_in(settings, ""):
            if len(key) >= _WORD_LIKE and "{{" not in key:
                self._known.add(key)
                secrets.add("key", key)

    def learn_from_vars(self, values: dict[str, Any]) -> None:
        self.learn({name: value for name, value in values.items() if _IS_SURELY_A_KEY.search(name)})

    def masked(self, text: str) -> str:
        for key in [*self._known, *KEY_SHAPE.findall(text)]:
            text = text.replace(key, "[key]")
        return text

    def are_in(self, value: Any) -> bool:
        text = jsontext.as_text(value)
        # In JSON, the letter of an escape such as \n would join the word that follows it.
        shaped = KEY_SHAPE.findall(re.sub(r"\\[nrt]", " ", text))
        for key in shaped:
            secrets.add("key", key)
        return bool(shaped) or any(key in text for key in self._known)


def _keys_in(value: Any, name: str) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _keys_in(item, key)
    elif isinstance(value, list):
        for item in value:
            yield from _keys_in(item, name)
    elif isinstance(value, str):
        yield from in_url(value) if "://" in value else ()
        yield from KEY_SHAPE.findall(value)
        for inner, item in re.findall(r'"(\w+)"\s*:\s*"([^"]+)"', value):  # a body written as text
            yield from _keys_in(item, inner)
        if is_key_name(name):
            yield re.sub(r"^(Bearer|Basic|Token) +", "", value)
