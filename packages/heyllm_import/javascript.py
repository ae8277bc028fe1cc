"""Writes the user's inline JavaScript as functions, and recognises code that is only a path."""

import json
import re
import textwrap

import tree_sitter
import tree_sitter_javascript

from heyllm_import.source import At, NotCarried, script_in
from heyllm_import.workspace import Workspace

_PARSER = tree_sitter.Parser(tree_sitter.Language(tree_sitter_javascript.language()))
_STEP = r"""\??\.([A-Za-z_]\w*)|(?:\?\.)?\[(\d+)\]|\[['"]([\w-]+)['"]\]"""


def function_of(
    written: str, at: At, workspace: Workspace, parameters: str = "output, context"
) -> str:
    """The source of a function that does what this code, or the file that it names, does."""
    if written.startswith("file://"):
        path, name = script_in(written) or ("", "")
        if not path or path.endswith(".py"):
            raise NotCarried(at, "this must name a JavaScript file")
        file = workspace.from_root(at.files(path)[0])
        return f"support.fromFile({json.dumps(file)}, {json.dumps(name)})"
    code = written.rstrip()
    body = code if "\n" in code else _returning(code.strip().rstrip("; "))
    # Indenting would change a text that runs over several lines.
    body = body if "`" in body or "\\\n" in body else textwrap.indent(body, "  ")
    function = f"function ({parameters}) {{\n{body}\n}}"
    tree = _PARSER.parse(f"({function})".encode(errors="replace")).root_node
    if tree.has_error or tree.child_count != 1:
        raise NotCarried(at, "this is not valid JavaScript")
    return function


def _returning(line: str) -> str:
    """One line is an expression, which declarations may come before."""
    if not re.match(r"(const|let|var)\s", line):
        return f"return {line}"
    data = line.encode(errors="replace")
    last = _PARSER.parse(data).root_node.children[-1]
    if last.type != "expression_statement":
        return line
    return f"{data[: last.start_byte].decode()}return {data[last.start_byte :].decode()}"


def path_in(code: str, *starts: str) -> str | None:
    """`a.b[0]` for `json.a.b[0]`, and "" for `json` alone. None if the code does anything more."""
    start = "|".join(map(re.escape, starts))
    found = re.fullmatch(rf"(?:{start})((?:{_STEP})*);?", code.strip())
    if not found:
        return None
    steps = re.findall(_STEP, found[1])
    if any(name == "length" for name, _, _ in steps):
        return None
    return "".join(f"[{n}]" if n else f".{name or key}" for name, n, key in steps).removeprefix(".")
