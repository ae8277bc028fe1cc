"""Rules for what an llm case sends. Lint applies them to inline values, and exec to refs."""

from collections.abc import Iterator, Mapping
from typing import Any

from heyllm_core.errors import nearest
from heyllm_core.matchers.match import as_list
from heyllm_core.matchers.validate import Problem
from heyllm_core.suite.expectations import blocks
from heyllm_core.text.display import show, some

MAX_ROUNDS = 3


def model_inputs(kind: str, spec: dict[str, Any]) -> dict[str, Any]:
    """A case that asks a model, in the shape of an llm case; {} for any other."""
    if kind == "judge" and "input" in spec:
        return {**spec["input"], **({"expect": spec["expect"]} if "expect" in spec else {})}
    return spec if kind == "llm" else {}


def missing_phrases(contract: Mapping[str, Any], system: str) -> str | None:
    """How a system prompt breaks its layer's `inputs.mustContain`, if it does."""
    missing = [
        show(text) for text in as_list(contract.get("mustContain", [])) if text not in system
    ]
    return (
        f"lacks {some(missing)}, which the layer's inputs.mustContain requires" if missing else None
    )


def unoffered_tools(spec: dict[str, Any]) -> Iterator[tuple[Problem, bool]]:
    """`notToolCalled` names that the model is not offered, and whether each looks like a typo.

    Forbidding a tool that was withdrawn is a fair test. Forbidding a misspelt one is not.
    """
    offered = [tool["name"] for tool in spec.get("tools", ())]
    for path, expect in blocks(spec):
        for name in as_list(expect.get("notToolCalled", [])):
            if name in offered or "{{" in name:
                continue
            close = nearest(name, offered, cutoff=0.87)
            fix = f"did you mean '{close}'?" if close else "the check can hardly fail"
            message = f"'{name}' is not among the case's tools; {fix}"
            yield ((*path, "notToolCalled"), message), bool(close)
