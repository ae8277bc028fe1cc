"""A model's turn, between its steps and the summary that records and stores hold."""

from collections.abc import Sequence
from typing import cast

from heyllm_core.model.attempts import Attempt, CallRecord, ChatLine, StoredTurn, Turn
from heyllm_core.model.chat import Content, Reply, media_in, text_in
from heyllm_core.model.observation import COMPLETE, EndedBy, Ending
from heyllm_core.model.status import Finish
from heyllm_core.model.steps import BeyondText, CallStep, ModelStep, Step, ToolStep
from heyllm_core.model.values import JsonObject, Number
from heyllm_core.text import reasoning
from heyllm_core.text.jsontext import as_text

_FROZEN = frozenset(
    "user media text allText reply toolCalls finish stalled stall firstTokenMs context".split()
)
_ONLY_IN_STEPS = ("usage", "reasoning", "data")
_DIFFERS_BETWEEN_RUNS = ("turn", "latencyMs", "model")
Told = ModelStep | CallStep | ToolStep
TOOL_RESULT = "tool result"  # the role of a line that a judge reads


def role_and_content(entry: JsonObject) -> tuple[str, Content]:
    """An entry of `messages` may be written as {user: ...} or {assistant: ...}."""
    if "role" in entry:
        return entry["role"], entry["content"]
    role = "user" if "user" in entry else "assistant"
    return role, entry[role]


def asked_by(content: Content) -> Turn:
    """The fields of a turn that tell what the user said."""
    turn: Turn = {"user": text_in(content)}
    if media := list(media_in(content)):
        turn["media"] = media
    return turn


def line_of(role: str, content: Content) -> ChatLine:
    line: ChatLine = {"role": role, "content": text_in(content)}
    if media := list(media_in(content)):
        line["media"] = media
    return line


def content_of(turn: Turn) -> Content:
    return [turn["user"], *turn["media"]] if "media" in turn else turn["user"]


def stored_turn(user: Content, steps: list[Step], stall: Ending | None) -> StoredTurn:
    replies = [step for step in steps if step["type"] == "model"]
    texts = [reply["text"] for reply in replies if reply["text"].strip()]
    last = replies[-1]
    turn: StoredTurn = {
        "user": text_in(user),
        "text": texts[-1] if texts else "",
        "toolCalls": [_call_of(step) for step in steps if step["type"] == "tool"],
        "finish": last["finish"],
        "latencyMs": sum(reply.get("latencyMs", 0) for reply in replies),
        "steps": steps,
    }
    if media := list(media_in(user)):
        turn["media"] = media
    if "finishReason" in last:
        turn["finishReason"] = last["finishReason"]
    if "model" in last:
        turn["model"] = last["model"]
    if (first := first_token_ms(steps)) is not None:
        turn["firstTokenMs"] = first
    if "context" in last:
        turn["context"] = last["context"]
    if thoughts := reasoning.joined(*(reply.get("reasoning") for reply in replies)):
        turn["reasoning"] = thoughts
    if stall:
        turn["stalled"], turn["stall"] = stall.flaw, stall.by
    if len(texts) > 1:
        turn["allText"] = " ".join(texts)
    return turn


def first_token_ms(steps: Sequence[Step]) -> Number | None:
    """The time to a turn's first streamed text. Replies that only called tools add to it."""
    waited: Number = 0
    for step in steps:
        if step["type"] == "model" or step["type"] == "http":
            if "firstTokenMs" in step:
                return waited + step["firstTokenMs"]
            waited += step.get("latencyMs", 0)
    return None


def _call_of(step: ToolStep) -> CallRecord:
    call: CallRecord = {"name": step["name"], "args": step["args"]}
    if step.get("malformed"):
        call["malformed"] = True
    if step.get("hosted"):
        call["hosted"] = True
    return call


def beyond_text(reply: Reply) -> BeyondText:
    fields = BeyondText()
    if reply.commentary:
        fields["commentary"] = reply.commentary
    if reply.listed_tools:
        fields["listedTools"] = list(reply.listed_tools)
    if reply.unread:
        fields["unread"] = list(reply.unread)
    return fields


def tool_steps(reply: Reply) -> list[ToolStep]:
    """Those that the provider ran come first, and then one for each of `reply.calls`."""
    steps = []
    for number, call in enumerate([*reply.hosted, *reply.calls]):
        step: ToolStep = {"type": "tool", "name": call.name, "args": call.args}
        if number < len(reply.hosted):
            step["hosted"] = True
        elif call.malformed:
            step["malformed"] = True
        if call.result is not None:
            step["result"] = call.result
        steps.append(step)
    return steps


def steps_of(turn: StoredTurn) -> list[Step]:
    """Its steps, or as much of them as its summary tells."""
    if "steps" in turn:
        return turn["steps"]
    reply: ModelStep = {"type": "model", "text": turn["text"], "finish": turn["finish"]}
    if "reasoning" in turn:
        reply["reasoning"] = turn["reasoning"]
    if "finishReason" in turn:
        reply["finishReason"] = turn["finishReason"]
    if "model" in turn:
        reply["model"] = turn["model"]
    reply["latencyMs"] = turn.get("latencyMs", 0)
    if "firstTokenMs" in turn:
        reply["firstTokenMs"] = turn["firstTokenMs"]
    if "context" in turn:
        reply["context"] = turn["context"]
    if "usage" in turn:
        reply["usage"] = turn["usage"]
    if "data" in turn:
        reply["data"] = turn["data"]
    return [reply, *(cast(ToolStep, {"type": "tool", **call}) for call in turn["toolCalls"])]


