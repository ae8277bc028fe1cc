"""Committed files: sorted, indented, versioned JSON, written whole or not at all."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from heyllm_core.errors import Refusal
from heyllm_core.model.values import JsonObject
from heyllm_core.text import encoding, jsontext

VERSION = 1


class Unreadable(Refusal):
    """The file is left as it is, for a person to mend."""

    def __init__(self, path: Path, cause: str, line: int = 1) -> None:
        super().__init__(f"{os.path.relpath(path)}:{line}: {cause}")


def case_file(folder: Path, case_id: str) -> Path:
    """A readable name that is safe on any file system. The hash keeps look-alikes apart."""
    layer, _, name = case_id.partition("/")
    layer, name = (re.sub(r"[^a-z0-9]+", "-", p.lower())[:60].strip("-") for p in (layer, name))
    suffix = hashlib.sha256(encoding.encode(case_id)).hexdigest()[:10]
    return folder / (layer or "layer") / f"{name or 'case'}-{suffix}.json"


def case_files(folder: Path) -> Iterator[Path]:
    return iter(sorted(folder.glob("*/*.json")))


def read_json(path: Path) -> Any:
    try:
        text = encoding.decode(path.read_bytes())
        return jsontext.loads(text)
    except OSError as error:
        raise Unreadable(path, f"cannot read it: {error.strerror}") from error
    except encoding.NotText as error:
        raise Unreadable(path, str(error), error.line) from error
    except ValueError as error:
        if marker := re.search(r"(?m)^(<{7}|={7}|>{7})", text):
            line = text.count("\n", 0, marker.start()) + 1
            raise Unreadable(path, "a merge-conflict marker; resolve the conflict", line) from error
        cause = f"not JSON ({getattr(error, 'msg', error)}); restore it from git, or delete it"
        raise Unreadable(path, cause, getattr(error, "lineno", 1)) from error


def read(path: Path, **fields: type) -> JsonObject:
    """A file of ours, with these fields."""
    content = read_json(path)
    version = content.get("version") if isinstance(content, dict) else None
    if isinstance(version, int) and version > VERSION:
        raise Unreadable(path, f"format {version} is newer than {VERSION}; upgrade heyllm")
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
