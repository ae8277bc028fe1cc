"""Decides which values of variables are secrets. The first row that applies counts.

the value                        the name, or the place where the suite uses it   is masked
a placeholder, or a path         any                                              never
looks random                     suggests a secret in any way                     always
any but a word or a number       is a credential's place, or ends like a key's    unless public
a word                           is a credential's place, or a password's         unless public
neither words nor a URL          suggests a secret in any way                     unless public
one long random token            any but that of an id, a hash or a model         unless public

The credentials within a URL or a connection string are secrets too. A value is public if the
project's code, prompts or tests hold it, and not as a password or a key. Masking it would hide
nothing, and a machine without the variable could not replay what was masked.
"""

import contextlib
import functools
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.parse import unquote

from heyllm_core.runtime import project_tree
from heyllm_core.text import encoding, secrets
from heyllm_core.text.key_shapes import is_a_placeholder, looks_random

_PASSWORD = re.compile(r"pass(word|wd|phrase)?|pwd?|pin|secret|\w+password")
_KEY = re.compile(r"\w*(key|token)|dsn|credentials?|pat|jwt|cookie|auth|authorization")
_IDENTIFIERS = frozenset(
    "id ids sha hash commit revision rev ref version model name host hostname tag digest checksum "
    "branch bucket project org organization index deployment public publishable uuid".split()
)
_SUFFIXES = frozenset(
    "prod production dev development staging stage test live local old new base v value".split()
)
_WORD = re.compile(r"[A-Za-z][a-z]{0,9}|[A-Z]{1,10}|\d{1,5}")
_WORDS = re.compile(r"(?:(?:[A-Z]?[a-z]++|[A-Z]++)\d{0,4}+|\d{1,8}+[a-z]{0,3}+)(?:[-_./:@, ]+|$)")
_TOKEN = re.compile(r"\w[\w+/=.~-]{19,}")
_FIELD = re.compile(r'"([\w-]+)": *"([^"]+)"|(?<![\w-])([\w-]+)=([^\s;&]+)')
_LISTED_FIELD = re.compile(_FIELD.pattern.replace(r"[^\s;&]+", "[^;]+"))
# A user and a password: in a URL, and as Go's MySQL driver and Oracle's have them.
_BEFORE_THE_HOST = (
    re.compile(r"://([^\s/:@]*)(?::(?!\d+/)([^\s?]*))?@"),
    re.compile(r"^(\w+):(\S+)@(?:tcp|unix)\("),
    re.compile(r":thin:(\w+)/(\S+)@"),
)
_WRITTEN_BY_HAND = re.compile(
    r"\.(md|txt|ya?ml|jsonl?|[ct]sv|py|[cm]?[jt]sx?|go|rb|j2|jinja2?|prompt)$"
)
_BESIDE_A_SECRET = re.compile(rb"(?i)passw|pwd|secret|token|key|://")
_LARGEST_FILE = 4 * 1024 * 1024


def register(name: str, value: str, root: Path, *, by_place: bool = False) -> bool:
    """Whether it is a secret. `by_place` says that it is used as a credential."""
    value = value.strip()
    if len(value) < secrets.SHORTEST or _is_a_path(name, value):
        secrets.add_dummy(name, value)
        return False
    is_a_url = "://" in value
    parts = [
        register(f"{name}.{field}", part, root, by_place=is_a_url)
        for field, part in _credentials_in(value)
    ]
    if token := _token_in_path(value):
        secrets.add(secrets.name_for(f"{name}.path", token), token, unless=_is_public(token, root))
    # All of a URL with a password is hidden, since it tells where that password is of use.
    by_place |= is_a_url and any(parts)
    is_sure = looks_random(value) and (by_place or _may_name_a_secret(name, value))
    is_secret = is_sure or _may_be_secret(name, value, by_place=by_place)
    if is_secret:
        unless = None if is_sure else _is_public(value, root)
        secrets.add(secrets.name_for(name, value), value, unless=unless)
    else:
        secrets.add_dummy(name, value)
    return is_secret


