"""Gathers new baselines during a run, and writes them once the stream has proved complete."""

from typing import NamedTuple, cast

from heyllm_core import kinds, statistics
from heyllm_core.identity.requests import in_step, without_ids
from heyllm_core.model.attempts import Attempt
from heyllm_core.model.calls import named_parts
from heyllm_core.model.recorded import CaseEntry, counts_of, newest_in, usual_of
from heyllm_core.model.records import Result
from heyllm_core.model.results import is_live, layer_of, scores_of, tally_of, telling_attempt
from heyllm_core.model.status import Status
from heyllm_core.model.steps import calls_in
from heyllm_core.model.values import JsonObject
from heyllm_core.runtime.environment import CaseEnvironment
from heyllm_core.statistics import Tally
from heyllm_core.store import recorded_code
from heyllm_core.store.entries import Entry, entry_of, version_hash, with_values_of
from heyllm_core.store.new_entries import Update, baseline_of, red_of, with_red
from heyllm_core.text.display import count

_SURELY_LOWER = 0.01  # a p-value


class Freezer:
    def __init__(self) -> None:
        self._update = Update()
        self._new: list[tuple[CaseEntry, JsonObject, CaseEnvironment]] = []  # with its setup
        self._unchanged = self._cached = 0
        self._then_and_now: list[tuple[Tally, Tally]] = []

    def read(self, result: Result, environment: CaseEnvironment) -> None:
        """Every run reads the case's entry, so that damage is found before it matters."""
        self._update.record_at(environment.root).baseline(result["id"])

    def consider(self, result: Result, environment: CaseEnvironment, setup: JsonObject) -> None:
        self.read(result, environment)
        record = self._update.record_at(environment.root)
        case = _Seen(
            result, environment, setup, entry_of(setup, result["resolved"], environment, record)
        )
        if (
            case.entry
            and (usual := usual_of(newest_in(case.entry.stored.value)))
            and is_live(result)
        ):
            self._then_and_now.append((usual, tally_of(result)))
        if result["status"] == Status.PASS:
            self._consider_pass(case)
        elif result["status"] == Status.FAIL and is_live(result) and any(tally_of(result)):
            red = red_of(setup, telling_attempt(result), result, environment)
            is_known = case.entry and case.entry.is_red and case.is_of_the_same_case(red)
            if not is_known and not case.was_recorded_as(red):
                red |= case.still_accepted() | {"usual": counts_of(tally_of(result))}
                self._new.append((with_red(red, case.entry), setup, environment))

    def _consider_pass(self, case: "_Seen") -> None:
        result, entry = case.result, case.entry
        passed = [a for a in result.get("attempts", ()) if a.get("status") == Status.PASS]
        if result.get("resumed"):  # It passed live, in the run that this one completes.
            passed = passed or [cast(Attempt, scores_of(result))]
        elif result.get("cached") or not passed or passed[0].get("cached"):
            self._cached += 1
            return
        new = baseline_of(case.setup, passed[0], result, case.environment)
        old = entry and entry.baseline
        if old:
            steps, calls = passed[0].get("steps", ()), old.get("calls", ())
            old = with_values_of(steps, old, calls, case.environment.case)
        is_same = old and _essence(old, result) == _essence(new, result)
        is_mended = entry and entry.is_red and not case.was_recorded_as(new)
        if old and is_same and not is_mended and _asks_the_same(old, passed[0], result):
            self._unchanged += 1
            if entry and "red" not in entry.stored.value:
                self._update.vouch_for(case.setup, case.environment)
            return
        # Only a version's first recording is a fair sample: a later one was made because it passed.
        if entry and case.was_recorded_as(new):
            new |= {"usual": entry.held["usual"]} if "usual" in entry.held else {}
        elif sum(tally_of(result)):
            new["usual"] = counts_of(tally_of(result))
        self._new.append(({"baseline": new | case.still_accepted()}, case.setup, case.environment))

    def objection(self) -> str | None:
        """A lower rate would become the usual one, and the baselines that explain it would go."""
        pairs = self._then_and_now
        was, now = (statistics.pass_rate(pair[side] for pair in pairs) for side in (0, 1))
        has_news = any("red" not in entry for entry, *_ in self._new)
        if not (has_news and was and now) or statistics.paired_test(pairs) >= _SURELY_LOWER:
            return None
        return (
            f"no baseline was written, since the pass rate fell from {was.value:.0%} to "
            f"{now.value:.0%}; `heyllm triage` says why, and `heyllm record --accept` accepts it"
        )

    def commit(self) -> str:
        """Write the baselines, and say what was done. Reds go only beside new baselines."""
        reds = sum("red" in entry for entry, *_ in self._new)
        written = len(self._new) - reds
        for entry, setup, environment in self._new if written else ():
            self._update.put(entry, environment)
            self._update.vouch_for(setup, environment)
        self._update.save()
        said = f"{count(written, 'baseline')} written, {self._unchanged:,} unchanged"
        if written and reds:
            said += f"; {count(reds, 'red')} noted"
        if self._cached:
            cached = count(self._cached, "cached case")
            said += f"; {cached} left alone, since only a live pass counts"
        return said


class _Seen(NamedTuple):
    """A case of this run, beside its entry."""

    result: Result
    environment: CaseEnvironment
    setup: JsonObject
    entry: Entry | None

    def is_of_the_same_case(self, new: JsonObject) -> bool:
        """On the same served model, and behind a tap with the same first request."""
        if not self.entry or not self.entry.has_same_setup:
            return False
        return all(self.entry.held.get(key) == new.get(key) for key in ("model", "asks"))

    def was_recorded_as(self, new: JsonObject) -> bool:
        """Whether its entry has the usual rate of this very version, with this code."""
        code = recorded_code.todays(self.environment, self.setup)
        return bool(self.entry and self.is_of_the_same_case(new) and self.entry.has_code(code))

    def still_accepted(self) -> JsonObject:
        """One run is too little to replace the counts that `heyllm record` took for the gate."""
        result, same = (
            self.result,
            self.entry if self.entry and self.entry.has_same_checks else None,
        )
        if same and same.accepted:
            return {"accepted": same.accepted}
        if "weighed" not in result or "excused" in result or not layer_of(result).get("recorded"):
            return {}
        # A red that blocks must not become a known one unless it is accepted.
        if same:
            return {"accepted": same.held.get("usual", counts_of((1, 0)))}
        return {"checks": "not accepted"}


def _asks_the_same(old: JsonObject, attempt: Attempt, result: Result) -> bool:
    """What a tool or a search gives may have changed, though no file has."""
    spec = result["resolved"]
    if kinds.of(result["case"]).simulation(spec):
        return True
    then, now = calls_in(old.get("calls", ())), calls_in(attempt.get("steps", ()))
    return all(
        without_ids(named_parts(then[one]), spec) == without_ids(named_parts(now[other]), spec)
        for one, other in in_step(then, now)
    )


def _essence(baseline: JsonObject, result: Result) -> tuple[object, ...]:
    """All but the output's text and `usual`, which differ though the case has not."""
    return (
        version_hash(baseline, result["resolved"]),
        [part in baseline for part in ("output", "calls")],
        *map(baseline.get, ("score", "model", "asks", "masked", "startedWith")),
    )
