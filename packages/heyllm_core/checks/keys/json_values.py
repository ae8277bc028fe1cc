"""`json`, `jsonPath` and a command's `parseStdout`: the reply, parsed."""

from collections.abc import Callable
from typing import Any

from heyllm_core.checks.check import SPECS, Aspect, Check
from heyllm_core.checks.problems import no_problems, table_problems
from heyllm_core.matchers.match import match, match_paths
from heyllm_core.model.observation import Observation
from heyllm_core.model.status import Failure
from heyllm_core.suite.templates import Role
from heyllm_core.text import jsontext
from heyllm_core.text.display import show


def _on_json(
    path: str, compare: Callable[[Any, Any, str], list[Failure]]
) -> Callable[[Any, Observation], list[Failure]]:
    def run(spec: Any, seen: Observation) -> list[Failure]:
        text = seen.json_text or seen.text
        try:
            value = jsontext.loads(text)
        except ValueError:
            return [Failure.between(path, "JSON", f"text that is not JSON: {show(text)}")]
        return compare(spec, value, path)

    return run


CHECKS = (
    Check("json", Aspect.JSON, _on_json("json", match), fill=Role.DATA, reads_reply=True),
    Check(
        "jsonPath",
        Aspect.JSON,
        _on_json("jsonPath", match_paths),
        SPECS,
        table_problems,
        fill=Role.DATA,
        reads_reply=True,
    ),
    Check("parseStdout", Aspect.JSON, _on_json("stdout", lambda *_: []), None, no_problems),
)
