"""Tells a model's reasoning from its answer, where it wrote both as one text."""

import re

from heyllm_core.text import jsontext
from heyllm_core.text.bodies import readable

# These are special tokens.
OPENING = (
    r"(?i:<(?:\w+:)?think(?:ing)?>)|\[THINK\]|◁think▷|<\|begin_of_thought\|>|<\|START_THINKING\|>"
    r"|(?:<\|start\|>assistant)?<\|channel\|>analysis<\|message\|>|<\|channel>thought"
)
CLOSING = (
    r"(?i:</(?:\w+:)?think(?:ing)?>)|\[/THINK\]|◁/think▷|<\|end_of_thought\|>|<\|END_THINKING\|>"
    r"|(?:<\|end\|>\s*)?(?:<\|start\|>assistant)?<\|channel\|>final<\|message\|>|<channel\|>"
)
# These could be ordinary text, and so count only as the beginning of a reply.
_AT_THE_START = re.compile(
    r"\s*<(?P<tag>(?i:reasoning|thoughts?|scratchpad))>(?P<within>.*?)(?:</(?P=tag)>|\Z)"
    r"|analysis(?P<channel>.*?)assistantfinal",
    re.DOTALL,
)
# Some models also put marks around their answer.
_AROUND_THE_ANSWER = r"<\|(?:(?:begin|end)_of_solution|(?:START|END)_RESPONSE|return)\|>"
_ANY_MARK = re.compile(f"{OPENING}|{CLOSING}")
_CLOSING = re.compile(CLOSING)
_SENTENCE_GOES_ON = re.compile(r" +\S|[.,;:!?)]|\s*\Z")
# A mark inside code or quotes is being talked about.
_IN_AN_ANSWER = (
    rf"(?P<opening>{OPENING})|(?P<closing>{CLOSING})"
    rf"|```[\s\S]*?```|`[^`\n]*`|(?<!\w)[\"'](?:{OPENING}|{CLOSING})[\"']"
)


def split(text: str, *, anywhere: bool = False) -> tuple[str, str]:
    """The answer and the reasoning before it. A text without reasoning stays exactly as it is.

    Marks within an answer may be reasoning, or may be shown to the user. They count only with
    `anywhere`.
    """
    if first := _AT_THE_START.match(text):
        return text[first.end() :].strip(), joined(first["within"], first["channel"])
    if not has_a_mark(text) or _is_json(text):
        return text, ""
    answer, position = "", 0
    thoughts: list[str] = []
    marks = re.compile(_IN_AN_ANSWER)
    while found := marks.search(text, position):
        answer, position = answer + text[position : found.start()], found.end()
        closing = _CLOSING.search(text, position) if found["opening"] else None
        begins_a_line = not answer.rpartition("\n")[2].strip()
        in_a_sentence = not begins_a_line and _SENTENCE_GOES_ON.match(text, position)
        is_within = (found["opening"] and answer.strip()) or (found["closing"] and in_a_sentence)
        if is_within and not anywhere:
            answer += found[0]
            break
        if found["closing"] and not thoughts:  # The chat template wrote the opening mark.
            thoughts.append(answer)
            answer = ""
        elif found["opening"] and (closing or begins_a_line):
            thoughts.append(text[position : closing.start() if closing else None])
            position = closing.end() if closing else len(text)
        else:
            answer += found[0]
        if thoughts and not answer.strip() and _is_json(text[position:]):
            break
    if not thoughts:
        return text, ""
    answer = re.sub(_AROUND_THE_ANSWER, "", answer + text[position:])
    return answer.strip(), joined(*thoughts)


def has_a_mark(text: str) -> bool:
    return bool(_ANY_MARK.search(text) or _AT_THE_START.match(text))


def removed_from(text: str) -> str:
    """Without all that may be reasoning. JSON stays JSON, and loses it from each of its texts."""
    if not has_a_mark(readable(text)):
        return text
    if not _is_json(text):
        return split(text, anywhere=True)[0]

    def cleaned(string: re.Match[str]) -> str:
        answer, thoughts = split(jsontext.loads(string[0]), anywhere=True)
        return jsontext.dumps(answer).decode() if thoughts else string[0]

    return re.sub(r'"(?:[^"\\]|\\.)*+"', cleaned, text)


def joined(*thoughts: object) -> str:
    return "\n\n".join(t.strip() for t in thoughts if isinstance(t, str) and t.strip())


def _is_json(text: str) -> bool:
    return jsontext.loads_or(text, text) is not text
