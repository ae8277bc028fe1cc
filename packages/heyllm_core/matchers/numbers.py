"""Finds an expected number in a text, without taking a part of another number for it."""

import re
from unicodedata import normalize

_STARTS_WITH_A_NUMBER = re.compile(r"[-+\u2212]?\.?\d")
_IS_A_NUMBER = re.compile(r"\W*\d[\d\W]*")  # with any sign, currency or separators
# Before 5: the 2 of 25, the 2. of 2.5, the point of .5, or a minus sign but no hyphen.
_LEADS_IN = re.compile(r"(?:\d|\d[.,]|(?<![\w.])\.|(?<![\w-])[-\u2212])\Z")
# After 5: the 0 of 50, or the .5 of 5.5, but not the zeros of 5.00.
_GOES_ON = re.compile(r"\d|(?!\.0{1,2}(?![.,]?\d))[.,]\d")
_MORE_DECIMALS = re.compile(r"0*[1-9]|[.,]\d")


def stands_alone(expected: str, text: str) -> bool:
    """False if `expected` occurs in `text` only as part of longer numbers."""
    expected = normalize("NFC", expected)
    checks_start = _STARTS_WITH_A_NUMBER.match(expected)
    checks_end = _IS_A_NUMBER.fullmatch(expected) and expected[-1].isdecimal()
    if not checks_start and not checks_end:
        return True
    goes_on = _MORE_DECIMALS if re.search(r"\.\d{1,2}\Z", expected) else _GOES_ON
    text = normalize("NFC", text)
    for found in re.finditer(f"(?={re.escape(expected)})", text):
        start = found.start()
        is_led_in = checks_start and _LEADS_IN.search(text[max(0, start - 2) : start])
        if not is_led_in and not (checks_end and goes_on.match(text, start + len(expected))):
            return True
    return False
