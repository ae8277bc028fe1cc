"""Splits the difference between two versions of a case into edits, and builds any mix of them."""

import re
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

from heyllm_core.experiments.probes import Probe
from heyllm_core.experiments.requests import LAYOUT, Comparison, Difference
from heyllm_core.identity import sources
from heyllm_core.kinds import origins
from heyllm_core.matchers.paths import MISSING
from heyllm_core.model.chat import is_media
from heyllm_core.model.triage import EditRecord
from heyllm_core.model.values import JsonObject
from heyllm_core.runtime.environment import CaseEnvironment
from heyllm_core.suite.templates import KeyPath, dotted
from heyllm_core.text.jsontext import as_text, digest
from heyllm_core.text.words import lines_of
from heyllm_triage.bisect.lines import LineDiff, aligned

Build = Callable[[Collection[int]], Any]  # from the numbers of the edits that apply
_BY_KEY = (("params",), ("toolResponses",), ("expect",))


@dataclass(frozen=True)
class Edit:
    path: KeyPath
    removed: tuple[str, ...]
    added: tuple[str, ...]
    line: int | None = None  # within the text at `path`

    @property
    def identity(self) -> object:
        """Equal for the same edit in another case."""
        return self.path, self.removed, self.added

    def record(self, environment: CaseEnvironment) -> EditRecord:
        record = EditRecord(part=dotted(self.path), removed=[*self.removed], added=[*self.added])
        file, line = self._place(environment)
        if self.line:
            record["textLine"] = self.line
        if file:
            record["file"] = file
        if line:
            record["line"] = line
        return record

    def _place(self, environment: CaseEnvironment) -> tuple[str | None, int | None]:
        """The file and the line, as far as they are known."""
        ref, source = origins.ref_behind(environment.case, self.path), environment.case["source"]
        if self.path == ("code",) or (ref and not (environment.root / ref.target).is_file()):
            return None, None
        if ref and self.line and not ref.target.endswith(".json"):
            return ref.target, self.line
        if not ref and (row := environment.case.get("row")):
            cells = "\n".join(map(as_text, row["vars"].values()))
            if any(line.strip() and line in cells for line in self.added):
                return row["file"], row["line"]
        file = ref.target if ref else source["file"]
        near, spelling = 1 if ref else source["line"], self._spelling()
        return file, origins.line_with(
            environment.root / file, near, spelling
        ) if spelling else None

    def _spelling(self) -> str | None:
        """A pattern for how YAML or JSON may have it. A wrong line is worse than none."""
        if not self.added:
            return None
        key = rf"""\b{re.escape(str(self.path[-1]))}["']?"""
        if self.line:
            text = re.escape(max(self.added, key=len).strip())
            return rf"""^\s*{text}\s*$|{key}: *["']?(.*\\n)?{text}""" if text else None
        if self.path[0] == "tools":
            return rf"""\bname["']?: *["']?{key} *([,}}]|$)"""
        return f"{key}:"


