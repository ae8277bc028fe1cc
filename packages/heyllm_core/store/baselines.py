"""Baselines: what each case sent, checked and got when it last passed on purpose.

Long texts and tool lists stand once in shared/, under their hash. A baseline holds
`{"$shared": HASH}` in their place, and wraps data that looks like that in `{"$plain": ...}`.
"""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from heyllm_core.kinds import model_fields
from heyllm_core.model.values import JsonObject
from heyllm_core.store import files
from heyllm_core.store.misses import check_usual
from heyllm_core.text import jsontext

_LONG = 1000
_FIELDS: dict[str, type] = {"id": str, "inputs": dict, "checks": dict, "providers": dict}


class Baselines:
    def __init__(self, store: Path) -> None:
        """`store` is a .heyllm folder."""
        self.folder = store / "baselines"
        self.shared_folder = store / "shared"
        self.npm_file = store / "baseline.json"
        self._shared: dict[str, Any] = {}

    def get(self, case_id: str) -> JsonObject | None:
        """Ours, or else the npm tool's, which has `npm: true` and no checks or output."""
        path = self._has_any and files.case_file(self.folder, case_id)
        return self.load(path) if path and path.exists() else self.from_npm.get(case_id)

    @cached_property
    def _has_any(self) -> bool:
        return self.folder.exists()

    def load(self, path: Path) -> JsonObject:
        baseline: JsonObject = self._unpack(files.read(path, **_FIELDS), path)
        del baseline["version"]
        if "score" in baseline and not jsontext.is_number(baseline["score"]):
            raise files.Unreadable(path, "its score is not a number")
        check_usual(baseline, path)
        return baseline

    def pack(self, value: Any, key: str = "", *, share: bool = True) -> Any:
        """What goes into a baseline's own file. Equal long values are held only once."""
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

    def put(self, packed: JsonObject) -> None:
        # Shared files first, so that a kill leaves no baseline pointing at nothing.
        for name in shared_names(packed):
            if not (path := self.shared_folder / f"{name}.json").exists():
                value = self._shared[name]
                content = (
                    {"lines": value.split("\n")} if isinstance(value, str) else {"value": value}
                )
                files.write(path, content)
        files.write(files.case_file(self.folder, packed["id"]), packed)

    def _unpack(self, value: Any, path: Path) -> Any:
        if isinstance(value, list):
            return [self._unpack(item, path) for item in value]
        if not isinstance(value, dict):
            return value
        if "$shared" in value:
            return self._unpack(self._fetch(str(value["$shared"]), path), path)
        plain = value["$plain"] if isinstance(value.get("$plain"), dict) else value
        order = (
            [key for key in value.get("$order", ()) if key in plain] if plain is not value else []
        )
        return {key: self._unpack(plain[key], path) for key in dict.fromkeys([*order, *plain])}

    def _fetch(self, name: str, user: Path) -> Any:
        if name not in self._shared:
            path = self.shared_folder / f"{name}.json"
            if not re.fullmatch(r"[0-9a-f]{64}", name) or not path.exists():
                raise files.Unreadable(user, f"shared/{name[:64]}.json is missing; commit it too")
            content = files.read(path)
            lines = content.get("lines")
            value = "\n".join(map(str, lines)) if isinstance(lines, list) else content.get("value")
            if jsontext.digest(value) != name:
                raise files.Unreadable(path, "it no longer matches its hash; restore it from git")
            self._shared[name] = value
        return self._shared[name]

    @cached_property
    def from_npm(self) -> dict[str, JsonObject]:
        if not self.npm_file.exists():
            return {}
        content = files.read(self.npm_file)
        try:
            scores, snapshots = content.get("scores", {}), content.get("snapshots", {})
            ids = {*scores, *snapshots}
            return {i: _from_npm(i, scores.get(i, {}), snapshots.get(i, {})) for i in sorted(ids)}
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            cause = "it is not a baseline of hey-llm-you-okay; restore it from git, or delete it"
            raise files.Unreadable(self.npm_file, cause) from error


def shared_names(packed: Any) -> Iterator[str]:
    if isinstance(packed, dict) and "$shared" in packed:
        yield str(packed["$shared"])
    elif isinstance(packed, dict):
        plain = packed["$plain"] if isinstance(packed.get("$plain"), dict) else packed
        yield from shared_names(list(plain.values()))
    elif isinstance(packed, list):
        for item in packed:
            yield from shared_names(item)


def _from_npm(case_id: str, score: JsonObject, snapshot: JsonObject) -> JsonObject:
    given = {k: v for k, v in snapshot.get("inputs", {}).items() if v not in (None, {}, [])}
    provider = {"name": snapshot.get("provider"), "model": snapshot.get("model")}
    baseline = {
        "id": case_id,
        "npm": True,
        "inputs": _inputs_from_npm(given),
        "checks": {"scale": score["scale"]} if isinstance(score.get("scale"), dict) else {},
        "providers": {"subject": {k: v for k, v in provider.items() if v}} if snapshot else {},
    }
    return baseline | ({"score": float(score["score"])} if score else {})


def _inputs_from_npm(given: JsonObject) -> JsonObject:
    """The npm tool's snapshots hold a request to a model, among keys that we do not know."""
    flat = {**given.get("input", {}), **given}
    inputs = {key: flat[key] for key in model_fields.INPUTS if key in flat}
    if "conversation" in inputs:
        inputs["conversation"] = [{"user": turn["user"]} for turn in inputs["conversation"]]
    return inputs
