"""Appends cases to a YAML file as text, so that its comments and layout stay as they are."""

import contextlib
import fcntl
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from heyllm_core.errors import Refusal
from heyllm_core.store import files
from heyllm_core.suite import spelling, yaml12
from heyllm_core.text import encoding


@contextlib.contextmanager
def locked(config: Path) -> Iterator[None]:
    """Two captures at once must both land."""
    with config.open("rb") as file:
        with contextlib.suppress(OSError):  # some network drives have no locks
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def load(path: Path) -> dict[str, Any]:
    """{} for a file that is missing or empty."""
    return _document(path.read_bytes(), path) if path.exists() else {}


def append(path: Path, kind: str, cases: list[dict[str, Any]], schema: Path) -> None:
    data = path.read_bytes() if path.exists() else _blank(path, kind, schema).encode()
    before = _document(data, path)
    if before.get("kind", kind) != kind:
        raise files.Unreadable(path, f"it holds {before['kind']} cases, and these are {kind}")
    if not isinstance(before.get("cases") or [], list):
        raise files.Unreadable(path, "`cases` must be a list", yaml12.locate(before, ["cases"])[0])
    codec = encoding.announced(data)
    crlf = "\r\n" in data.decode(codec)
    text = _extended(encoding.decode(data), cases)
    has_mark = codec != "utf-8-sig" or data.startswith(b"\xef\xbb\xbf")
    data = (text.replace("\n", "\r\n") if crlf else text).encode(codec if has_mark else "utf-8")
    wanted = {**before, "cases": [*(before.get("cases") or ()), *cases]}
    try:
        is_sound = _document(data, path) == wanted
    except Refusal:
        is_sound = False
    if not is_sound:
        raise files.Unreadable(path, "cannot add to `cases` as it is written; make it a plain list")
    files.replace(Path(os.path.realpath(path)), data)


def _blank(path: Path, kind: str, schema: Path) -> str:
    if path.suffix == ".json":
        return f'{{"kind": "{kind}", "cases": []}}\n'
    hint = f"# yaml-language-server: $schema={os.path.relpath(schema, path.parent)}\n"
    return f"{hint if schema.exists() else ''}kind: {kind}\ncases:\n"


def _document(data: bytes, path: Path) -> dict[str, Any]:
    try:
        documents = yaml12.documents_of(data) or [{}]
    except yaml12.YamlError as error:
        raise files.Unreadable(path, error.message, error.at[0]) from error
    if len(documents) > 1 or not isinstance(documents[0], dict):
        raise files.Unreadable(path, "it must be one mapping; see `heyllm validate`")
    return documents[0]


def _extended(text: str, cases: list[dict[str, Any]]) -> str:
    text += "\n" if text and not text.endswith("\n") else ""
    events = list(_events_of_cases(text))
    if not events:
        return f"{text}cases:\n{spelling.block_items(cases, 2)}"
    top, key, first, *rest = events
    if rest and not first.flow_style:
        # Before the next key; else at the very end, after any closing comment.
        at = text.rfind("\n", 0, rest[-1].start_mark.index) + 1
        dash = re.compile(r"(?m)^( *)-").search(text, key.end_mark.index)
        return text[:at] + spelling.block_items(cases, len(dash[1]) if dash else 2) + text[at:]
    if len(rest) > 1 or top.flow_style:
        items = ",".join(f"\n    {spelling.flow(case)}" for case in cases)
        at = (rest[-2] if len(rest) > 1 else first).end_mark.index
        return f"{text[:at]}{',' if len(rest) > 1 else ''}{items}{text[at:]}"
    # No case yet: `cases:`, `cases: null` or `cases: []`.
    start, end = first.start_mark.index, (rest[0] if rest else first).end_mark.index
    line_end = text.index("\n", end) + 1
    items = spelling.block_items(cases, key.start_mark.column + 2)
    return text[:start].rstrip(" ") + text[end:line_end] + items + text[line_end:]


def _events_of_cases(text: str) -> Iterator[Any]:
    """The top mapping's start, the key `cases`, and the events of its value."""
    depth = nodes = 0
    top, inside = None, False
    for event in yaml12.events(text):
        is_node = depth == 1 and isinstance(event, yaml.NodeEvent)
        if is_node and nodes % 2 == 0:
            if inside:
                return
            if inside := getattr(event, "value", None) == "cases":
                yield top
        nodes += is_node
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        top = top or (event if depth else None)
        if inside and depth:
            yield event
