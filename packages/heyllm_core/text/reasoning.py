"""Tells a model's reasoning from its answer, where it wrote both as one text."""

import re

from heyllm_core.text import jsontext

_WORDS = r"(?:\w+:)?(?:think|thinking|thought|thoughts|reasoning|reflection|scratchpad)"
OPENING = (
    rf"(?i:<{_WORDS}>)|\[THINK\]|◁think▷|<\|begin_of_thought\|>|<\|START_THINKING\|>"
    r"|(?:<\|start\|>assistant)?<\|channel\|>analysis<\|message\|>|<\|channel>thought"
)
CLOSING = (
    rf"(?i:</{_WORDS}>)|\[/THINK\]|◁/think▷|<\|end_of_thought\|>|<\|END_THINKING\|>|<channel\|>"
    r"|(?:<\|end\|>\s*)?(?:<\|start\|>assistant)?<\|channel\|>final<\|message\|>"
)
# Some models also put marks around their answer.
_AROUND_THE_ANSWER = r"<\|(?:(?:begin|end)_of_solution|(?:START|END)_RESPONSE|return)\|>"
_ANY_MARK = re.compile(f"{OPENING}|{CLOSING}")
_CLOSING = re.compile(CLOSING)
# A mark inside code or quotes is being talked about.
_IN_AN_ANSWER = re.compile(
    rf"(?P<opening>{OPENING})|(?P<closing>{CLOSING})"
    rf"|```[\s\S]*?```|`[^`\n]*`|[\"'](?:{OPENING}|{CLOSING})[\"']"
)


def split(text: str) -> tuple[str, str]:
    """The answer and the reasoning. A text without reasoning stays exactly as it is."""
    if not _ANY_MARK.search(text) or _is_json(text):
        return text, ""
    answer, thoughts, position = "", [], 0
    while found := _IN_AN_ANSWER.search(text, position):
        before, position = text[position : found.start()], found.end()
        if found["closing"]:  # The chat template wrote the opening mark, as part of the prompt.
            thoughts.append(answer + before)
            answer = ""
        elif found["opening"]:
            closing = _CLOSING.search(text, position)
            if closing is None and (answer + before).rpartition("\n")[2].strip():
                answer += before + found[0]  # Never closed, and in the middle of a sentence.
                continue
            answer += before
            thoughts.append(text[position : closing.start() if closing else None])
            position = closing.end() if closing else len(text)
        else:
            answer += before + found[0]
            continue
        if not answer.strip() and _is_json(text[position:]):
            break
    if not thoughts:
        return text, ""
    answer = re.sub(_AROUND_THE_ANSWER, "", answer + text[position:])
    return answer.strip(), joined(*thoughts)


def joined(*thoughts: object) -> str:
    return "\n\n".join(t.strip() for t in thoughts if isinstance(t, str) and t.strip())


def _is_json(text: str) -> bool:
    try:
        jsontext.loads(text)
    except ValueError:
        return False
    return True
