"""What a schema cannot say about a case of any kind. Each kind has further rules of its own."""

import re
from collections.abc import Iterator

from heyllm_core.kinds.rules import bad_pattern
from heyllm_core.matchers.match import as_list
from heyllm_core.matchers.validate import Problem
from heyllm_core.model.values import Spec
from heyllm_core.suite.templates import mentions, strings


def todo_marks(spec: Spec) -> Iterator[Problem]:
    """What `heyllm capture` and `heyllm ingest` leave for a person to write."""
    for path, text in strings(spec) if mentions(spec, b"TODO") else ():
        if not text.startswith("TODO") or "$notContains" in path or "$notPattern" in path:
            continue
        is_criterion = path[0] == "rubric" or "satisfies" in path
        if re.match(r"TODO\b" if is_criterion else r"TODO: \w", text) and (
            is_criterion or "expect" in path
        ):
            yield path, "still has its TODO mark; write the check, or give the case `skip` again"


def shared_problems(spec: Spec) -> Iterator[Problem]:
    """`spec` has passed the schema, and its literals are unwrapped."""
    for source in as_list(spec.get("fingerprintIgnore", [])):
        yield from bad_pattern(source, ("fingerprintIgnore",))
