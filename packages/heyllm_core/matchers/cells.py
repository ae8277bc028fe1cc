"""A CSV cell is text, and is read as something else only where that fits."""

import ast
import json
import re
from typing import Any

from heyllm_core.errors import Unverified
from heyllm_core.text import jsontext
from heyllm_core.text.display import show

_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,999})(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,2})?")
_NEARLY = re.compile(r"(?!-?0[0-9]+\Z)[-+\u2212$€£]?[.,]?[0-9][0-9,.'\s]*[%$€£]?")


class Cell(str):
    __slots__ = ()

    def beside(self, other: Any) -> Any:
        """What it means in a comparison with `other`."""
        value, wanted = scalar_of(self), jsontext.type_name(other)
        if wanted == "number" and value is self and _NEARLY.fullmatch(self.strip()):
            raise Unverified(not_a_number(self), "dataset")
        return value if jsontext.type_name(value) == wanted else self


def scalar_of(text: str) -> Any:
    """The number or boolean that a cell spells, or else the cell. 007 is no number."""
    word = text.strip().lower()
    return jsontext.loads(word) if word in ("true", "false") or _NUMBER.fullmatch(word) else text


def not_a_number(text: str) -> str:
    return f"the cell {show(text)} stands for a number; write it as in 1234.5, with no separators"


def structure_of(text: str, *, python_too: bool = False) -> Any:
    """The list or object that a cell spells in JSON, or else the cell. pandas writes Python."""
    if not text.lstrip().startswith(("[", "{")):
        return text
    try:
        return jsontext.loads(text)
    except ValueError:
        pass
    try:
        return json.loads(json.dumps(ast.literal_eval(text.strip()))) if python_too else text
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return text
