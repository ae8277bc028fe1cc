"""All that happened in an attempt, as lines for a person to read."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, cast

from heyllm_core.checks.trajectory import service_line
from heyllm_core.model.attempts import Attempt, Turn
from heyllm_core.model.calls import since_last_reply
from heyllm_core.model.chat import Content, is_media
from heyllm_core.model.faults import in_words
from heyllm_core.model.status import Finish, Status
from heyllm_core.model.steps import CallStep, HttpStep, ModelStep, ServiceStep, Step
from heyllm_core.model.turns import turns_with_steps
from heyllm_core.model.values import JsonObject
from heyllm_core.text.display import excerpt
from heyllm_core.text.jsontext import as_text

Line = JsonObject
_FLAWS: dict[str, str] = {Finish.STOP: "", Finish.LENGTH: "cut off at the token limit", "": ""}
_LONGEST_ANSWER = 16_000
_TURN = re.compile(r"turn ([0-9]{1,6})")  # starts the path of a failure in that turn


def line(who: str, text: object = "", **more: Any) -> Line:
    return {"who": who, "text": as_text(text)} | {key: v for key, v in more.items() if v}


def message(who: str, content: Any) -> Iterator[Line]:
    for part in content if isinstance(content, list) else [content]:
        yield (
            line(str(part["kind"]), part["file"], media=part) if is_media(part) else line(who, part)
        )


def of_attempt(attempt: Attempt, questions: Sequence[Content]) -> Iterator[Line]:
    """`questions` stand in where a turn ended before it had a record."""
    told = turns_with_steps(attempt)
    failures = attempt.get("failures", ())
    named = (int(found[1]) for each in failures if (found := _TURN.match(each["path"])))
    reached = min(max(named, default=1), len(questions))
    for number in range(1, max(len(told), reached) + 1):
        turn, summarised = told[number - 1] if number <= len(told) else (Turn(), [])
        if "user" in turn:
            yield from message("user", [turn["user"], *turn.get("media", ())])
        elif number <= len(questions):
            yield from message("sent", questions[number - 1])
        steps = [step for step in attempt.get("steps", ()) if step.get("turn", 1) == number]
        yield from of_steps(steps or summarised)
        if "stalled" in turn:
            yield line("stalled", turn["stalled"], tone="unverified")
    yield from _outcome(attempt)
    if attempt.get("status") == Status.UNVERIFIED:
        yield from (line("error", each["message"], tone="unverified") for each in failures)


def of_steps(steps: Iterable[Step]) -> Iterator[Line]:
    steps = list(steps)
    is_tapped = any(step["type"] == "call" for step in steps)

    def timed(answer: Line) -> Line:
        """A tapped app's time holds that of its calls, so its answer gets no bar after theirs."""
        return answer | {"ms": 0} if is_tapped else answer

    for step, following in zip(steps, [*steps[1:], None], strict=False):
        calls_a_tool = following is not None and following["type"] == "tool"
        if step["type"] == "model":
            yield from map(timed, _reply(step, "reply", calls_a_tool))
        elif step["type"] == "call":
            yield from _call(step, calls_a_tool)
        elif step["type"] == "http":
            marks = [] if step["text"].strip() else ["empty"]
            yield timed(line(f"HTTP {step['status']}", step["text"], marks=marks, **_figures(step)))
        else:
            yield from _other(step)


def _reply(step: ModelStep | CallStep, who: str, calls_a_tool: bool) -> Iterator[Line]:
    if step.get("reasoning"):
        yield line("reasoning", step["reasoning"], folded=True)
    marks = [_FLAWS.get(step.get("finish", ""), "refused or filtered")]
    if not step["text"].strip() and not calls_a_tool:
        marks.append("empty")
    who = "model" if calls_a_tool else who
    yield line(who, step["text"], marks=[*filter(None, marks)], **_figures(step))


