"""One case beside what the record has of it, and the counts that the rule gets from that."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from heyllm_core.cli.filters import FilterOptions
from heyllm_core.errors import Obstacle
from heyllm_core.experiments.probes import Probe
from heyllm_core.experiments.sequential import total
from heyllm_core.identity.setup import setup_of
from heyllm_core.kinds.repeating import may_vary
from heyllm_core.model.attempts import Attempt
from heyllm_core.model.cases import is_tapped
from heyllm_core.model.recorded import tally_in
from heyllm_core.model.records import Result
from heyllm_core.model.results import (
    fails_only_by_a_drop,
    is_live,
    layer_of,
    outage_status_in,
    passes_needed,
    steps_in,
    telling_attempt,
)
from heyllm_core.model.status import RED, FailureRecord, Status
from heyllm_core.model.steps import errors_in
from heyllm_core.model.values import JsonObject
from heyllm_core.model.weighing import Ruling
from heyllm_core.runtime.environment import CaseEnvironment
from heyllm_core.statistics import Tally
from heyllm_core.store import recorded_code
from heyllm_core.store.entries import Entry, asks_in, entry_of
from heyllm_gate.members import NOTHING, Member

_FROZEN_FAILING = "nothing has changed since its record, so what is frozen of it may be bad luck"


class WeighedCase:
    """It keeps little of a result, since a run may have very many."""

    def __init__(self, result: Result, environment: CaseEnvironment) -> None:
        self.id, self.layer, self.root = result["id"], layer_of(result)["name"], environment.root
        self.model = result["case"]["variant"]["provider"] if "variant" in result["case"] else ""
        self.member = Member(is_red=result["status"] in RED)
        self.probe: Probe | None = None
        if spec := result.get("resolved"):
            self.member.repeat, self.member.need = spec.get("repeat", 1), passes_needed(spec)
            self.probe = Probe.of(result, environment)
        self.is_recorded = self.has_counts = self.never_passed = self.is_frozen_red = False
        self.is_edited = self.has_changed = False
        self.is_frozen = self.is_red_by_drop = False
        self.was_frozen_failing = False
        self.counts_drops = False  # its record tells how often its score falls by over `maxDrop`
        self.has_met_a_drop = False
        self.obstacle = ""
        self.leaks: dict[str, FailureRecord] = {}  # today's, by what is forbidden
        self.known_leaks: Sequence[str] | None = ()  # None if the record does not tell which failed

    def hold_to(self, entry: Entry | None) -> None:
        member, accepted = self.member, entry and entry.accepted
        self.is_recorded, self.has_counts = bool(entry), bool(entry and "usual" in entry.held)
        self.known_leaks = accepted.get("leaks", ()) if accepted else ()
        if not entry or not entry.has_same_checks:
            member.if_steady = Ruling.NEW
            return
        self.counts_drops = bool(accepted and accepted.get("countsDrops"))
        member.usual = tally_in(accepted or entry.held.get("usual"))
        further = tally_in(accepted.get("further") if accepted else None)
        # The first release kept no counts, but its baseline stands for one pass.
        member.hold_to(total([member.usual, further]) if self.has_counts else (1, 0))
        self.never_passed = entry.is_red and not member.recorded[0]
        self.is_frozen_red = bool(accepted and accepted.get("frozenRed"))
        if not accepted and member.recorded[1]:
            self.known_leaks = None

    @property
    def is_mended(self) -> bool:
        """A frozen pass says nothing of today's model."""
        return self.member.is_known and not self.member.is_red and not self.is_frozen

    def note_leaks(self, attempts: Iterable[Attempt]) -> None:
        for failure in (each for attempt in attempts for each in attempt.get("failures", ())):
            if failure.get("forbidden"):
                self.leaks.setdefault(failure.get("expected", failure["message"]), failure)

    @property
    def new_leak(self) -> FailureRecord | None:
        member = self.member
        # A `passRate` under 1 allows some attempts to fail in any way.
        if self.known_leaks is None or (not member.is_red and member.need < member.repeat):
            return None
        return next((f for name, f in self.leaks.items() if name not in self.known_leaks), None)

    def rule_without_asking(self) -> None:
        member = self.member
        if not member.is_red:
            return
        if self.new_leak:
            member.ruling = Ruling.LEAK
        elif self.member.is_certain and not member.ruling:
            has_failed_before = self.never_passed or member.if_steady is Ruling.KNOWN
            is_known = has_failed_before or (self.is_frozen and self.is_frozen_red)
            member.ruling = Ruling.KNOWN if is_known else Ruling.CERTAIN
            if self.was_frozen_failing and not is_known:
                member.ruling, member.problem = Ruling.OPEN, _FROZEN_FAILING
                self.obstacle = Obstacle.FROZEN


