"""Recognises a credential by its shape, when nothing says where it came from.

Nobody could put such a value back, so it gets no marker. It keeps its prefix, length and
punctuation, and its letters and digits are overwritten. Every machine writes the same, and no check
is ever run on what was overwritten.
"""

import re
from collections.abc import Collection, Iterator

# The shapes of well-known vendors' keys.
KEY_SHAPE = re.compile(r"\b(?:sk-[\w-]{16,}|AIza[\w-]{30,}|(?:gsk|hf|xai|r8)[-_][A-Za-z0-9]{24,})")
KEY_IN_YAML = "looks like an API key; keep it in the environment"
_FILLER, _MADE_UP = "MASKED", "k7Qx2mZ9vR4tB8nW"
# Values that stand where a secret would, and are none.
_PLACEHOLDERS = frozenset(
    "admin changeme default dummy empty example fake false guest local lm-studio mock mysql none "
    "not-needed null ollama pass password placeholder postgres redis root secret test testing "
    "token true unset unused user xxxx".split()
)

_AN_EXAMPLE = re.compile(
    r"(?i)(my|your|the|some|example|test|db)[-_]?(pass(word)?|pwd|secret|(api[-_]?)?key|token)"
    r"([-_]here)?|(?-i:\$\{?[A-Z_]+\}?)|[*x.]+"
)
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))"
# In each, the last group that matches is the secret. Those named `random` must also look so.
# Few runs need this pattern, so it is compiled on first use.
_SHAPES = (
    _START + r"(?:(?:sk-|[sr]k_(?:live|test)_|whsec_|AIza|gsk_|hf_|xai-|r8_|gh[pousr]_|github_pat_"
    r"|glpat-|xox[abeprs]-|npm_|SG\.|ya29\.)(?P<random>[\w-]{16,}(?:\.[\w-]{16,})?)"
    r"|A[KS]IA([A-Z0-9]{16})\b"
    r"|eyJ[\w-]{8,}\.eyJ([\w-]{8,}\.[\w-]{8,})"
    r"|(?:Bearer|Basic) (?P<random_in_header>[\w+/.~-]{16,}))"
    r"|(?<=[?&])(?:api_?[kK]ey|key|access_token|token|password|client_secret)="
    r"(?P<random_in_url>[\w%.~-]{16,})"
    r"|://[^\s/:@\[\]\"]*:(?P<password>[^\s/@?#\[\]{}<>\"\\]{4,})@"
    r"|BEGIN [A-Z ]{0,20}PRIVATE KEY-----((?:(?!-----)[\w+/=:,\s\\-]){32,})"
)
# Every shape holds one of these. Looking for them is many times quicker than the pattern.
_HINTS = re.compile(
    rb"-(?:(?<=sk-)|(?<=xai-)|(?<=glpat-)|(?<=xox.-)|(?<=KEY-))"
    rb"|_(?:(?<=[sr]k_)|(?<=whsec_)|(?<=hf_)|(?<=r8_)|(?<=gh._)|(?<=_pat_)|(?<=npm_))"
    rb"|AIza|A[KS]IA|\.(?:eyJ|(?<=SG\.)|(?<=ya29\.))|B(?:earer|asic) |=(?=[\w%.~-]{16})|@"
)
_RUN = re.compile(r"[A-Za-z0-9]{12,}")
_UUID = re.compile(r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def looks_random(value: str) -> bool:
    """Whether it holds a long stretch that no person would have chosen."""
    for run in _RUN.findall(value):
        changes = len(re.findall(r"\d[A-Za-z]|[A-Za-z]\d", run))
        if changes >= 2 or (changes and sum(map(str.isdigit, run)) > 4):
            return True
        if len(re.findall(r"[a-z][A-Z]", run)) * 5 >= len(run):
            return True
    return bool(_UUID.search(value))


def is_a_placeholder(value: str) -> bool:
    return value.lower() in _PLACEHOLDERS or bool(_AN_EXAMPLE.fullmatch(value))


def may_be_in(data: bytes) -> bool:
    return _HINTS.search(data) is not None


def spans(text: str) -> Iterator[tuple[int, int]]:
    """Where the secret part of each credential is."""
    return (found.span(found.lastindex or 0) for found in _credentials_in(text))


def whole_spans(text: str) -> Iterator[tuple[int, int]]:
    """The same, with the prefix by which each is known."""
    return (found.span() for found in _credentials_in(text))


def _credentials_in(text: str) -> Iterator[re.Match[str]]:
    for found in re.finditer(_SHAPES, text, re.ASCII):
        secret = found[found.lastindex or 0]
        if (found.lastgroup or "").startswith("random") and not looks_random(secret):
            continue
        if found.lastgroup == "password" and is_a_placeholder(secret):
            continue
        yield found


def overwritten(text: str, secrets: Collection[str], sure: Collection[str] = ()) -> str:
    """These secrets go wherever they stand, but a plain word only in its shape or if `sure`."""
    for start, end in reversed(list(spans(text))):
        if text[start:end] in secrets:
            text = text[:start] + filled(text[start:end]) + text[end:]
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= len(_FILLER) and (secret in sure or not secret.isalpha()):
            text = text.replace(secret, filled(secret))
    return text


def filled(secret: str, filler: str = _FILLER) -> str:
    def fill(run: re.Match[str]) -> str:
        # The n of an escaped line break is no part of the secret.
        return run[1] or (filler * len(run[0]))[: len(run[0])]

    return re.sub(r"(\\[nr])|[^\W_]+", fill, secret)


def holds_an_overwritten_value(text: str) -> bool:
    return _FILLER[:4] in text


def lifelike(text: str) -> str:
    """With a made-up value for each overwritten one, which a judge would take for redacted."""
    if not holds_an_overwritten_value(text):
        return text
    for found in reversed(list(re.finditer(_SHAPES, text, re.ASCII))):
        start, end = found.span(found.lastindex or 0)
        if filled(text[start:end]) == text[start:end]:
            text = text[:start] + filled(text[start:end], _MADE_UP) + text[end:]
    return text
