"""Builds a case around what a user said, in the shape that its layer needs."""

import functools
import itertools
import re
import time
from typing import Any, cast

from heyllm_core import kinds
from heyllm_core.kinds.kind import Kind
from heyllm_core.matchers.match import as_list
from heyllm_core.matchers.paths import lookup
from heyllm_core.model.values import Spec
from heyllm_core.suite.templates import as_written, dotted, is_literal, replaced, without_literals
from heyllm_corpus.destination import Destination

_SKIP = "not reviewed; replace each TODO with a check, then remove this line"


def build(where: Destination, name: str, text: str, tags: list[str], more: Spec) -> Spec:
    """`more` holds metadata, such as a note."""
    defaults = {k: v for k, v in where.defaults.items() if k not in ("name", "tags")}
    tags = list(dict.fromkeys(["captured", *as_list(where.defaults.get("tags", [])), *tags]))
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    own = where.kind.case_around(as_written(text), defaults)
    return {"name": name, "tags": tags, "capturedAt": now, **more, **own}


def has_check(case: Spec, kind: Kind) -> bool:
    if kind.is_graded:
        return bool(case.get("rubric") or case.get("metrics"))
    return any(block.expect for block in kind.blocks(case))


def park(case: Spec, kind: Kind, expected: str | None = None) -> Spec:
    """Skipped, with a check that a person must finish."""
    if kind.is_graded:
        question = (
            f"Does the reply do this? {expected}" if expected else "TODO: ask what it must do"
        )
        item = {
            "id": "expected",
            "ask": "binary",
            "question": as_written(question),
            "rules": ["TODO: say what counts, and what comes close but does not"],
        }
        others = [each for each in case.get("rubric", ()) if each.get("id") != item["id"]]
        case = case | {"rubric": [*others, item]}
    else:
        assert kind.message_at
        beside_message = kind.message_at[:-1]
        holder = functools.reduce(lambda value, step: value[step], beside_message, cast(Any, case))
        expect = holder.get("expect", {})
        mark = "TODO: text that a good reply holds"
        text = {"$all": [expect["text"], mark]} if "text" in expect else mark
        case = replaced(case, beside_message, holder | {"expect": expect | {"text": text}})
    return {"name": case["name"], "skip": _SKIP} | {k: v for k, v in case.items() if k != "skip"}


def input_of(case: Spec) -> str | None:
    """What the user says in an existing case, if that is one message."""
    places = (dotted(kind.message_at) for kind in kinds.cheapest_first() if kind.message_at)
    for path in ("source.raw", *places):
        text = lookup(case, path)
        if isinstance(text, str) or is_literal(text):
            return str(without_literals(text))
    return None


def slug(text: str, limit: int = 40) -> str:
    words = "-".join(re.findall(r"[^\W_]+", text[: 10 * limit].lower()))
    return words if len(words) <= limit else words[: limit + 1].rsplit("-", 1)[0][:limit]


def free_name(wanted: str, taken: set[str]) -> str:
    """Also takes it."""
    names = itertools.chain([wanted], (f"{wanted}-{number}" for number in itertools.count(2)))
    taken.add(name := next(name for name in names if name not in taken))
    return name
