"""Finds the keys, cookies and tokens in a call to a service, which no variable need hold.

Each is made known to `secrets`, so that it is also masked wherever it is quoted.
"""

import base64
import contextlib
import functools
import re
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import unquote

from heyllm_core.runtime.env_secrets import names_a_credential
from heyllm_core.suite.templates import strings
from heyllm_core.text import jsontext, secrets
from heyllm_core.text.key_shapes import filled, is_a_placeholder, looks_random

CREDENTIAL = "[credential]"  # stands for one in a request, whose length must not matter

_PASSWORD = re.compile(r"\w*(password|passwd|passphrase|secret)|pwd")
_SIGNED = ("signature", "assertion", "hmac")
_KINDS_OF_KEY = frozenset(
    "api access secret private license licence auth app application subscription consumer client "
    "signing admin master user x".split()
)
_OF_A_PAGE = frozenset("page next prev previous continuation cursor sync public".split())
_SESSION = re.compile(r"(?i)sess(ion)?([-_]?id)?$|^sid$|^jsessionid$")
_IN_A_QUERY = ("key", "sig", "code", "appid", "subscription")
_SHORTEST_QUOTED = 6
_SEVERAL = ("keys", "tokens", "secrets", "passwords")
_MAY_HIDE_ONE = re.compile(rf'(?i)\\"|(?:{"|".join(_SEVERAL)})"')  # JSON in a string, or a list
_SIGNS_IN = re.compile(r"(?i)/(log[-_]?in|sign[-_]?in|(access[-_]?)?token|auth(enticate)?)/?$")
_A_TOKEN = re.compile(r"[\w.~+/=-]{16,}", re.ASCII)
# What a service says of a password or a session, in its place.
_REMARKS = frozenset(
    "deleted expired hidden incorrect invalid missing optional redacted required revoked".split()
)
# A field's name and its value: in JSON, in GraphQL, in XML, and in a form or a URL.
_FIELD = re.compile(
    r'"(?P<json_name>[\w.-]+)"\s*:\s*(?:\{\s*"(?:value|id)"\s*:\s*)?"(?P<json>(?:[^"\\]|\\.)*+)"'
    r'|"(?P<number_name>[\w.-]+)"\s*:\s*(?P<number>\d{6,}+)(?!\.)'
    r'|(?<![\w."-])(?P<graphql_name>\w++): *"(?P<graphql>[^"\\]+)"'
    r"|<(?:\w+:)?(?P<xml_name>\w+)(?: [^<>]*)?>(?P<xml>[^<]+)(?=</)"
    r"|(?<![\w.-])(?P<form_name>[\w.-]++)=(?P<form>[^\s&;\"'<>\\]+)"
)


def is_a_credential(field: str, value: str, *, in_a_query: bool = False) -> bool:
    holds = _test_for(field, in_a_query)
    return bool(holds and value and value.lower() not in _REMARKS and holds(value))


@functools.lru_cache(maxsize=4096)
def _test_for(field: str, in_a_query: bool) -> Callable[[str], bool] | None:
    """What tells a credential among the values of this field. None if it holds none."""
    words = secrets.words_in(field)
    if not words or not _OF_A_PAGE.isdisjoint(words):
        return None
    if words[-1] in _SEVERAL:
        return _test_for(field[:-1], False) and looks_random
    if _PASSWORD.fullmatch(words[-1]):
        return bool
    if in_a_query and field.lower() in _IN_A_QUERY:
        return lambda value: looks_random(value) or (len(value) >= 16 and value.isalnum())
    if _SESSION.search(field):
        return looks_random
    if words[-1] == "key" and _KINDS_OF_KEY.isdisjoint(words[:-1]):
        return None  # It is as likely that of a file, a row or a ticket.
    return _is_a_token if names_a_credential(field) or words[-1] in _SIGNED else None


def _is_a_token(value: str) -> bool:
    token = re.sub(r"^(Bearer|Basic|Token) ", "", value)
    if re.fullmatch(r"[A-Z]{2,5}[-/_][A-Z]{2,5}", token):  # It names a pair of coins.
        return False
    return len(token.split()) == 1 and len(token) >= (12 if token.isalpha() else 8)


class Masker:
    def __init__(self, written: str = "") -> None:
        """`written` is the text of the case. A made-up password there must stay as it is."""
        self._written = written
        self._found = 0

    def fields(self, value: Any, field: str = "", *, in_a_query: bool = False) -> Any:
        """Those of a request, with CREDENTIAL in place of each."""
        if isinstance(value, dict):
            return {
                key: self.fields(item, field if key == "value" else key, in_a_query=in_a_query)
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [self.fields(item, field, in_a_query=in_a_query) for item in value]
        is_plain = isinstance(value, str) or type(value) is int
        if is_plain and is_a_credential(field, str(value), in_a_query=in_a_query):
            self._register(str(value))
            return CREDENTIAL
        return self.text(value) if isinstance(value, str) else value

    def answer(self, text: str, path: str) -> str:
        """Those that stand under no plain name are made known, and so masked later."""
        if _MAY_HIDE_ONE.search(text):
            self.fields(jsontext.loads_or(text, ""))
        if _SIGNS_IN.search(path):  # Its token may have any name, or none.
            for _, value in strings(jsontext.loads_or(text, text)):
                if _A_TOKEN.fullmatch(value.strip()) and looks_random(value):
                    self._register(value.strip())
        return self.text(text)

    def text(self, text: str) -> str:
        """Each is overwritten and keeps its shape, since the app will get it again."""

        def overwrite(found: re.Match[str]) -> str:
            form = found.lastgroup or ""
            written = found[form]
            value = jsontext.loads_or(f'"{written}"', written) if form == "json" else written
            if is_a_credential(found[f"{form}_name"], value, in_a_query=form == "form"):
                self._register(value)
                self._register(unquote(value))
                new = jsontext.dumps(filled(value)).decode()[1:-1]
                new = f'"{new}"' if form == "number" else new
            else:  # It may be a URL with a key in it.
                new = self.text(written) if form != "form" and "=" in written else written
            before, after = found.span(form)
            return text[found.start() : before] + new + text[after : found.end()]

        return _FIELD.sub(overwrite, text)

    def headers(self, headers: Mapping[str, str]) -> dict[str, str]:
        return {name: self._header(name, value) for name, value in headers.items()}

    def _header(self, name: str, value: str) -> str:
        if name == "cookie":
            return "; ".join(map(self._cookie, value.split(";")))
        if name == "set-cookie":
            lines = (line.partition(";") for line in value.split("\n"))
            return "\n".join(self._cookie(pair) + gap + rest for pair, gap, rest in lines)
        if not name.endswith("authorization") and not is_a_credential(name, value):
            return self.text(value)
        scheme, _, token = value.rpartition(" ")
        self._register(token)
        if scheme.lower() == "basic":
            with contextlib.suppress(ValueError):
                user, _, password = base64.b64decode(token).decode().partition(":")
                self._register(password or user)
        return filled(value)

    def _cookie(self, pair: str) -> str:
        name, gap, value = pair.strip().partition("=")
        if looks_random(value) or _SESSION.search(name) or secrets.looks_secret(name):
            self._register(value.strip('"'))
        return name + gap + filled(value)

    def _register(self, value: str) -> None:
        is_no_secret = is_a_placeholder(value) or filled(value) == value or value in self._written
        if len(value) >= _SHORTEST_QUOTED and not is_no_secret and value.lower() not in _REMARKS:
            self._found += 1
            secrets.make_room_for(self._found)
            secrets.add_unnamed(value)
