"""Finds numbers in a text, without taking a part of one for the whole."""

import re
from unicodedata import normalize

_STARTS_WITH_A_NUMBER = r"[-+\u2212]?\.?\d"
_ENDS_WITH_A_NUMBER = (
    r"(?:^|[^\w.,/-]|^-|\d/)(\d[\d.,]*)(?<=\d)\Z"  # but not with an id, such as A-1
)

_THOUSANDS = r"(?:[ '\u00a0\u2009\u202f]|\{,\})"
# Before 5: the 2 of 25, the 2. of 2.5, the point of .5, or a minus sign but no hyphen.
_LEADS_IN = r"(?:\d|\d[.,]|(?<![\w.])\.|(?<![\w-])[-\u2212\u2013][$€£]?)\Z"
# After 5: the 0 of 50, the .5 of 5.5 or the e3 of 5e3, but not the zeros of 5.00.
_GOES_ON = rf"\d|(?!\.0{{1,2}}(?![.,]?\d))[.,]\d|[eE][-+]?\d|{_THOUSANDS}\d{{3}}(?!\d)"
# A fraction, a power, a root, a time or a multiple has another value than any number in it.
_OVER = r" ?[/\u2044\u2215^] ?|\*\*"
_ROOT_OR_PI = r"[\u221a\u221b\u03c0]|\\(?:sqrt|pi)"
_PART_BEFORE = (
    rf"(?:[\d\u03c0](?:{_OVER})|\^\{{?|[\u221a\u221b]\(?|\\(?:[dt]?frac|sqrt)\{{|\}}\{{)\Z"
)
_PART_AFTER = (
    rf"(?:{_OVER})\{{?\d|{_ROOT_OR_PI}|/[a-z]\b(?<![ghlms])| ?[x\u00d7] ?10\^"
    r"| ?[\u00bc-\u00be\u2150-\u215e]|[\u00b2\u00b3\u2074-\u2079]| \d/\d"
    r"|(?:[kKMB]|bn| (?i:hundred|thousand|[mb]illion|trillion))\b"
)
_TIME = re.compile(r"(?<![\d:])\d\d?:(?!00)[0-5]\d(?!\d)")
_DATE = r"\d+/\d+/\d+"
_MORE_DECIMALS = r"0*[1-9]|[.,]\d|0*[eE][-+]?\d"

# A list such as 3,5,7 or [41,42], a date or a version is several numbers, and not one long one.
_RUN = r"(?<![\d.,])\[?\d+(?:[.,]\d+)+"
_ONE_NUMBER = r"\d+[.,]\d+|\d{1,3}(?:,\d{2,3})*,\d{3}(?:\.\d+)?|\d{1,3}(?:\.\d{3})+(?:,\d+)?"


_ANY_NUMBER = re.compile(
    r"(?P<sign>(?<![\w)%-])[-\u2212\u2013][$€£¥₹]?)?"
    rf"(?P<digits>(?<![\w.])\.\d+|\d{{1,3}}(?:{_THOUSANDS}\d{{3}}(?!\d))+(?:[.,]\d+)?"
    r"|\d+(?:[.,]\d+)*)"
    r"(?P<power>[eE][-+]?\d{1,2}(?!\d))?"
)
_IN_ENGLISH = r"\d*\.?\d+|[1-9]\d{0,2}(?:,\d{2,3})*,\d{3}(?:\.\d+)?"
_MOST_DIGITS = 1000
# A fraction, an exponent, or a minus that may be a dash; and what would multiply the number.
_UNCLEAR_BEFORE = re.compile(r"(?:\d ?/ ?|\^|\S +[-\u2212\u2013] [$€£¥₹]?)\Z")
_UNCLEAR_AFTER = re.compile(r"(?:[kKMB]|bn| ?(?i:hundred|thousand|[mb]illion|trillion))\b")


def last_in(text: str) -> int | float | None:
    """None if it has no number, or if the last could be read in two ways, as 1,5 could."""
    found = [each for each in _ANY_NUMBER.finditer(text) if not _is_in_a_word(each)]
    if not found:
        return None
    last = found[-1]
    before = text[max(0, last.start() - 8) : last.start()]
    if _UNCLEAR_BEFORE.search(before) or _UNCLEAR_AFTER.match(text, last.end()):
        return None
    digits = re.sub(_THOUSANDS, "", last["digits"])
    if len(digits) > _MOST_DIGITS or not re.fullmatch(_IN_ENGLISH, digits):
        return None
    spelt = digits.replace(",", "") + (last["power"] or "")
    number = int(spelt) if spelt.isdigit() else float(spelt)
    return -number if last["sign"] else number


def _is_in_a_word(number: re.Match[str]) -> bool:
    """As the 2 of m2 or CO2 is."""
    before = number.string[max(0, number.start() - 1) : number.start()]
    return len(number[0]) == 1 and before.isascii() and before.isalpha()


def stands_alone(expected: str, text: str, *, is_forbidden: bool = False) -> bool:
    """False if `expected` occurs in `text` only with its number as part of a longer one.

    A number that is forbidden is found in a fraction or a time too, where it may be a leak.
    """
    expected = normalize("NFC", expected)
    first, last = (
        re.match(_STARTS_WITH_A_NUMBER, expected),
        re.search(_ENDS_WITH_A_NUMBER, expected),
    )
    if not first and not last:
        return True
    goes_on = re.compile(_MORE_DECIMALS if last and "." in last[1] else _GOES_ON)
    text = normalize("NFC", text)
    apart = re.sub(_RUN, _taken_apart, re.sub(_DATE, lambda date: date[0].replace("/", "|"), text))
    for found in re.finditer(f"(?={re.escape(expected)})", text):
        start, end = found.start(), found.start() + len(expected)
        if (first and _is_led_in(apart, start)) or (last and goes_on.match(apart, end)):
            continue
        if is_forbidden or not _is_a_part(apart, start if first else None, end if last else None):
            return True
    return False


def _is_a_part(text: str, start: int | None, end: int | None) -> bool:
    """`start` and `end` are the edges of what was expected, where those are digits."""
    edges = [edge for edge in (start, end) if edge is not None]
    if any(time.start() < edge < time.end() for time in _TIME.finditer(text) for edge in edges):
        return True
    if start is not None and re.search(_PART_BEFORE, text[max(0, start - 8) : start]):
        return True
    is_a_price = re.search(r"[$€£¥₹][\d.,]+\Z", text[max(0, (end or 0) - 12) : end])
    is_per_unit = is_a_price and re.match(" ?/", text[end:])
    return end is not None and not is_per_unit and bool(re.compile(_PART_AFTER).match(text, end))


def _is_led_in(text: str, start: int) -> bool:
    before = text[max(0, start - 4) : start]
    is_a_group = re.search(rf"\d{_THOUSANDS}\Z", before) and re.match(
        r"\d{3}(?!\d)", text[start:][:4]
    )
    return bool(is_a_group or re.search(_LEADS_IN, before))


def _taken_apart(run: re.Match[str]) -> str:
    """The same length, with a bar wherever one number ends and the next begins."""
    is_a_list = run[0].startswith("[") and "," in run[0]
    if not is_a_list and re.fullmatch(_ONE_NUMBER, run[0].removeprefix("[")):
        return run[0]
    return run[0].replace("," if "," in run[0] else ".", "|")
