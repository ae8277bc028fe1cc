"""Mock judges, written against the documented prompt and reply formats alone."""

import json
import re

from harness.servers import Response, chat


def last_message(request):
    return request.json["messages"][-1]["content"]


def item_ids(request):
    return re.findall(r"(?m)^- \[(.+?)\] ", last_message(request).rpartition("[RUBRIC]")[2])


def judged_text(request):
    section = last_message(request).partition("[RESPONSE UNDER EVALUATION]\n")[2]
    return "\n".join(section.rpartition("\n\n[RUBRIC]")[0].split("\n")[1:-1])


def verdict(spans=None, **scores):
    return json.dumps({"reasoning": "Because.", "spans": spans or {}, "scores": scores})


def as_reply(answer, request):
    """A number or boolean scores every item, a list one item each, and a string is the reply."""
    if isinstance(answer, Response | dict):
        return answer
    if not isinstance(answer, str):
        ids = item_ids(request)
        answers = answer if isinstance(answer, list) else [answer] * len(ids)
        answer = verdict(**dict(zip(ids, answers, strict=True)))
    return chat(answer)


def in_turn(*answers):
    """A judge that gives these answers in order, and then the last one again."""
    left = list(answers)
    return lambda request: as_reply(left.pop(0) if len(left) > 1 else left[0], request)


def by_word(request):
    """A judge of binary items that likes any response with "sorry" in it."""
    return as_reply("sorry" in judged_text(request), request)
