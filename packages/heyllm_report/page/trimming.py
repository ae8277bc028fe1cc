"""Keeps an HTML report small enough for a browser, by cutting the longest texts."""

from collections.abc import Iterator
from typing import Any

from heyllm_core.model.values import JsonObject
from heyllm_core.text.display import count

_ROOM = 30_000_000  # characters
_FAVOURED_SHARES = 10  # beside 1 for a case that needs no attention
_SHORTEST = 200


class Trimmer:
    def __init__(self, cases: int, favoured: int) -> None:
        self._share = _ROOM // max(1, cases + favoured * (_FAVOURED_SHARES - 1))
        self._room_for_shared = _ROOM // 10
        self._cases = self._prompts = 0

    def fitted(self, body: JsonObject, is_favoured: bool) -> JsonObject:
        room, lengths = self._room(is_favoured), sorted(_lengths(body))
        if sum(lengths) <= room:
            return body
        # The short texts stay whole, and the long ones share what is left.
        while lengths[0] * len(lengths) <= room:
            room -= lengths.pop(0)
        most = max(_SHORTEST, room // len(lengths))
        self._cases += lengths[-1] > most
        return dict(_cut(body, most))

    def shared(self, text: str, is_favoured: bool) -> str:
        """A text that many cases may show stays whole, until there are too many such texts."""
        most = max(_SHORTEST, self._room_for_shared, self._room(is_favoured) // 2)
        self._room_for_shared -= len(text)
        self._prompts += len(text) > most
        return str(_cut(text, most))

    def notes(self) -> list[str]:
        cut = [(self._cases, "case"), (self._prompts, "system prompt")]
        named = " and ".join(count(number, noun) for number, noun in cut if number)
        said = f"Long texts of {named} were cut, so that this page opens"
        return [f"{said}; --report json has them whole."] if named else []

    def _room(self, is_favoured: bool) -> int:
        return self._share * (_FAVOURED_SHARES if is_favoured else 1)


def _lengths(value: Any) -> Iterator[int]:
    if isinstance(value, str):
        yield len(value)
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _lengths(item)


def _cut(value: Any, most: int) -> Any:
    if isinstance(value, dict):
        return {key: _cut(item, most) for key, item in value.items()}
    if isinstance(value, list):
        return [_cut(item, most) for item in value]
    if not isinstance(value, str) or len(value) <= most:
        return value
    return f"{value[: most // 2]}\n[{len(value) - most:,} characters cut]\n{value[-most // 2 :]}"
