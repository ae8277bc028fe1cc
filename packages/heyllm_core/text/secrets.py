"""Keeps secret values out of everything that a tool writes.

A secret is written as `[secret:NAME]`, or `[secret:NAME:FORM]` where it stood encoded. Masking
is reversible, so a replayed check sees what the model really said. Text that only looks like a
marker is escaped as `[secret::`, so that nobody can talk a tool into filling in a key.

The register is process-wide on purpose: a secret of one case is a secret in all of them.
"""

import base64
import json
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from heyllm_core.errors import Unverified
from heyllm_core.text import jsontext
from heyllm_core.text.encoding import encode

SHORTEST = 4
_OPEN = "[secret:"
_MARKER = re.compile(r"\[secret:(?::|([^\s:\]]+)(?::(\w+))?\])")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_WORDS = frozenset(
    {"key", "auth", "authorization", "bearer", "cookie", "dsn", "jwt", "pass", "pat", "pwd"}
    | {"passphrase", "private", "session", "signature", "credential", "credentials", "secrets"}
)
# Tools match on these words in these fields, so a dummy key such as "pass" must not rewrite them.
OWN_WORDS = {
    "status": "pass fail unverified inconclusive skipped halted pending".split(),
    "finish": "stop length refused".split(),
    "stall": "unusable-call no-fixture round-limit".split(),
    "type": "model tool http process stage reducer".split(),
}
_ENDINGS = ("apikey", "accesskey", "token", "secret", "password", "passwd")


def _escaped(value: str) -> str:
    return json.dumps(value)[1:-1]


_FORMS: dict[str, Callable[[str], str]] = {
    "": str,
    "number": str,
    "json": _escaped,
    "json2": lambda value: _escaped(_escaped(value)),
    "quoted": lambda value: jsontext.dumps(value).decode()[1:-1],
    "slashes": lambda value: _escaped(value).replace("/", "\\/"),
    "url": lambda value: quote(encode(value), safe=""),
    "path": lambda value: quote(encode(value), safe="!$&'()*+,/:;=?@[]%"),
    "base64": lambda value: base64.b64encode(encode(value)).decode().rstrip("="),
}


@dataclass(frozen=True)
class _Register:
    markers: dict[str, str]  # text -> what is written in its place
    pattern: re.Pattern[str]
    needles: tuple[bytes, ...]  # each text as it stands in encoded JSON


def _register_of(markers: dict[str, str]) -> _Register:
    texts = sorted(markers, key=len, reverse=True)
    needles = tuple(jsontext.dumps(text)[1:-1] for text in texts)
    return _Register(markers, re.compile("|".join(map(re.escape, texts))), needles)


_register = _register_of({_OPEN: _OPEN + ":"})
_lock = threading.Lock()


def looks_secret(name: str) -> bool:
    words = (word.lower() for word in _WORD.findall(name))
    return any(word in _WORDS or word.endswith(_ENDINGS) for word in words)


def add(name: str, value: str) -> None:
    global _register
    value = value.strip()
    if len(value) < SHORTEST or value in ("true", "false", "null"):
        return
    with _lock:
        if value in _register.markers:
            return
        markers = dict(_register.markers)
        for form, spell in _FORMS.items():
            markers.setdefault(spell(value), f"{_OPEN}{name}{form and ':'}{form}]")
        _register = _register_of(markers)


def may_be_in(data: bytes) -> bool:
    """A quick test on encoded JSON: False means that `mask` would change nothing."""
    return any(map(data.__contains__, _register.needles))


def mask(value: Any) -> Any:
    register = _register
    if isinstance(value, dict | list) and not may_be_in(jsontext.dumps(value)):
        return value

    def masked(item: Any) -> Any:
        if isinstance(item, str):
            return register.pattern.sub(lambda found: register.markers[found[0]], item)
        # A PIN that a model passes to a tool is a number. Short ones are counts by chance.
        marker = register.markers.get(str(item)) if type(item) is int and item > 99_999 else None
        return f"{marker[:-1]}:number]" if marker else item

    return _map(value, masked)


def restore(value: Any, lookup: Callable[[str], str | None]) -> Any:
    """Undo `mask`, taking the values from `lookup`."""
    if not value or _OPEN.encode() not in jsontext.dumps(value):
        return value

    def original(marker: re.Match[str]) -> str:
        name, form = marker[1], marker[2] or ""
        if name is None:
            return _OPEN
        secret = lookup(name)
        if not secret or form not in _FORMS:
            raise Unverified(
                f"the secret {name} was masked and cannot be restored; set {name} or, if a case "
                "saved it, keep it out of what is judged (see replyPath)"
            )
        add(name, secret)
        return _FORMS[form](secret.strip())

    def restored(item: Any) -> Any:
        if not isinstance(item, str):
            return item
        whole, text = _MARKER.fullmatch(item), _MARKER.sub(original, item)
        return int(text) if whole and whole[2] == "number" and text.isdecimal() else text

    return _map(value, restored)


def widen(text: str, start: int, end: int) -> tuple[int, int]:
    """Move the ends of a cut out of any secret, since half of one would escape masking."""
    register = _register
    reach = max(map(len, register.markers))
    for found in register.pattern.finditer(text, max(0, start - reach), end + reach):
        if found.start() < start < found.end():
            start = found.start()
        if found.start() < end < found.end():
            end = found.end()
    return start, end


def _map(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, list):
        return [_map(item, change) for item in value]
    if isinstance(value, dict):
        changed = {}
        for key, item in value.items():
            # A short word is a field name, which a dummy key such as "text" must not rename.
            name = key if key.isalpha() and len(key) < 10 else change(key)
            changed[name] = item if item in OWN_WORDS.get(key, ()) else _map(item, change)
        return changed
    return change(value)
