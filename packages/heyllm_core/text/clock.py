"""Tells whether a word in a request was read from the clock."""

import datetime
import re
import time

from heyllm_core.text.words import DATE

_DAY = 86_400
_RECENT = 1800  # seconds
_JUST_NOW = 180  # seconds
_FARTHEST = 800  # days; a number that lies farther from now is taken for no time
_EPOCH = re.compile(r"(\d{10})(\d{3}|\.\d+)?")
_TIME = re.compile(r"(\d\d):(\d\d):\d\d(\.\d+)?")
_HOUR_AND_MINUTE = re.compile(r"(\d\d?):?(\d\d)")
_ISO_DATE = re.compile(r"(\d{4})([-/]?)(\d\d)\2(\d\d)(T\d{6}Z?)?")


def is_the_present(word: str, *, is_data: bool = False) -> bool:
    """Whether it tells the present time, which two runs in a row would have alike."""
    now = time.time()
    if found := _EPOCH.fullmatch(word):
        return abs(int(found[1]) - now) < _DAY
    if found := _TIME.fullmatch(word):
        seconds = int(found[1]) * 3600 + int(found[2]) * 60
        zones = (time.localtime(now), time.gmtime(now))
        return any((t.tm_hour * 3600 + t.tm_min * 60 - seconds) % _DAY < _RECENT for t in zones)
    found = DATE.fullmatch(word)
    # In data, a bare date may well be a fact that happens to fall on today.
    if not found or (is_data and not found["time"]):
        return False
    date = word.removesuffix(found["time"] or "")
    numbers = sorted(map(int, re.findall(r"\d+", date)))
    return any(
        numbers == sorted([day.year, day.month, day.day])
        or (numbers == [day.day, day.year] and day.ctime()[4:7] in date)
        for day in _todays()
    )


def days_from_now(word: str) -> list[int]:
    """How far off a date or a time is, by this machine's calendar and by UTC. Empty if unknown."""
    if found := _EPOCH.fullmatch(word):
        days = (int(found[1]) - time.time()) / _DAY
        by_date = int(found[1]) // _DAY - int(time.time()) // _DAY
        return [round(days), by_date] if abs(days) < _FARTHEST else []
    written = DATE.fullmatch(word)
    if found := _ISO_DATE.fullmatch(word.removesuffix(written["time"] or "") if written else word):
        try:
            date = datetime.date(int(found[1]), int(found[3]), int(found[4]))
        except ValueError:
            return []
        offsets = [(date - today).days for today in _todays()]
        return offsets if abs(offsets[0]) < _FARTHEST else []
    return [0] if is_the_present(word) else []


def _todays() -> tuple[datetime.date, datetime.date]:
    now = time.time()
    in_utc = datetime.datetime.fromtimestamp(now, datetime.UTC)
    return datetime.date.fromtimestamp(now), in_utc.date()


def time_of_day(word: str) -> str:
    """As it is written; for a number, in seconds. Empty if it has none."""
    if found := _EPOCH.fullmatch(word):
        return f"{int(found[1]) % _DAY}{found[2] or ''}"
    if found := DATE.fullmatch(word):
        return found["time"] or ""
    return word.partition("T")[2]


def has_another_time(word: str) -> bool:
    """Whether it has a time of day, and that is not the present one."""
    now = time.time()
    if found := _EPOCH.fullmatch(word):
        return (now - int(found[1])) % _DAY > _JUST_NOW
    if not (found := _HOUR_AND_MINUTE.search(time_of_day(word))):
        return False
    minutes = int(found[1]) * 60 + int(found[2])
    zones = (time.localtime(now), time.gmtime(now))
    return all((t.tm_hour * 60 + t.tm_min - minutes) * 60 % _DAY > _JUST_NOW for t in zones)
