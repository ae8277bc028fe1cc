"""Baselines: what each case sent, checked and got when it last passed on purpose."""

from functools import cached_property
from pathlib import Path

from heyllm_core.kinds import model_fields
from heyllm_core.model.values import JsonObject
from heyllm_core.store import baseline_calls, files
from heyllm_core.store.misses import check_usual
from heyllm_core.store.shared import SharedValues
from heyllm_core.text import jsontext

_FIELDS: dict[str, type] = {"id": str, "inputs": dict, "checks": dict, "providers": dict}


class Baselines:
    def __init__(self, store: Path) -> None:
        """`store` is a .heyllm folder."""
        self.folder = store / "baselines"
        self.shared = SharedValues(store)
        self.npm_file = store / "baseline.json"

    def get(self, case_id: str) -> JsonObject | None:
        """Ours, or else the npm tool's, which has `npm: true` and no checks or output."""
        path = self._has_any and files.case_file(self.folder, case_id)
        return self.load(path) if path and path.exists() else self.from_npm.get(case_id)

    @cached_property
    def _has_any(self) -> bool:
        return self.folder.exists()

    def load(self, path: Path) -> JsonObject:
        baseline: JsonObject = self.shared.unpack(files.read(path, **_FIELDS), path)
        del baseline["version"]
        if "score" in baseline and not jsontext.is_number(baseline["score"]):
            raise files.Unreadable(path, "its score is not a number")
        check_usual(baseline, path)
        if "calls" in baseline:
            baseline["calls"] = baseline_calls.loaded(baseline["calls"], path)
        return baseline

    def put(self, packed: JsonObject) -> None:
        self.shared.write_for(packed)
        files.write(files.case_file(self.folder, packed["id"]), packed)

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
