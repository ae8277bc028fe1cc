"""What an app retrieved, or its tools returned, in the course of an attempt."""

from collections.abc import Mapping, Sequence
from typing import Any

from heyllm_core.model.steps import Step
from heyllm_core.text.jsontext import as_text


def retrieved(source: Mapping[str, str], steps: Sequence[Step]) -> list[Any]:
    """`source` is a case's `context`, from `subject` or `toolResults`. No piece comes twice."""
    found: list[Any] = []
    for step in steps:
        if step["type"] == "model" and source["from"] == "subject" and "context" in step:
            found += step["context"] if isinstance(step["context"], list) else [step["context"]]
        elif step["type"] == "tool" and source["from"] == "toolResults" and "result" in step:
            found += [step["result"]] if source.get("tool") in (None, step["name"]) else []
    return list({as_text(piece): piece for piece in found}.values())