def ends_like_a_secret(name: str) -> bool:
    return _names_a_password(name) or bool(_KEY.fullmatch(_last_word(name)))


def names_a_credential(field: str) -> bool:
    """For a header or a field of a request, where some keys only tell requests apart."""
    return ends_like_a_secret(field) and {"cache", "idempotency"}.isdisjoint(
        secrets.words_in(field)
    )


def _names_a_password(name: str) -> bool:
    return bool(_PASSWORD.fullmatch(_last_word(name)))


def _last_word(name: str) -> str:
    return next((word for word in reversed(secrets.words_in(name)) if word not in _SUFFIXES), "")


def _may_name_a_secret(name: str, value: str) -> bool:
    """A URL under a name such as AUTH_URL is an address, even if it holds an id."""
    return ends_like_a_secret(name) if "://" in value else secrets.looks_secret(name)


def _may_be_secret(name: str, value: str, *, by_place: bool) -> bool:
    if is_a_placeholder(value):
        return False
    words = secrets.words_in(name)
    if by_place or (_names_a_password(name) and not (value.isdigit() and _WORD.fullmatch(value))):
        return True
    if ends_like_a_secret(name) or "password" in words:
        return not _WORD.fullmatch(value)
    if secrets.looks_secret(name):
        return "://" not in value and bool(_WORDS.sub("", value))
    is_a_token = _TOKEN.fullmatch(value) and looks_random(value)
    return bool(is_a_token) and _IDENTIFIERS.isdisjoint(words)


def _is_a_path(name: str, value: str) -> bool:
    """A password, or a key in Base64, may start with a slash too."""
    if not value.startswith(("/", "~/", "./", "../")):
        return False
    is_doubtful = looks_random(value) or _names_a_password(name)
    return not is_doubtful or os.path.exists("/" + value.split("/")[1])


def _credentials_in(value: str) -> Iterator[tuple[str, str]]:
    """Each with a name for it, from a URL, a connection string or JSON."""
    is_a_list = ";" in value and "://" not in value  # Its values may hold spaces.
    for found in (_LISTED_FIELD if is_a_list else _FIELD).finditer(value):
        field = found[1] or found[3]
        if ends_like_a_secret(field) or ("://" in value and secrets.is_key_parameter(field)):
            yield re.sub(r"\W", "_", field), found[2] or unquote(found[4])
    for pattern in _BEFORE_THE_HOST:
        if (login := pattern.search(value)) and (login[2] or looks_random(login[1])):
            yield "password", unquote(login[2] or login[1])
            break


def _token_in_path(value: str) -> str | None:
    """A webhook or a gateway may have its key there."""
    path = value.partition("://")[2].partition("?")[0].split("/")[1:]
    return next((part for part in reversed(path) if looks_random(part)), None)


def _is_public(value: str, root: Path) -> Callable[[], bool]:
    """The files are searched only if the value ever turns up."""
    return functools.cache(lambda: _stands_in_the_project(value, root))


def _stands_in_the_project(value: str, root: Path) -> bool:
    word = encoding.encode(value)
    alone = re.compile(rb"(?<![A-Za-z0-9])%b(?![A-Za-z0-9])" % re.escape(word))
    for name in filter(_WRITTEN_BY_HAND.search, project_tree.own_files(root)):
        with contextlib.suppress(OSError):
            path = root / name
            is_readable = path.is_file() and path.stat().st_size <= _LARGEST_FILE
            data = path.read_bytes() if is_readable else b""
            for line in filter(alone.search, data.splitlines() if word in data else ()):
                # A suite in JSON may be one long line, so only what comes just before counts.
                before = line[: line.index(word)][-40:]
                if not _BESIDE_A_SECRET.search(before):
                    return True
    return False