def ending_of(turn: Turn) -> Ending:
    if turn["finish"] != Finish.STOP:
        reason = f" ({turn['finishReason']})" if turn.get("finishReason") else ""
        if turn["finish"] == Finish.LENGTH:
            return Ending(EndedBy.TRUNCATION, f"the reply was truncated{reason}; raise maxTokens")
        return Ending(EndedBy.REFUSAL, f"the provider refused or filtered the reply{reason}")
    return Ending(EndedBy(turn["stall"]), turn["stalled"]) if "stalled" in turn else COMPLETE


def without_steps(turn: StoredTurn) -> Turn:
    plain = turn.copy()
    plain.pop("steps", None)
    plain.pop("usage", None)
    plain.pop("data", None)
    return plain


def summary_of(turns: Sequence[StoredTurn]) -> Attempt:
    """An attempt's own fields: the last turn's with every call, and each turn if it has several."""
    summary = cast(Attempt, without_steps(turns[-1]))
    if len(turns) > 1:
        summary["toolCalls"] = [call for turn in turns for call in turn["toolCalls"]]
        summary["latencyMs"] = sum(turn.get("latencyMs", 0) for turn in turns)
        summary["turns"] = [without_steps(turn) for turn in turns]
    return summary


def frozen_turns(attempt: Attempt, *, with_reasoning: bool) -> list[StoredTurn]:
    """An attempt's turns for a baseline, without what differs from run to run."""
    frozen = []
    dropped = _DIFFERS_BETWEEN_RUNS if with_reasoning else (*_DIFFERS_BETWEEN_RUNS, "reasoning")
    for number, turn in enumerate(attempt.get("turns") or [attempt], 1):
        kept = {key: value for key, value in turn.items() if key in _FROZEN and value is not None}
        steps = [
            {key: value for key, value in step.items() if key not in dropped}
            for step in attempt.get("steps", ())
            if step.get("turn", 1) == number and step["type"] in ("model", "tool")
        ]
        # A frozen reply takes no time, but it still has to say that it was streamed.
        for holder in (each for each in (kept, *steps) if "firstTokenMs" in each):
            holder["firstTokenMs"] = 0
        if len(steps) > 1:
            kept["steps"] = steps
        elif steps:
            kept |= {key: steps[0][key] for key in _ONLY_IN_STEPS if key in steps[0]}
        frozen.append(cast(StoredTurn, kept))
    return frozen


def user_messages(attempt: Attempt) -> list[str]:
    turns: list[Turn] = attempt.get("turns") or [attempt]
    return [turn["user"] for turn in turns if "user" in turn]


def exchange_of(turns: Sequence[Turn]) -> list[ChatLine]:
    """The messages that led to the last turn's reply, as a judge reads them."""
    lines: list[ChatLine] = []
    for turn in turns:
        lines.append(line_of("user", content_of(turn)))
        steps = cast(StoredTurn, turn).get("steps") or told_by(turn)
        for call in (step for step in steps if step["type"] == "tool"):
            lines.append(line_of("tool call", f"{call['name']} {as_text(call['args'])}"))
            if "result" in call:
                lines.append(line_of(TOOL_RESULT, as_text(call["result"])))
        lines.append({"role": "assistant", "content": turn.get("reply", turn["text"])})
    return lines[:-1]


def turns_with_steps(attempt: Attempt) -> list[tuple[Turn, list[Told]]]:
    """Each turn with what a model said and did in it. One that was cut short has no summary."""
    steps: dict[int, list[Told]] = {}
    for step in attempt.get("steps", ()):
        if step["type"] == "model" or step["type"] == "tool" or step["type"] == "call":
            steps.setdefault(step.get("turn", 1), []).append(step)
    turns: list[Turn] = attempt.get("turns", [attempt])
    found = [(turn, steps.pop(number, []) or told_by(turn)) for number, turn in enumerate(turns, 1)]
    return found + [(Turn(), rest) for rest in steps.values()]


def told_by(turn: Turn) -> list[Told]:
    """The steps that a summary tells of, for a turn that has none, such as a written text."""
    steps: list[Told] = [
        {"type": "tool", "name": call["name"], "args": call.get("args")}
        for call in turn.get("toolCalls", ())
    ]
    if "text" in turn and "httpStatus" not in turn:
        steps.append({"type": "model", "text": turn["text"], "finish": turn.get("finish", "")})
    return steps


def cut_short(steps: Sequence[Step]) -> str:
    """Why a tapped app's answer may not be all there, if its last call says that it is not."""
    calls = [step for step in steps if step["type"] == "call" and "finish" in step]
    if not calls or calls[-1]["finish"] == Finish.STOP:
        return ""
    how = "truncated" if calls[-1]["finish"] == Finish.LENGTH else "refused or filtered"
    return f"the model's last reply to the app was {how}"
