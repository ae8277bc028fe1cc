"""Finds the keys that are written in a config, so that none is copied or printed."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qsl, unquote

from heyllm_core.suite.templates import PLACEHOLDER
from heyllm_core.text import jsontext, secrets
from heyllm_core.text.key_shapes import KEY_SHAPE

_MASK = "[key]"
_WORD_LIKE = 12  # A shorter stand-in, such as "ollama", may well be an ordinary word elsewhere.
_NAMES_A_VARIABLE = re.compile(r"(?i)env(ar)?$|required$|max_?\w*tokens")
_IS_SURELY_A_KEY = re.compile(r"(?i)api.?key|(api|auth|access|bearer).?token")
_PASSWORD = re.compile(r"//(?:[^/@:\s]*:)?([^/@\s]+)@")
_KEY_NAME = r"(?:api.?key|(?:api|auth|access|bearer).?token|secret|password)"
_ASSIGNED = re.compile(
    rf"""(?ix)
    --[\w-]*(?:{_KEY_NAME}|token)\ +([^\s{{$"'-]\S{{7,}})       # a flag of a command
    | {_KEY_NAME}=([\w+/~%-]{{8,}})(?=[&\s]|$)                   # a variable, or a field of a form
    | \w*{_KEY_NAME}\s*[:=]\s*["']([\w.+/=~-]{{12,}})["']        # a constant in code
    """
)
_RANDOM_LOOKING = re.compile(r"(?=[\w-]*\d)[\w-]{12,}")
_SMALLEST_NUMBER = 10_000_000  # A smaller one under such a name is more likely a limit.


def is_key_name(name: str) -> bool:
    return secrets.looks_secret(name) and not _NAMES_A_VARIABLE.search(name)


def is_numeric_key(name: str, value: Any) -> bool:
    return isinstance(value, int) and value >= _SMALLEST_NUMBER and is_key_name(name)


def in_url(url: str) -> list[str]:
    query = parse_qsl(url.partition("?")[2])
    found = [value for name, value in query if secrets.is_key_parameter(name)]
    return [key for key in [*found, *map(unquote, _PASSWORD.findall(url))] if "{{" not in key]


def assigned_in(text: str) -> list[str]:
    """The keys that a command, a form or code gives a name."""
    return ["".join(groups) for groups in _ASSIGNED.findall(text)]


def without_keys(value: Any) -> Any:
    """For what is only kept on record. This also finds a key that is too short to be learnt."""
    if isinstance(value, dict):
        return {
            name: _MASK
            if _IS_SURELY_A_KEY.search(name) and is_key_name(name)
            else without_keys(each)
            for name, each in value.items()
        }
    return list(map(without_keys, value)) if isinstance(value, list) else value


class Keys:
    def __init__(self) -> None:
        self._known: set[str] = set()
        self._key_vars: set[str] = set()  # those that a provider puts where a key belongs

    def learn(self, settings: Any) -> None:
        """From a provider or from `env`. Elsewhere, a name such as `token` may be a test's data."""
        for name, key in _keys_in(settings, ""):
            if "{{" not in key:
                self._add([key])
            elif name.lower() == "authorization" or _IS_SURELY_A_KEY.search(name):
                self._key_vars.update(PLACEHOLDER.findall(key))
                self._add(_RANDOM_LOOKING.findall(re.sub(r"\{\{.*?\}\}", " ", key)))

    def learn_from_vars(self, values: dict[str, Any]) -> None:
        for name, value in values.items():
            if _IS_SURELY_A_KEY.search(name):
                self.learn({name: value})
            elif name in self._key_vars and isinstance(value, str):
                self._add(_RANDOM_LOOKING.findall(value))

    def learn_from_code(self, source: str) -> None:
        self._add(assigned_in(source))

    def _add(self, keys: list[str]) -> None:
        for key in (key for key in keys if len(key) >= _WORD_LIKE):
            self._known.add(key)
            secrets.add("key", key)

    def masked(self, text: str) -> str:
        for key in [*self._known, *KEY_SHAPE.findall(text)]:
            text = text.replace(key, _MASK)
        return text

    def are_in(self, value: Any) -> bool:
        text = jsontext.as_text(value)
        # In JSON, the letter of an escape such as \n would join the word that follows it.
        shaped = KEY_SHAPE.findall(re.sub(r"\\[nrt]", " ", text))
        for key in shaped:
            secrets.add("key", key)
        return bool(shaped) or any(key in text for key in self._known)


def _keys_in(value: Any, name: str) -> Iterator[tuple[str, str]]:
    """Each with the name that it stands under."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _keys_in(item, key)
    elif isinstance(value, list):
        for item in value:
            yield from _keys_in(item, name)
    elif is_numeric_key(name, value):
        yield name, str(value)
    elif isinstance(value, str):
        found = [*KEY_SHAPE.findall(value), *assigned_in(value)]
        yield from ((name, key) for key in found + (in_url(value) if "://" in value else []))
        for inner, item in re.findall(r'"(\w+)"\s*:\s*"([^"]+)"', value):  # a body written as text
            yield from _keys_in(item, inner)
        if is_key_name(name):
            yield name, re.sub(r"^(Bearer|Basic|Token) +", "", value)
