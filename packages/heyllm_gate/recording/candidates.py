"""The cases that may be recorded: whether each needs asking, and what is written of it."""

import contextlib
import copy
import enum
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import median_high

from heyllm_core.checks.grading import max_drop
from heyllm_core.errors import Unverified
from heyllm_core.experiments import falls
from heyllm_core.experiments.engine import Engine, Outcome
from heyllm_core.experiments.old_replies import asks_services_alike, compare_on
from heyllm_core.experiments.sequential import total
from heyllm_core.identity import packages
from heyllm_core.identity.project_files import has_files
from heyllm_core.identity.requests import without_ids
from heyllm_core.identity.setup import (
    files_key,
    masked_settings_key,
    setup_hash,
    setup_of,
    surroundings_key,
)
from heyllm_core.kinds.repeating import as_it_ran, is_sampled, may_probe
from heyllm_core.kinds.unseen import is_an_app
from heyllm_core.model.attempts import Attempt
from heyllm_core.model.cases import Case, has_grader, is_tapped, subject_of
from heyllm_core.model.recorded import Accepted, CaseEntry, counts_of, newest_in, tally_in
from heyllm_core.model.records import Result
from heyllm_core.model.results import fails_only_by_a_drop, steps_in, telling_attempt
from heyllm_core.model.status import Status
from heyllm_core.model.steps import Step, writes_in
from heyllm_core.model.turns import frozen_turns
from heyllm_core.model.values import JsonObject
from heyllm_core.model.weighing import Ruling
from heyllm_core.runtime.environment import CaseEnvironment
from heyllm_core.statistics import Tally
from heyllm_core.store import recorded_code
from heyllm_core.store.entries import Entry, asks_in, entries_of, with_values_of
from heyllm_core.store.history import Visit
from heyllm_core.store.new_entries import baseline_of, red_of, with_red
from heyllm_core.store.record import Record
from heyllm_gate import notes
from heyllm_gate.cases import WeighedCase, note_changes, tally_of_attempts
from heyllm_gate.members import fails_steadily

_CLEARLY_BETTER = 0.1  # the alpha at which one case's rise replaces its accepted counts


class Need(enum.Enum):
    NOTHING = enum.auto()
    A_LOOK = enum.auto()  # Nothing tells whether what it tests has changed.
    A_CHECK = enum.auto()  # Only its code has changed, and perhaps only by a comment.
    A_SAMPLE = enum.auto()