def _call(step: CallStep, calls_a_tool: bool) -> Iterator[Line]:
    """Of its messages, only those since the last reply are new."""
    about = step["model"] + (" · replayed" if step.get("replayed") else "")
    about += f" · planted: {in_words(step['fault'])}" if "fault" in step else ""
    if step["system"]:
        yield line("system", step["system"], folded=True, shared=True)
    sent = [f"{m['role']}: {m['content']}" for m in since_last_reply(step["messages"])]
    yield line("app asks", "\n\n".join(sent), facts=about, folded=True)
    if "error" in step:
        yield line("error", step["error"], tone="unverified", **_figures(step))
    else:
        yield from _reply(step, "model", calls_a_tool)


def _service(step: ServiceStep) -> Iterator[Line]:
    how = [name for name in ("stubbed", "replayed") if name in step]
    sent = {key: value for key, value in step.items() if key in ("query", "json", "body") and value}
    yield line("service", service_line(step), facts=" · ".join(how), ms=step.get("latencyMs"))
    if sent:
        yield line("request", sent, folded=True)
    if step.get("text"):
        yield line("answer", excerpt(step["text"], _LONGEST_ANSWER), folded=True)
    if "error" in step:
        yield line("error", step["error"], tone="unverified")


def _other(step: Step) -> Iterator[Line]:
    if step["type"] == "tool":
        marks = ["malformed arguments"] if step.get("malformed") else []
        yield line("tool call", f"{step['name']}({as_text(step['args'])})", marks=marks)
        if "result" in step:
            yield line("tool result", step["result"])
    elif step["type"] == "relay":
        outcome = step.get("error") or f"HTTP {step.get('status')}"
        asked = f"{step['method']} {step['path']} · {outcome}"
        yield line("app asks", step["request"], facts=asked, folded=True)
    elif step["type"] == "service":
        yield from _service(step)
    elif step["type"] == "tunnel":
        yield line("unread", step["origin"], facts=step.get("error"))
    elif step["type"] == "process":
        yield line("command", facts=f"exit code {step['exitCode']}")
        yield from _outputs(step, ("stdout", "stderr"))
    elif step["type"] == "stage":
        yield line("stage", step["output"], facts=step["name"])
    elif step["type"] == "reducer":
        yield line("event", step["effects"], facts=step["name"])
    else:
        yield line(step["type"], step)


def _figures(step: ModelStep | CallStep | HttpStep) -> JsonObject:
    fields = cast(JsonObject, step)
    facts = [f"{_ms(fields['latencyMs'])}"] if "latencyMs" in fields else []
    if fields.get("firstTokenMs"):
        facts.append(f"first token at {_ms(fields['firstTokenMs'])}")
    if step["type"] != "http" and (usage := step.get("usage")):
        facts.append(f"{usage['inputTokens']:,} tokens in, {usage['outputTokens']:,} out")
    if served := fields.get("servedModel" if step["type"] == "call" else "model"):
        facts.append(str(served))
    return {"facts": " · ".join(facts), "ms": fields.get("latencyMs")}


def _ms(value: float) -> str:
    return f"{round(value):,} ms"


def _outputs(holder: Any, keys: Iterable[str]) -> Iterator[Line]:
    return (line(key, holder[key]) for key in keys if holder.get(key) not in (None, ""))


def _outcome(attempt: Attempt) -> Iterator[Line]:
    """What the attempt's summary holds and its steps do not."""
    types = {step["type"] for step in attempt.get("steps", ())}
    yield from _outputs(attempt, ["context", "state"])
    yield from _outputs(attempt, [] if "process" in types else ["stdout", "stderr"])
    yield from _outputs(attempt, [] if "reducer" in types else ["effects"])
    for stage in () if "stage" in types else attempt.get("trace", ()):
        yield line("stage", stage.get("output"), facts=stage["stage"])
    for trial in filter(None, [attempt.get("rerun"), *attempt.get("counterfactuals", ())]):
        how = f"with the golden of {trial['stage']}" if "stage" in trial else "unchanged"
        yield line("run again", trial.get("why", ""), facts=f"{how}: {trial['status']}")
