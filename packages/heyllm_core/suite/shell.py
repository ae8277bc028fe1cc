"""Puts foreign values into a shell script as variables, whose text the shell never parses.

How a variable is written depends on the quotes around it, and only a parser can know those.
"""

import functools
import re
from collections.abc import Iterator, Sequence
from typing import Any

_STAND_IN = "x"
_UNQUOTED, _IN_DOUBLE_QUOTES, _IN_SINGLE_QUOTES = '"${%s}"', "${%s}", "'\"${%s}\"'"
_FIX = "pass it under `env`, and use that variable"
_NO_PLACE = {
    "ansi_c_string": "inside $'...'",
    "arithmetic_expansion": "inside arithmetic, which would run it as code",
    "binary_expression": "inside arithmetic or a test that would run it as code",
    "subscript": "inside an index, which would run it as code",
    "heredoc_start": "as the end mark of a here-document",
}


class NoPlace(ValueError):
    """The value cannot arrive unchanged. `gap` counts the placeholders from 0."""

    def __init__(self, gap: int, where: str) -> None:
        super().__init__(f"cannot stand {where}; {_FIX}")
        self.gap = gap


def script_of(pieces: Sequence[str], variables: Sequence[str]) -> str:
    """The pieces, with a use of one variable in each gap between them. May raise NoPlace."""
    script = pieces[0]
    gaps = zip(_spellings(tuple(pieces)), variables, pieces[1:], strict=True)
    for spelling, variable, rest in gaps:
        if spelling != _IN_SINGLE_QUOTES and _ends_unescaped(script, "$"):
            script = script[:-1] + r"\$"  # As in ${{price}}, which must not become $$.
        script += spelling % variable + rest
    return script


@functools.lru_cache(maxsize=256)
def _spellings(pieces: tuple[str, ...]) -> list[str]:
    if len(pieces) == 1:
        return []
    import tree_sitter
    import tree_sitter_bash

    pieces = (pieces[0].removeprefix("exec:"), *pieces[1:])
    source = _STAND_IN.join(pieces).encode(errors="replace")
    root = (
        tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language()))
        .parse(source)
        .root_node
    )
    # Shells disagree on where $'...' ends if it holds an escaped quote.
    unclear = [
        node.start_byte
        for node in _nodes(root)
        if node.is_error or (node.type == "ansi_c_string" and b"\\'" in node.text)
    ]
    spellings = []
    for gap in range(len(pieces) - 1):
        before = _STAND_IN.join(pieces[: gap + 1])
        at = len(before.encode(errors="replace"))
        if any(start <= at for start in unclear):
            raise NoPlace(gap, "here, since the shell syntax before it is not understood")
        spelling = _spelling(root.descendant_for_byte_range(at, at + 1), at, gap)
        if spelling != _IN_SINGLE_QUOTES and _ends_unescaped(before, "\\"):
            raise NoPlace(gap, "right after a backslash")
        spellings.append(spelling)
    return spellings


def _spelling(node: Any, at: int, gap: int) -> str:
    around = []  # from the inside out, as far as the command that holds it
    while node and node.type != "command_substitution":
        around.append(node)
        node = node.parent
    types = [each.type for each in around]
    if node and node.text.startswith(b"`") and b"\\" in node.text:  # They change what it quotes.
        raise NoPlace(gap, "between backticks that hold a backslash; write $(...)")
    is_a_test = "test_command" in types and around[types.index("test_command")].text[:2] not in (
        b"[[",
        b"((",
    )
    for name in types:
        if name in _NO_PLACE and not (name == "binary_expression" and is_a_test):
            raise NoPlace(gap, _NO_PLACE[name])
    if types[0] == "raw_string" and not {"string", "heredoc_body"}.isdisjoint(types):
        raise NoPlace(gap, "in single quotes that are themselves quoted")
    for each in around:
        if each.type == "raw_string":
            return _IN_SINGLE_QUOTES
        if each.type == "expansion":
            return _UNQUOTED
        if each.type == "string":
            return _IN_DOUBLE_QUOTES
        if each.type == "heredoc_body":
            return _in_a_document(each, at, gap)
    return _UNQUOTED


def _in_a_document(body: Any, at: int, gap: int) -> str:
    (mark, *_) = (node for node in body.parent.children if node.type == "heredoc_start")
    if re.search(rb"""['"\\]""", mark.text):
        raise NoPlace(gap, "in a here-document whose end mark is quoted, which expands nothing")
    before = body.text[: at - body.start_byte]
    # The parser overlooks some commands within a document, and this might be inside one.
    known = [node for node in _nodes(body) if node.type in ("$(", "$((") and node.start_byte < at]
    if len(re.findall(rb"(?<!\\)(?:\$\(|`)", before)) > len(known):
        raise NoPlace(gap, "after a command inside a here-document")
    return _IN_DOUBLE_QUOTES


def _nodes(top: Any) -> Iterator[Any]:
    unseen = [top]
    while unseen:
        yield (node := unseen.pop())
        unseen += node.children


def _ends_unescaped(text: str, char: str) -> bool:
    rest = text.removesuffix(char)
    return rest != text and (len(rest) - len(rest.rstrip("\\"))) % 2 == 0
