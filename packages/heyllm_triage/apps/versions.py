"""Any mix of an app's old requests and today's, built by changing them in flight."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from heyllm_core.identity import sources
from heyllm_core.model.triage import EditRecord
from heyllm_core.probing.probes import Probe
from heyllm_core.probing.requests import Comparison, Difference
from heyllm_core.runtime.environment import CaseEnvironment
from heyllm_triage.bisect.edits import Build, Edit, Splitter, Versions


@dataclass(frozen=True, kw_only=True)
class SentEdit(Edit):
    """An edit to what the app sends."""

    difference: Difference

    def record(self, environment: CaseEnvironment) -> EditRecord:
        return super().record(environment) | {"call": self.difference.call}

    def _place(self, environment: CaseEnvironment) -> tuple[str | None, int | None]:
        """A line that is gone is given as the one that took its place, or as the one before."""
        if self.line and not self.added:
            lines = self.difference.now.split("\n")
            texts = [line for line in lines[self.line - 1 :] if line.strip()][:1]
            texts = texts or [line for line in lines if line.strip()][-1:]
        elif self.line:
            texts = sorted(self.added, key=len, reverse=True)
        else:  # Of JSON, only the changed texts may stand in the code as they do here.
            changed = (line for line in self.added if line not in self.removed)
            texts = [line.partition('": "')[2].rstrip('",') for line in changed]
        place = next(filter(None, (sources.place_of(text, environment) for text in texts)), None)
        return (place["file"], place["line"]) if place else (None, None)


class AppVersions(Versions):
    def __init__(self, old: Probe, today: Probe, comparison: Comparison, *, by_line: bool) -> None:
        """Without `by_line`, each part of a request is one edit."""
        super().__init__(old, today, with_code=False)
        self._comparison = comparison
        self._numbers: dict[object, int] = {}
        self._parts = {each: self._add(each, by_line) for each in comparison.differences}

    def probe(self, applied: Collection[int]) -> Probe:
        values = {each: build(applied) for each, build in self._parts.items()}
        return super().probe(applied).patched(self._comparison.patches(values))

    def _add(self, difference: Difference, by_line: bool) -> Build:
        """An edit that several calls have alike is one edit."""
        splitter, path = Splitter(), (difference.part,)
        if not by_line or difference.is_random:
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
                self.edits.append(SentEdit(**vars(edit), difference=difference))
            numbers.append(self._numbers[key])
        return lambda applied: build([own for own, n in enumerate(numbers) if n in applied])
