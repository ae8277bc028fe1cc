"""Baselines: what each case sent, checked and got when it last passed on purpose."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, NotRequired, TypedDict, cast

import msgspec

from heyllm_core.identity.setup import SETUP
from heyllm_core.kinds import model_inputs
from heyllm_core.model.attempts import Attempt
from heyllm_core.model.earlier_releases import name_tool_results
from heyllm_core.model.steps import FOR_REPLAY, STEP_TYPES, Step
from heyllm_core.model.values import JsonObject
from heyllm_core.statistics import Tally
from heyllm_core.store import files
from heyllm_core.text import jsontext
from heyllm_core.text.words import changed_lines

_DIFFERS_BETWEEN_RUNS = ("latencyMs", "firstTokenMs", "replayed")
_FIELDS: dict[str, type] = {"id": str, "inputs": dict, "checks": dict, "providers": dict}


_Count = Annotated[int, msgspec.Meta(ge=0)]


class Counts(TypedDict):
    passes: _Count
    attempts: _Count


class Accepted(Counts):
    """What the gate holds a case to."""

    further: NotRequired[Counts]  # the attempts that it got for having failed
    leaks: NotRequired[list[str]]  # the checks for absence that failed
    countsDrops: NotRequired[bool]  # a score more than `maxDrop` down counts as a failure in these
    frozenRed: NotRequired[bool]  # no run of it passed when its calls were frozen


class Misses(files.CaseFiles):
    """The cases that failed when their neighbours were given baselines.

    Only passes become baselines, so baselines alone would say that every case always passed.
    Together with these files they tell how the suite did the first time that each version was
    recorded.
    """

    NAME = "misses"

    def get(self, case_id: str) -> JsonObject | None:
        path = self.path_of(case_id)
        return self.load(path) if path.exists() else None

    def load(self, path: Path) -> JsonObject:
        miss = files.read(path, id=str, setup=str, usual=dict)
        _check_counts(miss, path)
        return miss

    def put(self, miss: JsonObject) -> None:
        files.write(self.path_of(miss["id"]), miss)


def counts_of(tally: Tally) -> Counts:
    return {"passes": tally[0], "attempts": sum(tally)}


def tally_in(counts: Counts | None) -> Tally:
    return (counts["passes"], counts["attempts"] - counts["passes"]) if counts else (0, 0)


def usual_of(holder: JsonObject) -> Tally | None:
    """From a baseline or a miss."""
    return tally_in(holder["usual"]) if "usual" in holder else None


def _check_counts(holder: JsonObject, path: Path) -> None:
    for name, kind in (("usual", Counts), ("accepted", Accepted)):
        if name not in holder:
            continue
        try:
            counts = msgspec.convert(holder[name], kind)
            is_sound = min(*tally_in(counts), *tally_in(holder[name].get("further"))) >= 0
        except msgspec.ValidationError:
            is_sound = False
        if not is_sound:
            cause = f"its `{name}` is not a count of passes and attempts; restore it from git"
            raise files.Unreadable(path, cause)


def has_record(store: Path, layer: str) -> bool:
    """Whether any case of the layer has a baseline or a miss, even one that is gone since."""
    for kept in (Baselines(store), Misses(store)):
        # Layers whose names look alike share a folder, as do the test files of one folder.
        like = kept.path_of(f"{layer}/")
        start = like.name.rpartition("-")[0] if "/" in layer else ""
        for path in like.parent.glob(f"{start.removesuffix('case')}*.json"):
            try:
                if files.read(path, id=str)["id"].startswith(f"{layer}/"):
                    return True
            except files.Unreadable:
                return True  # The tool that needs the file will say what is wrong with it.
    return False


def stored(attempt: Attempt) -> list[JsonObject]:
    """What is played again stands as JSON text.

    Files are sorted, but an app may depend on a reply's order; and a list takes a line an item.
    """
    calls = []
    for step in attempt.get("steps", ()):
        if step["type"] in ("call", "relay") and "error" not in step:
            call = {key: value for key, value in step.items() if key not in _DIFFERS_BETWEEN_RUNS}
            for key in call.keys() & FOR_REPLAY:
                call[key] = jsontext.dumps(call[key]).decode()
            calls.append(call)
    return calls


def loaded(calls: object, path: Path) -> list[Step]:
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


class Baselines(files.CaseFiles):
    NAME = "baselines"

    @property
    def npm_file(self) -> Path:
        return self.folder.with_name("baseline.json")

    def get(self, case_id: str) -> JsonObject | None:
        """Ours, or else the npm tool's, which has `npm: true` and no checks or output."""
        path = self._has_any and self.path_of(case_id)
        return self.load(path) if path and path.exists() else self.from_npm.get(case_id)

    @cached_property
    def _has_any(self) -> bool:
        return self.folder.exists()

    def load(self, path: Path) -> JsonObject:
        baseline: JsonObject = self.shared.unpack(files.read(path, **_FIELDS), path)
        del baseline["version"]
        if "score" in baseline and not jsontext.is_number(baseline["score"]):
            raise files.Unreadable(path, "its score is not a number")
        _check_counts(baseline, path)
        if "calls" in baseline:
            baseline["calls"] = loaded(baseline["calls"], path)
        return baseline

    def put(self, packed: JsonObject) -> None:
        self.shared.write_for(packed)
        files.write(self.path_of(packed["id"]), packed)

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
    inputs = {key: flat[key] for key in model_inputs.INPUTS if key in flat}
    if "conversation" in inputs:
        inputs["conversation"] = [{"user": turn["user"]} for turn in inputs["conversation"]]
    return inputs


def differences(
    old: JsonObject, new: JsonObject, parts: tuple[str, ...] = SETUP
) -> dict[str, list[str]]:
    """The changed lines of each part that differs, by a name such as `inputs.system`."""
    return {
        name: changed_lines(before, after)
        for name, before, after in _pairs(old, new, parts)
        if jsontext.digest(before) != jsontext.digest(after)
    }


def _pairs(
    old: JsonObject, new: JsonObject, parts: tuple[str, ...]
) -> Iterator[tuple[str, Any, Any]]:
    for part in parts:
        if part not in SETUP:
            yield part, old.get(part), new.get(part)
            continue
        before, after = old.get(part, {}), new.get(part, {})
        for key in sorted({*before, *after}):
            yield f"{part}.{key}", before.get(key), after.get(key)