class Candidate:
    def __init__(
        self,
        result: Result,
        environment: CaseEnvironment,
        record: Record,
        savers: Mapping[str, Case],
    ) -> None:
        """`result` is resolved, and has attempts only if the case had to run."""
        self.result, self.environment, self.record = result, environment, record
        self.setup = setup_of(result, environment)
        self.code = recorded_code.todays(environment, self.setup)
        self.entries = entries_of(self.setup, result["resolved"], environment, record)
        self.entry = self.entries[0] if self.entries else None
        self.new_entry: CaseEntry | None = None  # what is to be written of it
        self._frozen_red: bool | None = None
        self.reused = 0  # attempts
        self.is_sampled = is_sampled(as_it_ran(environment.case, result.get("attempts", ())))
        self.real_runs: list[Attempt] = list(result.get("attempts", ()))
        self._savers = savers
        self.begin()

    def begin(self) -> None:
        """Forgets what was asked so far."""
        self.case = WeighedCase(self.result, self.environment)
        self.case.member.is_red = False
        self.case.probe = self.case.probe and self.case.probe.after(self._savers)
        # New checks must not be a way to lower a rate without accepting that.
        self.case.hold_to(self.entry and self.entry._replace(has_same_checks=True))
        self.passed: list[Attempt] = []
        self.failed: Attempt | None = None
        self._probes: dict[int, str] = {}  # the id of each, by the identity of its attempt
        self._scores: list[float | None] = []  # of each attempt; None if it failed
        self._fair = self._drops = 0  # attempts
        if not self.is_sampled:
            self.case.probe, self.case.member.is_certain = None, True
            attempts = self.result.get("attempts", [])
            self.case.note_leaks(attempts)
            self.case.member.spread = tally_of_attempts(attempts, counts_drops=True)
            for attempt in attempts:
                self._note(attempt)

    def need(self, attempts: int, engine: Engine) -> Need:
        """`attempts` is how many the gate wants of it. After a merge, either branch's may do."""
        needs = []
        for entry in self.entries:
            self._go_by(entry)
            needs.append(self._need_of(entry, attempts, engine))
            if needs[-1] is Need.NOTHING:
                return Need.NOTHING
        if len(needs) > 1:
            self._go_by(self.entries[0])
        return needs[0] if needs else Need.A_SAMPLE

    def _go_by(self, entry: Entry) -> None:
        if entry is not self.entry:
            self.entry = entry
            self.begin()

    def _need_of(self, entry: Entry, attempts: int, engine: Engine) -> Need:
        case = self.environment.case
        if not entry.has_same_setup or not self._has_enough(attempts):
            return Need.A_SAMPLE
        # A red beside a baseline that holds is of an edit that was undone.
        if (not entry.is_red and "red" in entry.stored.value) or notes.is_outdated(self.case):
            return Need.A_SAMPLE
        if not entry.is_red and entry.held.get("masked") != masked_settings_key(self.environment):
            return Need.A_SAMPLE
        if not self.is_sampled:
            return Need.A_SAMPLE if entry.is_red and self.passed else Need.A_LOOK
        if is_tapped(case):
            return self._need_of_an_app(entry, engine)
        if not entry.has_code(self.code):
            return Need.A_CHECK if "files" in entry.held else Need.A_LOOK
        subject = subject_of(case) or {}
        is_unseen = is_an_app(subject) and not has_files(subject)
        assert self.case.probe
        return Need.A_LOOK if is_unseen or self.case.probe.kind.may_hide_a_model else Need.NOTHING

    def _has_enough(self, attempts: int) -> bool:
        accepted = self.entry and self.entry.accepted
        return bool(accepted and (2 * accepted["attempts"] >= attempts or not self.is_sampled))

    def _need_of_an_app(self, entry: Entry, engine: Engine) -> Need:
        """After an edit to any file: does it do the same on the recorded replies? That is free."""
        assert self.case.probe
        held, started_with = entry.held, surroundings_key(self.environment)
        is_the_same = entry.has_code(self.code) and not packages.upgrades(held, self.environment)
        if is_the_same and held.get("startedWith", started_with) == started_with:
            return Need.NOTHING
        if not (old := held.get("calls")):
            return Need.A_CHECK
        with contextlib.suppress(Unverified):
            found, result, others = compare_on(old, old, self.case.probe, [], engine)
            is_edited = any(each.is_edited for each in found.differences)
            if not (is_edited or found.detours or found.leftovers or found.models or found.unmade):
                held = with_values_of(steps_in(result), held, old, self.environment.case)
                has_new_layout = found.compare_layouts(held["calls"], steps_in(result), others)
                is_alike = not has_new_layout and self._ends_alike(
                    result, held, is_red=entry.is_red
                )
                again = self.case.probe.playing(old, found.fresh).unjudged()
                if is_alike and asks_services_alike(old, result, again, engine):
                    return Need.NOTHING
        return Need.A_SAMPLE

    @property
    def real_steps(self) -> list[Step]:
        return [step for each in self.real_runs for step in each.get("steps", ())]

    @property
    def needs_a_real_run(self) -> bool:
        """Its probes may send no write, and get the answers of a run that did, or that passed."""
        has_passed = any(each.get("status") == Status.PASS for each in self.real_runs)
        is_open = self.is_sampled and not writes_in(self.real_steps) and not has_passed
        return is_open and is_tapped(self.environment.case)

    def make_the_next_probe_real(self) -> None:
        assert self.case.probe
        self.case.probe = replace(self.case.probe, given={"isTheRun": True})

    def end_the_real_run(self) -> None:
        """If it reached a host that is not listed, that one attempt is all that it gets."""
        assert self.case.probe
        ran = as_it_ran(self.case.probe.case, self.real_runs)
        self.case.probe = replace(self.case.probe, case=ran, given={})
        if not may_probe(ran) and any(self.case.member.spread):
            status = Status.PASS if self.passed else Status.FAIL
            self.result = self.result | {"status": status, "attempts": self.real_runs}
            self.case.probe, self.case.member.is_certain, self.is_sampled = None, True, False

    def _ends_alike(self, result: Result, held: JsonObject, *, is_red: bool) -> bool:
        """No judge has seen this run, so what it would be shown must be as it was."""
        if not has_grader(self.environment.case):
            return result["status"] == (Status.FAIL if is_red else Status.PASS)
        then, now = (
            without_ids([turn.get("text") for turn in turns], self.result["resolved"])
            for turns in (
                held["output"],
                frozen_turns(telling_attempt(result), with_reasoning=False),
            )
        )
        could_end_so = (Status.PASS, Status.FAIL) if is_red else (Status.PASS,)
        return then == now and result["status"] in could_end_so

    @property
    def cannot_be_repeated(self) -> bool:
        """It passed in its place in the suite, and never by itself."""
        has_passed_here = self.is_sampled and self.result["status"] == Status.PASS
        return has_passed_here and not self.passed and fails_steadily(self.measured)

    @property
    def needs_its_writes(self) -> bool:
        """It passed when its writes were sent, and never when they were only answered."""
        passes = [each for each in self.real_runs if each.get("status") == Status.PASS]
        has_written = any(writes_in(each.get("steps", ())) for each in passes)
        return has_written and self.measured[0] == len(passes) and fails_steadily(self.measured)

    def note(self, outcome: Outcome) -> None:
        if outcome.result and self.case.probe and self.case.probe.given.get("isTheRun"):
            self.real_runs += outcome.result["attempts"]
        if outcome.result and outcome.passed is not None:
            self._note(attempt := telling_attempt(outcome.result))
            self.reused += outcome.result.get("resumed", False)
            if any(each is attempt for each in (*self.passed[-1:], self.failed)):
                self._probes[id(attempt)] = outcome.result["id"]

    def _note(self, attempt: Attempt) -> None:
        passes, failures = tally_of_attempts([attempt], counts_drops=False)
        if passes or failures:
            self._scores.append(attempt.get("score", 0) if passes else None)
        self._drops += fails_only_by_a_drop(attempt)
        if passes and ("score" in attempt or not self.passed):
            self.passed.append(attempt)
        elif failures:
            self.failed = self.failed or attempt

    def close_the_sample(self) -> None:
        """From here on it is weighed as if those attempts were a run."""
        case, member = self.case, self.case.member
        member.seen, member.spread = member.spread, (0, 0)
        passes, attempts = member.seen[0], sum(member.seen)
        self._fair = len(self._scores)
        if 2 * self._drops > attempts and not case.counts_drops:
            member.is_red, case.is_red_by_drop, member.if_steady = True, True, Ruling.FELL
        elif not self.is_sampled:
            member.is_red = self.result["status"] != Status.PASS
        elif member.if_steady:
            member.is_red = passes * member.repeat <= (member.need - 1) * attempts
        else:
            member.is_red = not passes if member.is_known else passes < attempts
        if member.is_known and member.is_red:
            member.ruling = Ruling.KNOWN
        if self.entry and (attempt := self.typical or self.failed):
            note_changes(case, self.entry, asks_in(attempt, self.result), self.code)

    @property
    def typical(self) -> Attempt | None:
        """The pass with the middle score, so that `maxDrop` is not measured from a lucky one."""
        ranked = sorted(self.passed, key=lambda attempt: attempt.get("score", 0))
        return ranked[(len(ranked) - 1) // 2] if ranked else None

    @property
    def recorded_probe(self) -> str | None:
        """The id of the one whose attempt goes into the record."""
        return self._probes.get(id(self.typical or self.failed))

    @property
    def usual(self) -> Tally:
        """The attempts whose number was fixed beforehand."""
        return _tally_of(self._scores[: self._fair])

    @property
    def measured(self) -> Tally:
        return _tally_of(self._scores)

    @property
    def usual_before(self) -> Tally:
        return tally_in(self.entry.held.get("usual") if self.entry else None)

    def keeps_its_standard(self, attempts: int) -> bool:
        """Keeping the higher of two counts would raise them by luck, so the old ones just stay."""
        member = self.case.member
        if not self.entry or not self.entry.has_same_checks or not self._has_enough(attempts):
            return False
        was_red = member.is_known or self.case.never_passed
        if was_red and self.passed and not fails_steadily(self.measured):
            return False
        if (self.typical or {}).get("score", 0) > self.entry.held.get("score", 0) + self._max_drop:
            return False
        now = total([member.today, member.own])
        return not falls.is_shown(falls.of_a_rise([(member.recorded, now)]), _CLEARLY_BETTER)

    @property
    def _max_drop(self) -> float:
        return max_drop(self.result["resolved"], self.environment.case.get("settings", {}))

    def _accepted(self) -> Accepted:
        scores, spec = self._scores, self.result["resolved"]
        has_a_limit = "score" in (self.typical or {}) and spec.get("baseline", True)
        if has_a_limit:
            scores = _without_drops(scores, self._max_drop)
        fair, further = _tally_of(scores[: self._fair]), _tally_of(scores[self._fair :])
        accepted: Accepted = {"passes": fair[0], "attempts": sum(fair)}
        if sum(further):
            accepted["further"] = counts_of(further)
        if has_a_limit and self.is_sampled:
            accepted["countsDrops"] = True
        return accepted

    def visit(self, run: str) -> Visit:
        """For the local history, from which triage learns which version passed last."""
        passes, failures = self.usual
        attempt = self.typical or self.failed or {}
        return Visit(
            self.case.id,
            run,
            time.time(),
            Status.PASS if self.passed else Status.FAIL,
            False,
            passes,
            passes + failures,
            0,
            attempt.get("model"),
            attempt.get("score"),
            setup_hash(self.setup, self.result["resolved"]),
            files_key(self.environment),
        )

    def make_its_entry(self, *, keeps_its_standard: bool, has_fallen: bool) -> CaseEntry:
        before = self.entry.held.get("accepted", {}) if self.entry else {}
        held = self.entry.held if self.entry and keeps_its_standard else {}
        accepted = dict(held.get("accepted") or self._accepted())
        accepted.pop("frozenRed", None)
        accepted.pop("leaks", None)
        accepted |= {"leaks": sorted(self.case.leaks)} if self.case.leaks else {}
        if falls := before.get("falls", 0) + has_fallen:
            accepted["falls"] = falls
        counts = {"usual": counts_of(self.usual), "accepted": accepted}
        if not (typical := self.typical):
            red = red_of(self.setup, self.failed or {}, self.result, self.environment)
            return with_red(red | counts, self.entry)
        baseline = baseline_of(self.setup, typical, self.result, self.environment)
        if "score" in held and "score" in baseline:  # Small falls of a score add up too.
            baseline["score"] = held["score"]
        return {"baseline": baseline | counts}

    def says_the_same(self, new: CaseEntry) -> bool:
        """As its entry, but for the words of its reply and the luck of its sample."""
        assert self.entry

        def essence(held: JsonObject) -> list[object]:
            accepted = {k: v for k, v in held["accepted"].items() if k != "frozenRed"}
            return [accepted, *map(held.get, ("score", "model", "asks", "startedWith"))]

        return self.entry.is_red == ("red" in new) and essence(self.entry.held) == essence(
            newest_in(new)
        )

    def note_frozen(self, *, is_red: bool) -> None:
        self._frozen_red = is_red

    def entry_to_write(self) -> CaseEntry | None:
        """None if the record has it so. Of two branches' entries, only the one that fits stays."""
        entry = self.new_entry or copy.deepcopy(self.entry.stored.value if self.entry else None)
        if not entry:
            return None
        accepted = newest_in(entry).get("accepted", {})
        is_news = self._frozen_red not in (None, accepted.get("frozenRed", False))
        if is_news:
            accepted.pop("frozenRed", None)
            accepted |= {"frozenRed": True} if self._frozen_red else {}
        return entry if self.new_entry or is_news or len(self.entries) > 1 else None


def _tally_of(scores: Sequence[float | None]) -> Tally:
    failures = sum(score is None for score in scores)
    return len(scores) - failures, failures


def _without_drops(scores: Sequence[float | None], limit: float) -> list[float | None]:
    """Each is held to the middle one of the others, as a later attempt is to that of them all."""
    kept: list[float | None] = []
    for number, score in enumerate(scores):
        others = [each for n, each in enumerate(scores) if n != number and each is not None]
        is_a_drop = score is not None and others and median_high(others) - score > limit + 1e-9
        kept.append(None if is_a_drop else score)
    return kept