def tally_of_attempts(attempts: Iterable[Attempt], *, counts_drops: bool) -> Tally:
    """An untrusted judgment is a red, and so counts as a failure."""
    passes = failures = 0
    for attempt in attempts:
        is_forgiven = fails_only_by_a_drop(attempt) and not counts_drops
        passed = attempt.get("status") == Status.PASS or is_forgiven
        passes, failures = passes + passed, failures + (not passed and attempt.get("status") in RED)
    return passes, failures


def provider_error_in(result: Result) -> str:
    """An app may answer otherwise after one, so such a failure says nothing of its usual rate."""
    if status := outage_status_in(result):
        return f"HTTP {status}"
    for step in errors_in(steps_in(result)):
        who = f"the service {step['service']}: " if step["type"] == "service" else ""
        return f"{who}{step.get('error')}"
    return ""


def of_a_run(result: Result, environment: CaseEnvironment, options: FilterOptions) -> WeighedCase:
    """`result` passed or is red. May raise Unverified."""
    case, attempts = WeighedCase(result, environment), result.get("attempts", [])
    member = case.member
    if case.probe is None:  # It failed before it could be asked.
        case.member.is_certain = True
        return case
    setup = setup_of(result, environment)
    asks = asks_in(telling_attempt(result), result)
    entry = entry_of(setup, result["resolved"], environment, asks=asks)
    case.hold_to(entry)
    tally = tally_of_attempts(attempts, counts_drops=case.counts_drops)
    case.note_leaks(attempts if member.is_red else ())
    if entry:
        note_changes(case, entry, asks, recorded_code.todays(environment, setup))
    # The ledger, which probes and the record do without, may be why a judgment is not trusted.
    is_fair = is_live(result) and result["status"] != Status.INCONCLUSIVE
    is_fair &= not (member.is_red and provider_error_in(result))
    member.seen, member.hint = (tally, NOTHING) if is_fair else (NOTHING, tally)
    has_a_red_attempt = any(attempt.get("status") in RED for attempt in attempts)
    case.member.is_certain = not has_a_red_attempt or not may_vary(environment.case)
    if member.is_red and has_a_red_attempt and not tally[1]:
        case.is_red_by_drop, member.if_steady = True, Ruling.FELL
    _note_what_was_frozen(case, result, options)
    if case.is_frozen and entry and not case.has_changed:
        # Only `heyllm record` sees to it that a pass is frozen, and an app may rest on services.
        case.was_frozen_failing = not (entry.accepted and is_tapped(environment.case))
    if case.is_frozen or not may_vary(environment.case):
        member.is_known |= case.never_passed and not case.is_frozen
        member.usual = NOTHING  # It is no sample of today's model.
    return case


def note_changes(case: WeighedCase, entry: Entry, asks: str | None, code: JsonObject) -> None:
    """`asks` and `code` are today's hashes."""
    case.is_edited = not entry.has_same_setup or entry.held.get("asks") != asks
    case.has_changed = case.is_edited or not entry.has_code(code)


def _note_what_was_frozen(case: WeighedCase, result: Result, options: FilterOptions) -> None:
    assert case.probe
    attempt = telling_attempt(result)
    origins = {judgment.get("origin") for judgment in attempt.get("judgments", ())}
    if case.probe.kind.is_written(case.probe.spec):
        case.is_frozen = origins == {"frozen"}
    else:
        case.is_frozen = options.calls in ("frozen", "update") and result.get("replayed", False)
    if case.is_frozen and origins <= {"frozen"}:
        case.member.is_certain = True
    elif case.is_frozen:  # Only the judge is left to chance.
        case.probe = replace(case.probe, given={"briefs": attempt["briefs"]})
        case.member.if_steady = Ruling.KNOWN if case.is_frozen_red else Ruling.FELL