class Splitter:
    def __init__(self, openings: tuple[str, ...] = ()) -> None:
        """`openings` name the texts, besides `system`, that are split into lines."""
        self.edits: list[Edit] = []
        self._openings = openings

    def split(self, path: KeyPath, old: Any, new: Any) -> Build:
        if old is not MISSING and new is not MISSING and digest(old) == digest(new):
            return lambda _: new
        if is_media(old) or is_media(new):
            return self.whole(path, old, new)
        is_text = path[0] in ("system", *self._openings) and path[-1] != "role"
        if is_text and all(isinstance(value, str) or value is MISSING for value in (old, new)):
            return self.text(path, *("" if value is MISSING else value for value in (old, new)))
        if path == ("tools",):
            named = (
                {t["name"]: t for t in ([] if side is MISSING else side)} for side in (old, new)
            )
            return self._tools(*named)
        if path in _BY_KEY:
            return self.mapping(path, {} if old is MISSING else old, {} if new is MISSING else new)
        if path == ("messages",):
            return self._messages(old, new)
        if is_text and isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
            items = [self.split((*path, n), old[n], new[n]) for n in range(len(old))]
            return lambda applied: [item(applied) for item in items]
        if is_text and isinstance(old, dict) and isinstance(new, dict) and old.keys() == new.keys():
            return self.mapping(path, old, new)
        return self.whole(path, old, new)

    def whole(self, path: KeyPath, old: Any, new: Any, *, shown: bool = True) -> Build:
        if old is new:
            return lambda _: new
        sides = [lines_of(None if value is MISSING or not shown else value) for value in (old, new)]
        number = len(self.edits)
        self.edits.append(Edit(path, tuple(sides[0]), tuple(sides[1])))
        return lambda applied: new if number in applied else old

    def mapping(
        self,
        path: KeyPath,
        old: JsonObject,
        new: JsonObject,
        tied: Collection[str] = (),
        *,
        always: bool = False,
    ) -> Build:
        """The `tied` keys change as one: `always`, or else if some of them come or go."""
        keys = list(dict.fromkeys([*new, *old]))
        group = [
            key for key in keys if key in tied and as_text(old.get(key)) != as_text(new.get(key))
        ]
        group = group if always or any((key in old) != (key in new) for key in group) else []
        sides = [{key: side[key] for key in group if key in side} for side in (old, new)]
        together = self.whole((*path, ", ".join(group)), *sides) if group else lambda _: {}
        parts = {
            key: self.split((*path, key), old.get(key, MISSING), new.get(key, MISSING))
            for key in keys
            if key not in group
        }

        def build(applied: Collection[int]) -> JsonObject:
            built = {key: part(applied) for key, part in parts.items()}
            return {k: v for k, v in built.items() if v is not MISSING} | dict(together(applied))

        return build

    def _messages(self, old: list[JsonObject], new: list[JsonObject]) -> Build:
        parts, sides = [], (iter(old), iter(new))
        position = 0
        for pair in aligned(*([as_text(message) for message in side] for side in (old, new))):
            before, after = (
                MISSING if t is None else next(s) for t, s in zip(pair, sides, strict=True)
            )
            split = self.whole if MISSING in (before, after) else self.split
            parts.append(split(("messages", position), before, after))
            position += after is not MISSING
        return lambda applied: [m for part in parts if (m := part(applied)) is not MISSING]

    def _tools(self, old: JsonObject, new: JsonObject) -> Build:
        declared = self.mapping(("tools",), old, new)
        is_reordered = [name for name in old if name in new] != [n for n in new if n in old]
        order = self.whole(("tools", "(order)"), [*old], [*new]) if is_reordered else None

        def build(applied: Collection[int]) -> list[JsonObject]:
            tools = declared(applied)
            names = dict.fromkeys([*(order(applied) if order else ()), *tools])
            return [tools[name] for name in names if name in tools]

        return build

    def text(self, path: KeyPath, old: str, new: str) -> Build:
        diff = LineDiff(old, new)
        groups = dict(enumerate(diff.edits(), len(self.edits)))
        for group in groups.values():
            steps = [diff.steps[n] for n in group]
            steps = [step for step in steps if not step.is_blank] or steps
            unshown = (None,) if steps[0].is_blank else (None, "")
            removed = tuple(str(step.old) for step in steps if step.old not in unshown)
            added = tuple(str(step.new) for step in steps if step.new not in unshown)
            line = next((step for step in steps if step.new is not None), steps[0]).line
            line = min(line, new.rstrip("\n").count("\n") + 1)
            self.edits.append(Edit(path, removed, added, line))
        return lambda applied: diff.text_with({n for e in applied for n in groups.get(e, ())})


