"""Runs the gate's rule on real cases: forms their groups, and sends its probes to the engine."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from heyllm_core.errors import Obstacle
from heyllm_core.experiments.engine import Engine, Found, Outcome, Rule, follow
from heyllm_core.kinds.repeating import FORBIDDEN
from heyllm_core.model.results import (
    fails_only_by_a_drop,
    obstacle_to,
    service_down_in,
    telling_attempt,
)
from heyllm_core.model.status import Status
from heyllm_core.model.weighing import BLOCKING, Ruling
from heyllm_core.text import jsontext
from heyllm_core.text.unlisted import NOT_PROBED
from heyllm_gate import rule
from heyllm_gate.cases import WeighedCase, provider_error_in
from heyllm_gate.members import Group, Layer, Member

_FEWEST_EDITED = 3  # cases, for a group of their own


class Weigher:
    def __init__(
        self,
        cases: Iterable[WeighedCase],
        engine: Engine,
        *,
        before: Callable[[WeighedCase], None] = lambda _: None,
        after: Callable[[WeighedCase, Outcome], None] = lambda *_: None,
    ) -> None:
        """`before` and `after` are called for each probe."""
        self._cases = {case.member: case for case in cases}
        self._engine, self._before, self._after = engine, before, after
        self._obstacle = ""  # the last one that a probe met

    def follow(self, asking: Rule[Member, Found]) -> Found:
        return follow(asking, self._ask)

    def weigh(self, layers: Sequence[Layer], shards: int = 1) -> None:
        for case in self._cases.values():
            if case.member.ruling is not Ruling.UNRECORDED:
                case.rule_without_asking()
        self.follow(rule.weigh(layers, shards))
        for member, case in self._cases.items():
            is_settled = member.ruling in (*BLOCKING, Ruling.UNRECORDED)
            if member.is_red and not is_settled and case.new_leak:  # A probe has met it.
                member.ruling = Ruling.LEAK
            if member.ruling is Ruling.OPEN:
                case.obstacle = case.obstacle or self._obstacle

    def _ask(self, members: Sequence[Member]) -> list[Outcome]:
        cases = [self._cases[member] for member in members]
        for case in (case for case in cases if case.probe):
            self._before(case)
        got = iter(self._engine.ask([case.probe for case in cases if case.probe]))
        return [self._read(c, next(got)) if c.probe else Outcome(None, FORBIDDEN) for c in cases]

    def _read(self, case: WeighedCase, outcome: Outcome) -> Outcome:
        if outcome.passed is None:
            self._obstacle = _obstacle_to(outcome) or self._obstacle
        if not (result := outcome.result):
            return outcome
        case.note_leaks(result.get("attempts", ()))
        if outcome.passed is False and (error := provider_error_in(result)):
            self._obstacle = Obstacle.SERVICE if service_down_in(result) else Obstacle.OUTAGE
            outcome = Outcome(None, f"it failed amid an outage: {error}", result=result)
        elif result["status"] == Status.INCONCLUSIVE:
            outcome = outcome._replace(passed=False)
        elif fails_only_by_a_drop(telling_attempt(result)):
            case.has_met_a_drop = True
            outcome = outcome._replace(passed=not (case.is_red_by_drop or case.counts_drops))
        self._after(case, outcome)
        return outcome


def _obstacle_to(outcome: Outcome) -> str:
    if outcome.is_unpaid or outcome.problem == FORBIDDEN:
        return Obstacle.BUDGET if outcome.is_unpaid else Obstacle.FORBIDDEN
    if outcome.problem.startswith(NOT_PROBED):
        return Obstacle.UNLISTED
    return obstacle_to(outcome.result) if outcome.result else ""


def layer_of_cases(cases: Sequence[WeighedCase], *, has_a_pass: bool, is_whole: bool) -> Layer:
    recorded = [case for case in cases if case.is_recorded]
    if recorded and not any(case.has_counts for case in recorded):
        # The first release recorded only passes, so a case that it lacks may have failed then.
        for case in (case for case in cases if not case.is_recorded):
            case.member.if_steady, case.known_leaks = Ruling.KNOWN, None
    by_model: dict[str, list[WeighedCase]] = defaultdict(list)
    # The order of results may follow their outcome, since failures can be quicker or slower.
    for case in sorted(cases, key=lambda case: jsontext.digest(case.id)):
        if sum(case.member.usual):
            by_model[case.model].append(case)
    groups = []
    for model, own in sorted(by_model.items()):
        groups.append(_group(own, model))
        # An edit to a few cases of many would be lost among the rest.
        edited = [case for case in own if case.is_edited]
        if _FEWEST_EDITED <= len(edited) <= len(own) / 2:
            groups.append(_group(edited, model, is_edited_part=True))
    return Layer([case.member for case in cases], groups, has_a_pass, is_whole)


def _group(cases: Sequence[WeighedCase], model: str, *, is_edited_part: bool = False) -> Group:
    askable = [case.member for case in cases if case.probe and not case.is_red_by_drop]
    has_changed = any(case.has_changed for case in cases)
    return Group([case.member for case in cases], askable, model, is_edited_part, has_changed)
