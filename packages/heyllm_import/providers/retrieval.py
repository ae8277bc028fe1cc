"""A provider for `contextTransform`: it asks another, and also returns what that one retrieved."""

import json
import re
from dataclasses import replace
from typing import NamedTuple

from heyllm_import import javascript, scripts
from heyllm_import.providers.provider import Provider
from heyllm_import.source import At, NotCarried
from heyllm_import.workspace import FOLDER, Workspace


class Steps(NamedTuple):
    context: At  # picks the context, after the provider's own transform
    later: list[At]  # the transforms of the test and of the assertion, which pick the answer


def around(inner: Provider, steps: Steps, workspace: Workspace) -> Provider:
    """`inner` is a function in providers.py."""

    def code(at: At) -> str:
        source = at.text("a transform")
        if not inner.is_own_code and re.search(r"\bvars\b", source):
            raise NotCarried(at, "its code reads the vars, which this provider is not given")
        return javascript.function_of(source, at, workspace)

    fields = {
        "first": f"[{code(inner.transform) if inner.transform else ''}]",
        "context": code(steps.context),
        "later": f"[{', '.join(map(code, steps.later))}]",
        "parses": json.dumps(inner.parses),
        "hasVars": json.dumps(inner.is_own_code),
    }
    given = ", ".join(f"{name}: {value}" for name, value in fields.items())
    picker = workspace.scripts.add(
        scripts.JAVASCRIPT_PROVIDERS,
        "retrieval",
        "exports.",
        f" = support.retrieval({{ {given} }});",
        steps.context,
    )
    asked = inner.settings["function"].rpartition(":")[2]
    body = f"(request):\n    return support.with_context(request, {asked}(request), {picker!r})"
    name = workspace.scripts.add(scripts.PYTHON_PROVIDERS, "retrieval", "def ", body, steps.context)
    return replace(inner, settings=inner.settings | {"function": f"{FOLDER}.providers:{name}"})
