"""Assertions that a model decides: a judge, or an embedder."""

import re
from typing import Any

from heyllm_core.text.jsontext import as_text
from heyllm_import import javascript
from heyllm_import.assertions.assertion import Assertion, CannotFail, Check
from heyllm_import.providers import own_code
from heyllm_import.providers.provider import Provider
from heyllm_import.workspace import Topic

_METRICS = {
    "answer-relevance": "answer_relevance",
    "context-faithfulness": "faithfulness",
    "context-relevance": "context_relevance",
}
_FACTUAL = ("factuality", "model-graded-factuality")
_SIMILAR = ("similar", "similar:cosine")
_CRITERIA = ("llm-rubric", "model-graded-closedqa", *_FACTUAL)
TYPES = (*_CRITERIA, "g-eval", "context-recall", *_METRICS, *_SIMILAR)

_AGREES = (
    "The response disagrees with this reference on no fact, though it may say less or more: {}"
)
_ONLY_A_PART = "The response is JSON. Judge only its field `{}`, and nothing else in it: {}"
_RECALL = "How many of the reference's statements does the context support? Ignore the response."


def translate(assertion: Assertion) -> Check:
    _refuse_what_differs(assertion)
    part = "" if _picks_its_context(assertion) else _part_that_is_graded(assertion)
    if assertion.type in _SIMILAR:
        return _similar(assertion)
    if assertion.type in _CRITERIA:
        check = _criterion(assertion)
    elif assertion.type == "g-eval":
        value = assertion.value()
        criteria = list(map(as_text, value)) if isinstance(value, list) else [assertion.text()]
        check = Check(scored=criteria, least=_least(assertion, 0.7))
    else:
        check = _on_retrieval(assertion)
    if part:
        assertion.remark(Topic.DIFFERENT, "the judge is told which field to grade, but sees all")
        check.criteria = [_ONLY_A_PART.format(part, text) for text in check.criteria]
        check.scored = [_ONLY_A_PART.format(part, text) for text in check.scored]
    assertion.remark(Topic.DIFFERENT, "the judge has heyllm's prompt, and also sees the question")
    check.grader = _grader(assertion, embeds=False)
    return check


def _refuse_what_differs(assertion: Assertion) -> None:
    test = assertion.setting.test
    if assertion.is_negated and (assertion.type not in _CRITERIA or assertion.least):
        raise assertion.refusal("has no counterpart; ask for the opposite in a rubric")
    has_own_prompt = assertion.at.get("rubricPrompt").value or test.option("rubricPrompt").value
    if has_own_prompt and assertion.type not in _SIMILAR:
        raise assertion.refusal("has a `rubricPrompt`; move what that asks into the rubric")
    if assertion.type in _FACTUAL and test.option("factuality").value:
        raise assertion.refusal("has scores of its own in `options.factuality`; write a rubric")


def _picks_its_context(assertion: Assertion) -> bool:
    """promptfoo reads `contextTransform` for these assertions alone."""
    return assertion.type.startswith("context-") and bool(
        assertion.at.get("contextTransform").value
    )


def _part_that_is_graded(assertion: Assertion) -> str:
    """The path of the field that a transform picks from JSON, or "" for the whole reply."""
    sources = [at.text("a transform").strip(" ;\n") for at in assertion.transforms]
    sources = [each for each in sources if each not in ("output", "output.trim()")]
    if not sources:
        return ""
    picking = re.sub(r"^JSON\.stringify\((.*)\)$", r"\1", sources[0])
    path = javascript.path_in(picking, "output", "JSON.parse(output)")
    if not path or len(sources) > 1 or assertion.type not in (*_CRITERIA, "g-eval"):
        raise assertion.refusal(
            "grades a transformed output, and here it would see the whole reply"
        )
    return path


def _criterion(assertion: Assertion) -> Check:
    value = assertion.value()
    text = as_text(value) if value and isinstance(value, dict | list) else assertion.text().strip()
    text = _AGREES.format(text) if assertion.type in _FACTUAL else text
    least = max(assertion.threshold(0), assertion.least) if assertion.type == "llm-rubric" else 0
    if not assertion.is_negated:
        return Check(
            criteria=[text], scored=[text] if least else [], least=_within(assertion, least)
        )
    if least:
        raise assertion.refusal("with a threshold has no counterpart; ask for the opposite")
    return Check(criteria=[f"The response does NOT meet this criterion: {text}"])


def _on_retrieval(assertion: Assertion) -> Check:
    least, shown, subject = _least(assertion, 0.5), dict[str, Any](), None
    if _picks_its_context(assertion):
        own = assertion.setting.subject
        later = [each for each in assertion.transforms if each is not own.transform]
        steps = own_code.Steps(assertion.at.get("contextTransform"), later)
        subject = assertion.setting.providers.with_context(own, steps)
        shown["context"] = {"from": "subject"}
    elif assertion.type != "answer-relevance":
        context = assertion.setting.values.get("context")
        if not context:
            raise assertion.refusal("needs the var `context`")
        shown["context"] = (
            list(map(as_text, context)) if isinstance(context, list) else as_text(context)
        )
    if assertion.type == "context-recall":
        shown["reference"] = assertion.text()
        return Check(scored=[_RECALL], least=least, shown=shown, subject=subject)
    return Check(metrics={_METRICS[assertion.type]: least}, shown=shown, subject=subject)


def _similar(assertion: Assertion) -> Check:
    value = assertion.value()
    if isinstance(value, list) and len(value) != 1:
        raise assertion.refusal("to any of several texts has no counterpart; keep one")
    text = as_text(value[0]) if isinstance(value, list) else assertion.text()
    likeness = {"text": text, "min": _least(assertion, 0.75)}
    return Check({"similarTo": likeness}, _grader(assertion, embeds=True))


def _least(assertion: Assertion, default: float) -> float:
    least = max(assertion.threshold(default), assertion.least)
    if least <= 0:
        raise CannotFail("its threshold is 0")
    return _within(assertion, least)


def _within(assertion: Assertion, least: float) -> float:
    if not 0 <= least <= 1:
        raise assertion.refusal("has a threshold that is not between 0 and 1")
    return least


def _grader(assertion: Assertion, *, embeds: bool) -> Provider:
    setting = assertion.setting
    from_command_line = setting.workspace.config.get("commandLineOptions").get("grader")
    named = (assertion.at.get("provider"), setting.test.option("provider"), from_command_line)
    return setting.providers.grader(next((at for at in named if at.value), named[0]), embeds=embeds)
