"""Files that users commit: written whole or not at all, and as JSON with a version."""

import json
import os
import re
from pathlib import Path
from typing import Any, cast

import msgspec

from heyllm_core.errors import Refusal
from heyllm_core.model.calls import Recording
from heyllm_core.model.values import JsonObject
from heyllm_core.text import encoding, jsontext

VERSION = 1
_BODIES = {"json", "text", "events", "base64"}


class Unreadable(Refusal):
    """The file is left as it is, for a person to mend."""

    def __init__(self, path: Path, cause: str, line: int = 1) -> None:
        super().__init__(f"{os.path.relpath(path)}:{line}: {cause}")


def read_json(path: Path) -> Any:
    try:
        text = encoding.decode(path.read_bytes())
        return jsontext.loads(text)
    except OSError as error:
        raise Unreadable(path, f"cannot read it: {error.strerror}") from error
    except encoding.NotText as error:
        raise Unreadable(path, str(error), error.line) from error
    except ValueError as error:
        if conflict := conflict_in(path, text):
            raise conflict from error
        cause = f"not JSON ({getattr(error, 'msg', error)}); restore it from git, or delete it"
        raise Unreadable(path, cause, getattr(error, "lineno", 1)) from error


def conflict_in(path: Path, text: str) -> Unreadable | None:
    if not (marker := re.search(r"(?m)^(<{7}|={7}|>{7})", text)):
        return None
    line = text.count("\n", 0, marker.start()) + 1
    return Unreadable(path, "a merge-conflict marker; resolve the conflict", line)


def too_new(version: int, known: int) -> str:
    return f"format {version} is newer than {known}; upgrade heyllm"


def read(path: Path, **fields: type) -> JsonObject:
    """A file of ours, with these fields."""
    content = read_json(path)
    version = content.get("version") if isinstance(content, dict) else None
    if isinstance(version, int) and version > VERSION:
        raise Unreadable(path, too_new(version, VERSION))
    for name, kind in {"version": int, **fields}.items():
        if version is None or not isinstance(content.get(name), kind):
            raise Unreadable(path, f"it has no valid '{name}'; restore it from git, or delete it")
    return dict(content)


def write(path: Path, content: JsonObject, *, sort: bool = True) -> None:
    text = json.dumps({"version": VERSION, **content}, indent=2, sort_keys=sort, ensure_ascii=False)
    # json writes infinity as a word that is not JSON; only a bare value can end a line so.
    text = re.sub(r"(?m)Infinity(,?)$", r"1e999\1", text)
    replace(path, encoding.encode(text + "\n"))


def replace(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{os.urandom(6).hex()}.tmp")
    try:
        draft.write_bytes(data)
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    except OSError as error:
        raise Refusal(f"cannot write {os.path.relpath(path)}: {error.strerror}") from error
    finally:
        draft.unlink(missing_ok=True)


def recordings_in(path: Path) -> list[Recording]:
    calls = read(path, calls=list)["calls"]
    for number, call in enumerate(calls, 1):
        try:
            has_a_body = msgspec.convert(call, Recording).keys() & _BODIES
        except msgspec.ValidationError:
            has_a_body = set()
        if not has_a_body:
            raise Unreadable(path, f"call {number} is damaged; restore it from git")
    return cast(list[Recording], calls)
