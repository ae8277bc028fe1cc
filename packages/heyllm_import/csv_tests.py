"""Tests in a CSV file, each rewritten as the mapping that it would be in YAML."""

import csv
import io
import re
from pathlib import Path
from typing import Any

from heyllm_core.text.jsontext import is_number, loads
from heyllm_import.source import FILE, At, NotCarried, script_in

# A cell that starts with one of these is that assertion, and any other is a text to equal.
_TYPES = """agent-rubric answer-relevance bleu classifier i?contains(-all|-any)?
contains-(html|json|sql|xml) context-(faithfulness|recall|relevance) conversation-relevance cost
equals factuality finish-reason g-eval gleu guardrails is-(html|json|refusal|sql|xml)
is-valid-[a-z-]+ javascript latency levenshtein llm-rubric pi meteor
model-graded-(closedqa|factuality) moderation
perplexity(-score)? python regex rouge-[lns] ruby similar(:cosine|:dot|:euclidean)? starts-with
tool-call-f1 skill-used trajectory:[a-z-]+ trace-[a-z-]+ search-rubric webhook word-count""".split()
_ASSERTION = re.compile(
    rf"(?P<type>(not-)?({'|'.join(_TYPES)}))(\((?P<threshold>\d+(\.\d+)?)\))?(:(?P<value>.*))?",
    re.DOTALL,
)
_OTHER_NAMES = {"fn": "javascript", "eval": "javascript", "grade": "llm-rubric"}
_HAVE_A_DEFAULT = re.compile("answer-relevance|context-.*|cost|latency|levenshtein|rouge-.")
_THRESHOLD_COLUMN = re.compile(r"__config:__expected(\d*):threshold")


def read(name: At, file: Path) -> list[At]:
    """A row that cannot be read has the reason as its value."""
    text = re.sub(r"\r(?!\n)", "\n", name.text_of(file))
    reader, found = csv.reader(io.StringIO(text, newline=""), strict=True), []
    header: list[str] = []
    line = 1
    try:
        for cells in reader:
            at, line = At(None, file, line, name.root), reader.line_num + 1
            if not any(cell.strip() for cell in cells):
                continue
            if not header:
                header = _header(cells, at)
            elif any(cell.strip().startswith("__expected") for cell in cells):
                raise NotCarried(at, "this is the header; remove the rows above it")
            else:
                found.append(at.holding(_row(header, cells, at)))
    except csv.Error as error:
        raise NotCarried(
            At(None, file, line), f"this is not CSV: {error}; check its quotes"
        ) from error
    if not found:
        raise NotCarried(At(None, file, 1), "it has no rows beneath its header")
    return found


def _header(cells: list[str], at: At) -> list[str]:
    if len(cells) == 1 and re.search(r"[;\t|]|^sep=", cells[0]):
        raise NotCarried(at, "its columns must be separated by commas; save it so")
    names = [cell.strip() for cell in cells]
    if any(names.count(name) > 1 for name in names if name):
        raise NotCarried(at, "two of its columns have one name; rename one")
    for name in names:
        if re.match(r"_+\W*expected", name, re.IGNORECASE) and not name.startswith("__expected"):
            raise NotCarried(at, f"the column '{name}' would check nothing; name it __expected")
    return names


def _row(header: list[str], cells: list[str], at: At) -> dict[str, Any] | NotCarried:
    if any(cell.strip() for cell in cells[len(header) :]):
        counts = f"the row has {len(cells)} cells, but the header has {len(header)}"
        return NotCarried(at, f"{counts}; the header must be the first row, and a comma be quoted")
    row = dict(zip(header, cells + [""] * len(header), strict=False))
    expected = [cell.strip() for name, cell in row.items() if name.startswith("__expected")]
    assertions = [_assertion(cell) for cell in expected if cell]
    test: dict[str, Any] = {"vars": {}, "options": {}, "metadata": {}, "assert": assertions}
    for name, cell in row.items():
        if name and not name.startswith("__"):
            test["vars"][name] = cell
        elif not cell.strip() or name.startswith("__expected"):
            continue
        elif name in ("__prefix", "__suffix"):
            test["options"][name[2:]] = cell
        elif name.startswith("__metadata:"):
            test["metadata"][name.partition(":")[2].removesuffix("[]")] = cell
        elif found := _THRESHOLD_COLUMN.fullmatch(name):
            for assertion in assertions[int(found[1] or 1) - 1 :][:1]:
                assertion["threshold"] = _number(cell)
        elif name == "__metric":
            for assertion in assertions:
                assertion["metric"] = cell
        else:
            test[name[2:]] = _number(cell) if name == "__threshold" else cell
    return test


def _assertion(cell: str) -> dict[str, Any]:
    if cell.startswith(FILE) and (script := script_in(cell)):
        return {"type": "python" if script[0].endswith(".py") else "javascript", "value": cell}
    prefix, colon, rest = cell.partition(":")
    found = _ASSERTION.fullmatch(_OTHER_NAMES.get(prefix, prefix) + colon + rest)
    if not found:
        return {"type": "equals", "value": cell}
    assertion: dict[str, Any] = {"type": found["type"], "value": (found["value"] or "").strip()}
    base = found["type"].removeprefix("not-")
    if found["threshold"]:
        assertion["threshold"] = float(found["threshold"])
    elif base == "similar" or _HAVE_A_DEFAULT.fullmatch(base):
        assertion["threshold"] = 0.8 if base == "similar" else 0.75
    return assertion


def _number(cell: str) -> Any:
    """The cell itself if it is no number, for which its test is then refused."""
    try:
        return value if is_number(value := loads(cell)) else cell
    except ValueError:
        return cell
