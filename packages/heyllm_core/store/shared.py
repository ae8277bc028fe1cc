"""Long texts and tool lists stand once in shared/, under their hash.

A file holds `{"$shared": HASH}` in their place, and wraps data that looks like that in
`{"$plain": ...}`.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from heyllm_core.store import files
from heyllm_core.text import jsontext

_LONG = 1000


class SharedValues:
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
                files.write(path, content)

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
                raise files.Unreadable(user, f"shared/{name[:64]}.json is missing; commit it too")
            content = files.read(path)
            lines = content.get("lines")
            value = "\n".join(map(str, lines)) if isinstance(lines, list) else content.get("value")
            if jsontext.digest(value) != name:
                raise files.Unreadable(path, "it no longer matches its hash; restore it from git")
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
