"""Builds a case around what a user said, in the shape that its layer needs."""

import itertools
import re
import time
from typing import Any

from heyllm_core.errors import Refusal
from heyllm_core.matchers.match import as_list
from heyllm_core.matchers.paths import lookup
from heyllm_core.suite.expectations import blocks
from heyllm_core.suite.grading import JUDGED_KINDS
from heyllm_core.suite.overlay import merged
from heyllm_core.suite.templates import as_written, is_literal, without_literals
from heyllm_corpus.destination import Destination

Case = dict[str, Any]
_SKIP = "not reviewed; replace each TODO with a check, then remove this line"
_INPUT_KEYS = ("system", "tools", "toolResponses", "maxRounds", "params")


def build(where: Destination, name: str, text: str, tags: list[str], more: Case) -> Case:
    """`more` holds metadata, such as a note."""
    defaults = {k: v for k, v in where.defaults.items() if k not in ("name", "tags")}
    tags = list(dict.fromkeys(["captured", *as_list(where.defaults.get("tags", [])), *tags]))
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    said = as_written(text)
    if where.kind == "llm":
        own: Case = {"prompt": said}
    elif where.kind == "judge":
        moved = {key: defaults.pop(key) for key in _INPUT_KEYS if key in defaults}
        own = {"input": moved | {"prompt": said}}
    elif "request" in defaults:
        own = {"turns": [{"user": said}]}
        own["turns"][0] |= {"expect": defaults.pop("expect")} if "expect" in defaults else {}
    else:
        raise Refusal(f"a {where.kind} case needs a `request`; put it in settings.capture.defaults")
    return {"name": name, "tags": tags, "capturedAt": now, **more, **merged(defaults, own)}


def has_check(case: Case, kind: str) -> bool:
    if kind in JUDGED_KINDS:
        return bool(case.get("rubric") or case.get("metrics"))
    return any(expect for _, expect in blocks(case))


def park(case: Case, kind: str, expected: str | None = None) -> Case:
    """Skipped, with a check that a person must finish."""
    if kind in JUDGED_KINDS:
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
        holder = dict(case if kind == "llm" else case["turns"][0])
        expect = holder.get("expect", {})
        mark = "TODO: text that a good reply holds"
        text = {"$all": [expect["text"], mark]} if "text" in expect else mark
        holder["expect"] = expect | {"text": text}
        case = holder if kind == "llm" else case | {"turns": [holder]}
    return {"name": case["name"], "skip": _SKIP} | {k: v for k, v in case.items() if k != "skip"}


def input_of(case: Case) -> str | None:
    """What the user says in an existing case, if that is one message."""
    for path in ("source.raw", "prompt", "input.prompt", "turns.0.user"):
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
