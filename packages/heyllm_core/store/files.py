"""Committed files: sorted, indented, versioned JSON, written whole or not at all."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

from heyllm_core.errors import Refusal
from heyllm_core.model.values import JsonObject
from heyllm_core.text import encoding, jsontext

VERSION = 1
_LONG = 1000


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


class SharedValues:
    """Long texts and tool lists stand once in shared/, under their hash.

    A file holds `{"$shared": HASH}` in their place, and wraps data that looks like that in
    `{"$plain": ...}`.
    """

    def __init__(self, store: Path) -> None:
        """`store` is a .heyllm folder."""
        self.folder = store / "shared"
        self._shared: dict[str, Any] = {}

    def pack(self, value: Any, key: str = "", *, share: bool = True) -> Any:
        """What goes into a file of its own. Equal long values are held only once."""
        shareable = share and (isinstance(value, str) or key == "tools")
        if shareable and len(jsontext.as_text(value)) > _LONG:
            inner = self.pack(value, share=False)
            self._shared.setdefault(name := jsontext.digest(inner), inner)
            return {"$shared": name}
        if isinstance(value, list):
            return [self.pack(item, share=share) for item in value]
        if not isinstance(value, dict):
            return value
        packed = {name: self.pack(item, name, share=share) for name, item in value.items()}
        if key == "properties" and list(packed) != sorted(packed):  # it steers what a model writes
            return {"$plain": packed, "$order": list(packed)}
        return {"$plain": packed} if packed.keys() & {"$shared", "$plain"} else packed

    def write_for(self, packed: Any) -> None:
        """Call it before writing `packed`, so that a kill leaves no file pointing at nothing."""
        for name in shared_names(packed):
            if not (path := self.folder / f"{name}.json").exists():
                value = self._shared[name]
                content = (
                    {"lines": value.split("\n")} if isinstance(value, str) else {"value": value}
                )
                write(path, content)

    def unpack(self, value: Any, path: Path) -> Any:
        if isinstance(value, list):
            return [self.unpack(item, path) for item in value]
        if not isinstance(value, dict):
            return value
        if "$shared" in value:
            return self.unpack(self._fetch(str(value["$shared"]), path), path)
        plain = value["$plain"] if isinstance(value.get("$plain"), dict) else value
        order = (
            [key for key in value.get("$order", ()) if key in plain] if plain is not value else []
        )
        return {key: self.unpack(plain[key], path) for key in dict.fromkeys([*order, *plain])}

    def _fetch(self, name: str, user: Path) -> Any:
        if name not in self._shared:
            path = self.folder / f"{name}.json"
            if not re.fullmatch(r"[0-9a-f]{64}", name) or not path.exists():
                raise Unreadable(user, f"shared/{name[:64]}.json is missing; commit it too")
            content = read(path)
            lines = content.get("lines")
            value = "\n".join(map(str, lines)) if isinstance(lines, list) else content.get("value")
            if jsontext.digest(value) != name:
                raise Unreadable(path, "it no longer matches its hash; restore it from git")
            self._shared[name] = value
        return self._shared[name]


def shared_names(packed: Any) -> Iterator[str]:
    if isinstance(packed, dict) and "$shared" in packed:
        yield str(packed["$shared"])
    elif isinstance(packed, dict):
        plain = packed["$plain"] if isinstance(packed.get("$plain"), dict) else packed
        yield from shared_names(list(plain.values()))
    elif isinstance(packed, list):
        for item in packed:
            yield from shared_names(item)


class CaseFiles:
    """A folder with one file for each case."""

    NAME: ClassVar[str]

    def __init__(self, store: Path) -> None:
        """`store` is a .heyllm folder."""
        self.folder = store / self.NAME
        self.shared = SharedValues(store)

    def path_of(self, case_id: str) -> Path:
        return case_file(self.folder, case_id)

    def paths(self) -> list[Path]:
        return sorted(self.folder.glob("*/*.json"))

    def remove(self, case_id: str) -> None:
        self.path_of(case_id).unlink(missing_ok=True)
