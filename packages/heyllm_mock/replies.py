"""Turns a scripted answer into a reply."""

from heyllm_core.model.chat import ToolCall
from heyllm_core.model.status import Finish
from heyllm_core.model.usage import Usage
from heyllm_core.model.values import JsonObject
from heyllm_core.text.jsontext import as_text
from heyllm_core.wire.serving import ServedReply


def reply_of(answer: JsonObject, facts: JsonObject, number: int) -> ServedReply:
    """`number` counts the mock's calls, and keeps the ids of tool calls apart."""
    text = answer.get("reply", "")
    calls = [
        ToolCall(f"call_{number}_{index}", call["name"], call.get("args", {}))
        for index, call in enumerate(answer.get("toolCalls", ()))
    ]
    read = sum(len(facts[name]) for name in ("system", "history", "user", "toolResults"))
    written = len(text) + sum(len(as_text(call.args)) for call in calls)
    usage = Usage(read // 4 + 1, written // 4 + 1) if answer.get("metered", True) else None
    finish = Finish(answer.get("finish", Finish.STOP))
    return ServedReply(text, calls, finish, answer.get("model") or facts["model"], usage)
