"""JavaScript regular expressions, run by the `regex` package under a time limit."""

import functools
import re
from collections.abc import Mapping
from typing import Any
from unicodedata import is_normalized, normalize

from heyllm_core.errors import Unverified

TIME_LIMIT = 5.0
_MAX_REPEAT = 100_000

_TOKEN = re.compile(
    r"\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|\\u\{[0-9a-fA-F]+\}|\\[pP]\{[^}]*\}|\\k<\w+>"
    r"|\\c[A-Za-z]|\\.|\{[0-9]+(?:,[0-9]*)?\}|\[\^?\]?|.",
    re.DOTALL,
)
_BREAKS = r"\n\r\u2028\u2029"
# JavaScript keeps these to ASCII. The negations are spelt out so that they work inside [...].
_CLASSES = {
    r"\d": "0-9",
    r"\w": "A-Za-z0-9_",
    r"\D": r"\x00-/:-\U0010ffff",
    r"\W": r"\x00-/:-@\[-\^`\{-\U0010ffff",
}
_IN_ANY_SCRIPT = {r"\d": r"\p{Nd}", r"\w": r"\p{L}\p{M}\p{Nd}_"}
# JavaScript's \b knows only ASCII words, so \bété\b could never match. Ours also stands at the
# edge of any other word, and beside each letter of a script that puts no spaces between words.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\u30fc]"
_WORD_EDGE = rf"(?:(?a:\b)|\b|(?<={_UNSPACED})|(?={_UNSPACED}))"
_KNOWN_LETTERS = "bBdDfnrsStuvwWx"


class BadPattern(ValueError):
    pass


class Pattern:
    def __init__(self, source: str, flags: str, classes: Mapping[str, str] = _CLASSES) -> None:
        import regex

        if unknown := set(flags) - set("dgimsuvy"):
            raise BadPattern(f"unknown flag '{min(unknown)}'; use i, m, s or u")
        self.shown = f"/{source}/{flags}"
        self._source, self._flags = source, flags
        translated, self._has_conditions = _translate(normalize("NFC", source), flags, classes)
        if "y" in flags:
            translated = rf"\A(?:{translated})"
        try:
            self._compiled = regex.compile(translated, regex.V0 | (regex.I if "i" in flags else 0))
        except (regex.error, RecursionError, OverflowError, ValueError) as error:
            raise BadPattern(getattr(error, "msg", None) or "it is too complex") from error

    def search(self, text: str) -> Any:
        try:
            found = self._compiled.search(text, timeout=TIME_LIMIT)
            if found or is_normalized("NFC", text):
                return found
            return self._compiled.search(normalize("NFC", text), timeout=TIME_LIMIT)
        except (TimeoutError, MemoryError) as error:
            raise self._too_slow() from error

    def search_for_absence(self, text: str) -> Any:
        """In a pattern with letters beyond ASCII, \\w and \\d are meant to cover those too."""
        found = self.search(text)
        if found or not any(char.isalpha() and not char.isascii() for char in self._source):
            return found
        return self._in_any_script.search(text)

    @functools.cached_property
    def _in_any_script(self) -> "Pattern":
        return Pattern(self._source, self._flags, _CLASSES | _IN_ANY_SCRIPT)

    def blank(self, text: str) -> str:
        """`text` without any match."""
        try:
            return str(self._compiled.sub("", text, timeout=TIME_LIMIT))
        except (TimeoutError, MemoryError) as error:
            raise self._too_slow() from error

    def spans(self, text: str) -> list[range]:
        try:
            found = self._compiled.finditer(text, timeout=TIME_LIMIT)
            return [range(*each.span()) for each in found]
        except (TimeoutError, MemoryError) as error:
            raise self._too_slow() from error

    def _too_slow(self) -> Unverified:
        return Unverified(f"the pattern {self.shown} ran past {TIME_LIMIT:g} s; simplify it")

    @property
    def matches_anything(self) -> bool:
        """True of `.*` or `yes|`: with no anchors, matching nothing means matching everywhere."""
        return not self._has_conditions and self.search("") is not None


@functools.lru_cache(maxsize=1024)
def compile_pattern(source: str, flags: str = "") -> Pattern:
    return Pattern(source, flags)


def _translate(source: str, flags: str, classes: Mapping[str, str]) -> tuple[str, bool]:
    """The pattern in `regex` syntax, and whether it has anchors or lookarounds."""
    if inline := re.match(r"\(\?([ims]+)\)", source):
        flags += inline[1]
    outside = {
        ".": "(?s:.)" if "s" in flags else f"[^{_BREAKS}]",
        "^": f"(?<![^{_BREAKS}])" if "m" in flags else r"\A",
        "$": f"(?![^{_BREAKS}])" if "m" in flags else r"\Z",
        r"\b": _WORD_EDGE,
        r"\B": r"(?a:\B)",
        "[]": "(?!)",
        "[^]": "(?s:.)",
        "{": r"\{",  # `regex` would read {e} as fuzzy matching, and {,3} as a count
        **{escape: f"[{members}]" for escape, members in classes.items()},
    }
    parts: list[str] = []
    in_class = False
    conditions = bool(re.search(r"\(\?<?[=!]", source))
    for token in _TOKEN.findall(source):
        if in_class:
            in_class = token[-1] != "]" or token[0] == "\\"
            parts.append("\\" + token if token[0] == "[" else classes.get(token) or _atom(token))
        elif token in outside:
            conditions |= token in ("^", "$", r"\b", r"\B")
            parts.append(outside[token])
        else:
            in_class = token[0] == "["
            parts.append(_atom(token))
    return "".join(parts), conditions


def _atom(token: str) -> str:
    if token[0] == "{" and any(int(n) > _MAX_REPEAT for n in re.findall(r"\d{1,9}", token)):
        raise BadPattern(f"a count may be at most {_MAX_REPEAT}")
    if token[0] != "\\" or len(token) == 1:
        return token
    letter = token[1]
    if token.startswith(r"\u{"):
        return rf"\U{int(token[3:-1], 16):08x}"
    if letter == "u" and len(token) == 12:
        try:
            return bytes.fromhex(token[2:6] + token[8:]).decode("utf-16-be")
        except ValueError as error:
            raise BadPattern(f"{token} is not a character") from error
    if len(token) > 2:
        if letter == "c":
            return rf"\x{ord(token[2]) % 32:02x}"
        return r"\g" + token[2:] if letter == "k" else token
    if letter.isascii() and letter.isalpha() and letter not in _KNOWN_LETTERS:
        # JavaScript would read \A as a plain A, so a check for absence could never fail.
        raise BadPattern(f"{token} means nothing in JavaScript syntax; anchors are ^ and $")
    return token
