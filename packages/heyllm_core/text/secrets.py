"""Keeps secret values out of everything that a tool writes.

A secret is written as `[secret:NAME]`, or `[secret:NAME:FORM]` where it stood encoded. Masking
is reversible, so a replayed check sees what the model really said. Text that only looks like a
marker is escaped as `[secret::`, so that nobody can talk a tool into filling in a key.

A credential that is known only by its shape cannot be put back, and is overwritten instead.

The register is process-wide on purpose: a secret of one case is a secret in all of them.
"""

import base64
import itertools
import json
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from urllib.parse import quote, quote_plus

from heyllm_core.errors import Unverified
from heyllm_core.text import jsontext, key_shapes
from heyllm_core.text.encoding import encode

SHORTEST = 4
_FEW = 1000  # spellings; up to here, it is quickest to look for each
_OPEN = "[secret:"
_FEWEST_UNNAMED = 300
_ATTEMPTS_AT_ONCE = 16
_LONGEST_SHAPE = 4000  # as long as a private key
_SHORTEST_ANYWHERE = 8  # A shorter doubtful value is masked only as a whole word.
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
    "type": "model call relay service tunnel tool http process stage reducer".split(),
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
        self.values: dict[str, str] = {}  # of variables, by the name in their marker
        # For a spelling that may be ordinary text: says whether it is public, and so no secret.
        self.doubts: dict[str, Callable[[], bool]] = {}
        self.dummies: dict[str, str] = {}
        self.unnamed: tuple[str, ...] = ()  # the latest secrets that no variable holds
        self.most_unnamed = _FEWEST_UNNAMED
        self.written: set[str] = set()  # what has a key's shape, but stands in the suite itself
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
                if start >= end and self._is_secret_at(text, start, start + length):
                    end = min(start + length, len(text))
                    yield start, end

    def _is_secret_at(self, text: str, start: int, end: int) -> bool:
        found = text[start:end]
        if found not in self.doubts:
            return found in self.markers
        around = text[max(0, start - 1) : start] + text[end : end + 1]
        if len(found) < _SHORTEST_ANYWHERE and any(map(str.isalnum, around)):
            return False
        return not self.doubts[found]()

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


