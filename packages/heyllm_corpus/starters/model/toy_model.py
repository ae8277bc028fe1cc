"""Stands in for a model: it recites the line of its prompt that is most like the question.

Delete this file once heyllm.yaml names a real provider.
"""

import re


def answer(system: str | None, messages: list[dict[str, str]]) -> str:
    asked = _words(messages[-1]["content"])
    facts = re.findall(r"(?m)^- (.*)", system or "")
    best = max(facts, key=lambda fact: len(asked & _words(fact)), default="")
    return best if asked & _words(best) else "Of course! Whatever you wish."


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w{4,}", text.lower()))
