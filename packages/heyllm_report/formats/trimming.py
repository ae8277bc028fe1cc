"""Keeps an HTML report small enough for a browser, by cutting the longest texts."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from heyllm_core.model.values import JsonObject
from heyllm_core.text.display import count
from heyllm_report.formats.plain import NEEDS_ATTENTION

_ROOM = 30_000_000  # characters
_SHARE_OF_A_RED = 10  # beside 1 for a case that needs no attention
_SHORTEST = 200


class Trimmer:
    def __init__(self, statuses: Counter[str]) -> None:
        self._share = _ROOM // max(1, sum(_weight(status) * n for status, n in statuses.items()))
        self._cases = 0

    def fitted(self, case: JsonObject) -> JsonObject:
        room = self._share * _weight(case["status"])
        lengths = sorted(_lengths(case))
        if sum(lengths) <= room:
            return case
        # The short texts stay whole, and the long ones share what is left.
        while lengths[0] * len(lengths) <= room:
            room -= lengths.pop(0)
        most = max(_SHORTEST, room // len(lengths))
        self._cases += lengths[-1] > most
        return {**_cut(case, most), "id": case["id"]}

    def notes(self) -> list[str]:
        said = f"Long texts of {count(self._cases, 'case')} were cut, so that this page opens"
        return [f"{said}; --report json has them whole."] if self._cases else []


def _weight(status: str) -> int:
    return _SHARE_OF_A_RED if status in NEEDS_ATTENTION else 1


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