def words_in(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def looks_secret(name: str) -> bool:
    return any(word in _WORDS or word.endswith(_ENDINGS) for word in words_in(name))


def add(name: str, value: str, *, unless: Callable[[], bool] | None = None) -> None:
    """`unless` is asked once the value turns up, and may say that it is no secret after all."""
    value = value.strip()
    if len(value) < SHORTEST or value in ("true", "false", "null"):
        return
    with _lock:
        if value in _register.markers and (unless or value not in _register.doubts):
            return
        for form, spell in _FORMS.items():
            if unless and spell(value) not in _register.markers:
                _register.doubts[spell(value)] = unless
            elif not unless:
                _register.doubts.pop(spell(value), None)
            _register.add(spell(value), f"{_OPEN}{name}{form and ':'}{form}]")


def name_for(variable: str, value: str) -> str:
    """The name for its marker, by which `restore` finds it. A second value gets `NAME~2`."""
    with _lock:
        names = (f"{variable}~{n}" if n > 1 else variable for n in itertools.count(1))
        return next(name for name in names if _register.values.setdefault(name, value) == value)


def add_dummy(variable: str, value: str) -> None:
    """A value that is no secret, but fills the markers that another machine wrote."""
    _register.dummies.setdefault(variable, value)


def allow_as_written(value: Any) -> None:
    """A made-up key in the suite itself, as in a test of redaction, is left as it is."""
    if key_shapes.may_be_in(jsontext.dumps(value)):
        _register.written |= _unnamed_in(value)


def is_key_parameter(name: str) -> bool:
    return looks_secret(name) or name.lower() in ("code", "sig", "subscription")


def add_unnamed(value: str) -> None:
    """For a secret that no variable holds, such as a header's. It is overwritten, as a shape is."""
    with _lock:
        if value not in _register.markers:
            latest = _register.unnamed[1 - _register.most_unnamed :]
            _register.unnamed = (*(each for each in latest if each != value), value)


def make_room_for(unnamed: int) -> None:
    """One attempt has met so many, and none may be forgotten before its result is written."""
    _register.most_unnamed = max(_register.most_unnamed, _ATTEMPTS_AT_ONCE * unnamed)


def masked_again(masked: Any) -> Any:
    """Overwrites the secrets that have become known since."""
    if not may_be_in(jsontext.dumps(masked)):
        return masked
    return _overwritten(masked, _unnamed_in(masked) - _register.written)


def may_be_in(data: bytes) -> bool:
    """A quick test on encoded JSON: False means that `mask` would change nothing."""
    if _register.may_be_in(data) or key_shapes.may_be_in(data):
        return True
    return any(encode(each) in data for each in _register.unnamed)


def mask(value: Any) -> Any:
    if isinstance(value, dict | list) and not may_be_in(jsontext.dumps(value)):
        return value
    marked = with_markers(value)
    return _overwritten(marked, _unnamed_in(marked) - _register.written)


def with_markers(value: Any) -> Any:
    """Masks only what `restore` can put back."""
    register = _register

    def masked(item: Any) -> Any:
        if isinstance(item, str):
            return register.masked(item)
        # A PIN that a model passes to a tool is a number. Short ones are counts by chance.
        marker = register.masked(str(item)) if type(item) is int and item > 99_999 else ""
        return f"{marker[:-1]}:number]" if _MARKER.fullmatch(marker) else item

    return _map(value, masked)


def refilled(masked: Any, source: Any) -> Any:
    """Puts back the overwritten values that `source` holds, as a request does for its reply."""
    if not may_be_in(jsontext.dumps(source)):
        return masked
    found = sorted(_unnamed_in(with_markers(source)), key=lambda each: (-len(each), each))

    def refill(text: str) -> str:
        for secret in found:
            text = text.replace(key_shapes.filled(secret), secret)
        return text

    return map_texts(masked, refill) if found else masked


def _unnamed_in(value: Any) -> set[str]:
    found: set[str] = set()

    def note(text: Any) -> Any:
        if type(text) is int and str(text) in _register.unnamed:
            found.add(str(text))
        if not isinstance(text, str):
            return text
        found.update(each for each in _register.unnamed if each in text)
        if key_shapes.may_be_in(encode(text)):
            found.update(text[start:end] for start, end in key_shapes.spans(text))
        return text

    _map(value, note)
    return found


def _overwritten(value: Any, found: set[str]) -> Any:
    if not found:
        return value
    sure = found.intersection(_register.unnamed)

    def overwrite(item: Any) -> Any:
        is_text = isinstance(item, str) or (type(item) is int and str(item) in sure)
        return key_shapes.overwritten(str(item), found, sure) if is_text else item

    return _map(value, overwrite)


def restore(value: Any, lookup: Callable[[str], str | None]) -> Any:
    """Undo `mask`, taking the values from `lookup` or from the variables that are known."""

    def original(marker: re.Match[str]) -> str:
        if (text := _unmasked(marker, lookup)) is None:
            name = marker[1].partition("~")[0]
            raise Unverified(
                f"the secret {name} was masked and cannot be restored; set {name} or, if a case "
                "saved it, keep it out of what is judged (see replyPath)"
            )
        return text

    return _replace_markers(value, original)


def _unmasked(marker: re.Match[str], lookup: Callable[[str], str | None]) -> str | None:
    name, form = marker[1], marker[2] or ""
    if name is None:
        return _OPEN
    variable = name.partition("~")[0]
    secret = _register.values.get(name) or _register.values.get(variable)
    secret = secret or _register.dummies.get(variable)
    if not secret and (secret := lookup(variable)):
        add(variable, secret)
    return _FORMS[form](secret.strip()) if secret and form in _FORMS else None


def _replace_markers(value: Any, replace: Callable[[re.Match[str]], str]) -> Any:
    if not value or _OPEN.encode() not in jsontext.dumps(value):
        return value

    def replaced(item: Any) -> Any:
        if not isinstance(item, str):
            return item
        whole, text = _MARKER.fullmatch(item), _MARKER.sub(replace, item)
        return int(text) if whole and whole[2] == "number" and text.isdecimal() else text

    return _map(value, replaced)


def as_masked_here(stored: Any, lookup: Callable[[str], str | None]) -> Any:
    """What was stored on another machine, or by another release, as we would store it now."""

    def renewed(item: Any) -> Any:
        if not isinstance(item, str):
            return mask(item)
        # A marker that cannot be filled here, such as that of a saved value, stays as it is.
        kept = [each for each in _MARKER.finditer(item) if _unmasked(each, lookup) is None]
        if not kept:
            return mask(restore(item, lookup))
        pieces: list[str] = []
        position = 0
        for marker in kept:
            pieces += str(renewed(item[position : marker.start()])), marker[0]
            position = marker.end()
        return "".join([*pieces, str(renewed(item[position:]))])

    return _map(stored, renewed) if may_be_in(jsontext.dumps(stored)) else stored


def comparable(masked: Any) -> Any:
    """Without what differs between machines, such as the name under which a secret was found."""
    if not may_be_in(jsontext.dumps(masked)):
        return masked
    nameless = _replace_markers(masked, lambda marker: f"{_OPEN}]" if marker[1] else marker[0])
    return _overwritten(nameless, _unnamed_in(nameless))


def with_words_restored(masked: Any, but_those_in: Any) -> Any:
    """Puts back each doubtful secret that is a word or two, unless the other value has it too."""
    others = jsontext.dumps(but_those_in).decode(errors="replace")

    def word(marker: re.Match[str]) -> str:
        value = _register.values.get(marker[1], "")
        is_a_word = value in _register.doubts and re.fullmatch(
            r"[A-Za-z][a-z]{1,9}([-_ ][a-z]{1,10})?", value
        )
        return value if is_a_word and not marker[2] and marker[0] not in others else marker[0]

    return _replace_markers(masked, word)


def widen(text: str, start: int, end: int) -> tuple[int, int]:
    """Move the ends of a cut out of any secret, since half of one would escape masking."""
    reach = max(_register.longest, _LONGEST_SHAPE)
    offset = max(0, start - reach)
    window = text[offset : end + reach]
    spans = list(_register.spans(window))
    for each in _register.unnamed:
        spans += ((at, at + len(each)) for at in _places(each, window))
    if key_shapes.may_be_in(encode(window)):
        spans += key_shapes.whole_spans(window)
    for first, last in spans:
        if offset + first < start < offset + last:
            start = offset + first
        if offset + first < end < offset + last:
            end = offset + last
    return start, end


def map_texts(value: Any, change: Callable[[str], str]) -> Any:
    return _map(value, lambda item: change(item) if isinstance(item, str) else item)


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
