"""Reads the files that 84affaf and 095e7ac committed, as entries of today's record.

They had a file for each case in each of four folders, and long texts in a fifth. The npm tool's
baseline.json is read here too.
"""

import contextlib
import hashlib
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import msgspec

from heyllm_core.kinds import model_inputs
from heyllm_core.model.earlier_releases import name_tool_results
from heyllm_core.model.recorded import CALLS, CASE, JUDGMENTS, flaw_in_counts
from heyllm_core.model.steps import FOR_REPLAY, STEP_TYPES, Step
from heyllm_core.model.values import JsonObject
from heyllm_core.store import files
from heyllm_core.text import encoding, jsontext

WRITE = "version-1"  # the name of the write that stands for these files, before and after migration
FOLDERS = {CASE: ("baselines", "misses"), CALLS: ("calls",), JUDGMENTS: ("judgments",)}
_OF_A_VERDICT = dict.fromkeys(("fingerprint", "item", "criterion", "model", "verdict"), str)


def path_of(folder: Path, case_id: str) -> Path:
    layer, _, name = case_id.partition("/")
    layer, name = (re.sub(r"[^a-z0-9]+", "-", p.lower())[:60].strip("-") for p in (layer, name))
    suffix = hashlib.sha256(encoding.encode(case_id)).hexdigest()[:10]
    return folder / (layer or "layer") / f"{name or 'case'}-{suffix}.json"


class OldFiles:
    def __init__(self, store: Path) -> None:
        """`store` is a .heyllm folder."""
        self._store = store
        self._kinds = {
            k for k, names in FOLDERS.items() if any((store / n).exists() for n in names)
        }
        self._shared: dict[str, Any] = {}

    def paths(self, kind: str | None = None) -> list[Path]:
        names = (name for each in ([kind] if kind else FOLDERS) for name in FOLDERS[each])
        return [path for name in names for path in sorted((self._store / name).glob("*/*.json"))]

    @cached_property
    def are_there(self) -> bool:
        return bool(self.paths())

    def ids(self, kind: str, layer: str = "") -> Iterator[str]:
        """With a `layer`, the files of most others are not read."""
        folder = path_of(self._store, f"{layer}/").parent.name
        for path in self.paths(kind) if kind in self._kinds else ():
            if not layer or path.parent.name == folder:
                yield files.read(path, id=str)["id"]

    def misplaced(self) -> Iterator[str]:
        for path in self.paths():
            right = path_of(path.parent.parent, case_id := files.read(path, id=str)["id"])
            if path != right:
                name = path.relative_to(self._store)
                yield f"{name}: no run will find it; {case_id} belongs in {right.name}"

    def get(self, kind: str, case_id: str) -> Any:
        """None if they hold nothing of it."""
        if kind not in self._kinds:
            return None
        path, *others = (path_of(self._store / name, case_id) for name in FOLDERS[kind])
        if kind == CASE:
            found = {"baseline": self._baseline(path)} if path.exists() else {}
            return found | ({"red": _red(others[0])} if others[0].exists() else {}) or None
        if not path.exists():
            return None
        return self._calls(path) if kind == CALLS else _verdicts(path)

    def remove(self) -> None:
        for path in (*self.paths(), *self._store.glob("shared/*.json")):
            path.unlink()
        for name in (*(name for names in FOLDERS.values() for name in names), "shared"):
            (self._store / name / ".gitkeep").unlink(missing_ok=True)
            for folder in (*(self._store / name).glob("*"), self._store / name):
                with contextlib.suppress(OSError):  # It holds a file that is not ours.
                    folder.rmdir()

    def _baseline(self, path: Path) -> JsonObject:
        content = files.read(path, id=str, inputs=dict, checks=dict, providers=dict)
        baseline = _checked(self._unpacked(content, path), path)
        if "score" in baseline and not jsontext.is_number(baseline["score"]):
            raise files.Unreadable(path, "its score is not a number")
        if "calls" in baseline:
            baseline["calls"] = _steps(baseline["calls"], path)
        return baseline

    def _calls(self, path: Path) -> list[Any]:
        calls = files.recordings_in(path)
        return [{**call, "request": self._unpacked(call["request"], path)} for call in calls]

    def _unpacked(self, value: Any, path: Path) -> Any:
        if isinstance(value, list):
            return [self._unpacked(item, path) for item in value]
        if not isinstance(value, dict):
            return value
        if "$shared" in value:
            return self._unpacked(self._shared_value(str(value["$shared"]), path), path)
        plain = value["$plain"] if isinstance(value.get("$plain"), dict) else value
        order = (
            [key for key in value.get("$order", ()) if key in plain] if plain is not value else []
        )
        return {key: self._unpacked(plain[key], path) for key in dict.fromkeys([*order, *plain])}

    def _shared_value(self, name: str, user: Path) -> Any:
        if name not in self._shared:
            path = self._store / "shared" / f"{name}.json"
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
        """Its baselines, which have `npm: true` and no checks or output. We never change them."""
        if not (path := self._store / "baseline.json").exists():
            return {}
        content = files.read(path)
        try:
            scores, snapshots = content.get("scores", {}), content.get("snapshots", {})
            ids = {*scores, *snapshots}
            return {i: _from_npm(i, scores.get(i, {}), snapshots.get(i, {})) for i in sorted(ids)}
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            cause = "it is not a baseline of hey-llm-you-okay; restore it from git, or delete it"
            raise files.Unreadable(path, cause) from error


def _red(path: Path) -> JsonObject:
    return _checked(files.read(path, id=str, setup=str, usual=dict), path)


def _checked(content: JsonObject, path: Path) -> JsonObject:
    if flaw := flaw_in_counts(content):
        raise files.Unreadable(path, f"{flaw}; restore it from git")
    if isinstance(app := content.pop("app", None), dict):
        content |= {"appFiles": app.get("files"), "asks": app.get("asks")}
    return {key: value for key, value in content.items() if key not in ("version", "id")}


def _steps(calls: object, path: Path) -> list[Step]:
    """What is played again stood as JSON text, since the files were sorted."""
    try:
        steps = msgspec.convert(calls, list[JsonObject])
        for step in steps:
            for key in step.keys() & FOR_REPLAY:
                step[key] = jsontext.loads(step[key])
            msgspec.convert(step, STEP_TYPES[step["type"]])
        name_tool_results(cast(list[Step], steps))
    except (AttributeError, msgspec.ValidationError, LookupError, TypeError, ValueError) as error:
        raise files.Unreadable(path, "its `calls` are damaged; restore it from git") from error
    return cast(list[Step], steps)


def _verdicts(path: Path) -> list[JsonObject]:
    verdicts: list[JsonObject] = files.read(path, id=str, verdicts=list)["verdicts"]
    for verdict in verdicts:
        for name, kind in (_OF_A_VERDICT | {"votes": list}).items():
            if not isinstance(verdict, dict) or not isinstance(verdict.get(name), kind):
                cause = f"a verdict has no valid '{name}'; restore it from git"
                raise files.Unreadable(path, cause)
    return verdicts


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
    inputs = {key: flat[key] for key in model_inputs.INPUTS if key in flat}
    if "conversation" in inputs:
        inputs["conversation"] = [{"user": turn["user"]} for turn in inputs["conversation"]]
    return inputs
