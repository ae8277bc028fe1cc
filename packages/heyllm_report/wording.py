"""How ids are put in order, and how messages that say nearly the same are recognised."""

import re

_NUMBER = re.compile(r"([0-9]+)")
_PARTICULAR = re.compile(r"""(?<!\w)'[^']*'|"[^"]*"|[0-9][0-9.,]*""")
_OUTLINE = 60  # characters


def natural(text: str) -> list[tuple[int, str]]:
    """A key that puts `row-2` before `row-10`."""
    parts = _NUMBER.split(text.casefold())
    # Numbers stand at the odd places. Their length is compared first, since they may be huge.
    return [(len(part.lstrip("0")) if n % 2 else 0, part) for n, part in enumerate(parts)]


def outline(message: str) -> str:
    """The start of a message, without its numbers and quoted names."""
    return _PARTICULAR.sub("_", message[: _OUTLINE * 10])[:_OUTLINE]
