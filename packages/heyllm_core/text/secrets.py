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
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from urllib.parse import parse_qsl, quote, quote_plus, unquote, urlsplit

from heyllm_core.errors import Unverified
from heyllm_core.text import jsontext
from heyllm_core.text.encoding import encode

SHORTEST = 4
_FEW = 100  # spellings; up to here, it is quickest to look for each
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
    "type": "model call relay tool http process stage reducer".split(),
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
    "form": lambda value: quote_plus(encode(value)),
    "path": lambda value: quote(encode(value), safe="!$&'()*+,/:;=?@[]%"),
    "base64": lambda value: base64.b64encode(encode(value)).decode().rstrip("="),
}


class _Register:
    """Each spelling of each secret, with what is written in its place."""

    def __init__(self) -> None:
        self.markers = {_OPEN: _OPEN + ":"}
        self.longest = len(_OPEN)
        self._few: tuple[str, ...] | None = (_OPEN,)
        self._needles = [_OPEN.encode()]  # the few, as they stand in encoded JSON
        # The lengths of the spellings, by their beginning, and longest first.
        self._lengths: dict[str, tuple[int, ...]] = {_OPEN[:SHORTEST]: (len(_OPEN),)}

    def add(self, text: str, marker: str) -> None:
        """Other threads may be reading, so each step leaves the register sound."""
        if text in self.markers:
            return
        self.markers[text] = marker
        self.longest = max(self.longest, len(text))
        lengths = {*self._lengths.get(text[:SHORTEST], ()), len(text)}
        self._lengths[text[:SHORTEST]] = tuple(sorted(lengths, reverse=True))
        if self._few is None or len(self._few) >= _FEW:
            self._few = None
        else:
            self._needles.append(jsontext.dumps(text)[1:-1])
            self._few += (text,)

    def may_be_in(self, data: bytes) -> bool:
        return self._few is None or any(map(data.__contains__, self._needles))

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        """Where the secrets are. Thousands of saved tokens take no longer than a hundred."""
        if (few := self._few) is None:
            starts: Iterable[int] = range(len(text))
        else:
            starts = sorted({at for each in few for at in _places(each, text)})
        end = 0
        for start in starts:
            for length in self._lengths.get(text[start : start + SHORTEST], ()):
                if start >= end and text[start : start + length] in self.markers:
                    end = min(start + length, len(text))
                    yield start, end

    def masked(self, text: str) -> str:
        pieces: list[str] = []
        position = 0
        for start, end in self.spans(text):
            pieces += text[position:start], self.markers[text[start:end]]
            position = end
        return "".join([*pieces, text[position:]])


def _places(part: str, text: str) -> Iterator[int]:
    at = -1
    while (at := text.find(part, at + 1)) >= 0:
        yield at


_register = _Register()
_lock = threading.Lock()


def looks_secret(name: str) -> bool:
    words = (word.lower() for word in _WORD.findall(name))
    return any(word in _WORDS or word.endswith(_ENDINGS) for word in words)


def add(name: str, value: str) -> None:
    value = value.strip()
    if len(value) < SHORTEST or value in ("true", "false", "null"):
        return
    with _lock:
        if value not in _register.markers:
            for form, spell in _FORMS.items():
                _register.add(spell(value), f"{_OPEN}{name}{form and ':'}{form}]")


def add_if_in_url(name: str, value: str) -> None:
    """A URL that holds a password or a key is a secret, whatever its variable is called."""
    try:
        url = urlsplit(value.strip())
        parts = {key: item for key, item in parse_qsl(url.query) if is_key_parameter(key)}
        parts["password"] = unquote(url.password or "")
    except ValueError:
        return
    if url.netloc and any(parts.values()):
        add(name, value)
        for key, part in parts.items():
            add(f"{name}.{re.sub(r'[^A-Za-z0-9]', '_', key)}", part)


def is_key_parameter(name: str) -> bool:
    return looks_secret(name) or name.lower() in ("code", "sig", "subscription")


def may_be_in(data: bytes) -> bool:
    """A quick test on encoded JSON: False means that `mask` would change nothing."""
    return _register.may_be_in(data)


def mask(value: Any) -> Any:
    register = _register
    if isinstance(value, dict | list) and not may_be_in(jsontext.dumps(value)):
        return value

    def masked(item: Any) -> Any:
        if isinstance(item, str):
            return register.masked(item)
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
    offset = max(0, start - _register.longest)
    for first, last in _register.spans(text[offset : end + _register.longest]):
        if offset + first < start < offset + last:
            start = offset + first
        if offset + first < end < offset + last:
            end = offset + last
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