class Mixes:
    """The versions between an old one and today's, each with some of the edits."""

    def __init__(self, old: Probe, today: Probe, *, with_code: bool) -> None:
        """`with_code`: the old version runs in a checkout, whose code may differ too."""
        splitter = Splitter(today.kind.openings)
        self.edits = splitter.edits
        self._old, self._today = old, today
        (old_inputs, old_checks), (inputs, checks) = map(today.kind.split, (old.spec, today.spec))
        for key in ("repeat", "passRate"):  # a probe is one attempt
            old_checks.pop(key, None), checks.pop(key, None)
        self._inputs = splitter.mapping((), old_inputs, inputs, today.kind.openings)
        # The keys of a rubric or a reducer lean on each other, so they change as one.
        tied = {*old_checks, *checks} - {"expect"}
        self._checks = splitter.mapping((), old_checks, checks, tied, always=True)
        self._is_today = splitter.whole(("code",), False, with_code, shown=False)

    def probe(self, applied: Collection[int]) -> Probe:
        base = self._today if self._is_today(applied) else self._old
        spec = base.kind.join(self._inputs(applied), self._checks(applied))
        return replace(base, spec=spec, is_a_mix=True)


@dataclass(frozen=True, kw_only=True)
class SentEdit(Edit):
    """An edit to what the app sends."""

    difference: Difference
    since: str | None  # the commit that holds the baseline, if one does

    def record(self, environment: CaseEnvironment) -> EditRecord:
        return super().record(environment) | {"call": self.difference.call}

    def _place(self, environment: CaseEnvironment) -> tuple[str | None, int | None]:
        """A line that is gone is given as the one that took its place, or as the one before."""
        if self.line and not self.added:
            lines = self.difference.now.split("\n")
            after = [line for line in lines[self.line - 1 :] if line.strip()][:1]
            before = [line for line in lines[: self.line - 1] if line.strip()][-1:]
            place = sources.place_between(after + before, environment, self.since)
            return (place["file"], place["line"]) if place else (None, None)
        if self.line:
            texts = sorted(self.added, key=len, reverse=True)
        else:  # Of JSON, only the changed texts may stand in the code as they do here.
            changed = (line for line in self.added if line not in self.removed)
            texts = [line.partition('": "')[2].rstrip('",') for line in changed]
        places = (sources.place_of(text, environment, self.since) for text in texts)
        place = next(filter(None, places), None)
        return (place["file"], place["line"]) if place else (None, None)


class AppMixes(Mixes):
    """An app's are built by changing its requests in flight."""

    def __init__(
        self, old: Probe, today: Probe, comparison: Comparison, since: str | None, *, by_line: bool
    ) -> None:
        """Without `by_line`, each part of a request is one edit."""
        super().__init__(old, today, with_code=False)
        self._comparison, self._since = comparison, since
        self._numbers: dict[object, int] = {}
        self._parts = {each: self._add(each, by_line) for each in comparison.differences}

    def probe(self, applied: Collection[int]) -> Probe:
        values = {each: build(applied) for each, build in self._parts.items()}
        return super().probe(applied).patched(self._comparison.patches(values))

    def _add(self, difference: Difference, by_line: bool) -> Build:
        """An edit that several calls have alike is one edit."""
        splitter, path = Splitter(), (difference.part,)
        if not by_line or difference.is_random or difference.part == LAYOUT:
            build = splitter.whole(path, difference.then, difference.now)
            removed, added = (
                tuple(line[1:] for line in difference.lines if line.startswith(sign))
                for sign in "-+"
            )
            splitter.edits[0] = Edit(path, removed, added)
        elif isinstance(difference.now, str):
            build = splitter.text(path, difference.then, difference.now)
        else:
            build = splitter.split(path, difference.then, difference.now)
        numbers, seen = [], Counter[object]()
        for edit in splitter.edits:
            seen[edit.identity] += 1
            key = edit.identity, seen[edit.identity]
            if key not in self._numbers:
                self._numbers[key] = len(self.edits)
                self.edits.append(SentEdit(**vars(edit), difference=difference, since=self._since))
            numbers.append(self._numbers[key])
        return lambda applied: build([own for own, n in enumerate(numbers) if n in applied])
