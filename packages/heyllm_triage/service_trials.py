"""Finds out whether a red comes from a service that answers otherwise than it did.

A difference alone shows nothing, since many answers hold a new id each time. A service is to blame
only if today's app passes with its old answers.
"""

import contextlib
from functools import cached_property

from heyllm_core.experiments.engine import Engine, checked
from heyllm_core.experiments.old_replies import OnOldReplies
from heyllm_core.experiments.probes import Probe
from heyllm_core.experiments.sequential import SURE, Cause, Ends, Undecided
from heyllm_core.experiments.services import Pair, pairs
from heyllm_core.identity.setup import BEHIND_CHECKS
from heyllm_core.model.results import steps_in
from heyllm_core.model.steps import Step, service_calls_in
from heyllm_core.store.personal import patterns_of
from heyllm_triage.arms import AppArms
from heyllm_triage.evidence import Evidence


class ServiceTrials:
    """Its methods may raise Unverified."""

    def __init__(self, arms: AppArms, evidence: Evidence, engine: Engine) -> None:
        self._arms, self._evidence, self._engine = arms, evidence, engine

    @cached_property
    def steps(self) -> list[Step]:
        """Those of today's app on the old replies; or of the run, if it may not run again."""
        return (
            self._on_old_replies() if self._evidence.may_run_again else steps_in(self._arms.result)
        )

    @cached_property
    def _pairs(self) -> list[Pair]:
        if not service_calls_in(self._arms.old_calls):
            return []
        found = self._paired(self.steps, [])
        if self._evidence.may_run_again and any(
            each.lines or not each.is_the_same_request for each in found
        ):
            return self._paired(self.steps, [self._on_old_replies()])
        return found

    @property
    def changes(self) -> list[Pair]:
        """Only the telling ones, if there are any."""
        changed = [each for each in self._pairs if each.has_another_answer]
        return [each for each in changed if each.is_telling] or changed

    def weigh(self, ends: Ends) -> None:
        """`ends` tells a version that passes from one that does not."""
        e, changes = self._evidence, self.changes
        if not changes or e.old_code_is_unharmed:
            return
        is_telling = changes[0].is_telling
        e.may_be_a_service = is_telling
        if not e.may_run_again:
            return
        replay = OnOldReplies.of(
            self._with_old_answers(self._arms.old_case), self._arms.old_calls, [], self._engine
        )
        edited = [each for each in replay.comparison.distinct if each.is_edited]
        suite = self._arms.changes(judged=self._arms.has_judge).to(
            "inputs", "checks", *BEHIND_CHECKS
        )
        if replay.obstacles:
            e.may_be_a_service = False  # The app goes wrong without it.
        elif e.fails_without_the_model:
            self._conclude(self._passes_its_judge(replay))
        elif e.cause is Cause.EDIT and not edited and not suite:
            self._conclude(True)  # The old version that passed differs in nothing else.
        elif is_telling:
            self._ask_the_model(replay if edited or suite else None, ends)

    def _ask_the_model(self, edits: OnOldReplies | None, ends: Ends) -> None:
        """`edits` has what differs even with the old answers."""

        def is_red(probe: Probe) -> bool:
            return self._engine.run(ends.is_red(probe, SURE))[0]

        with contextlib.suppress(Undecided):
            if is_red(self._with_old_answers(self._arms.today)):
                self._conclude(False)
            elif not edits or is_red(self._arms.old_case.patched(edits.comparison.patches())):
                self._conclude(True)

    def _conclude(self, is_guilty: bool) -> None:
        self._evidence.may_be_a_service = False
        self._evidence.guilty_answers = self.changes if is_guilty else ()

    def _passes_its_judge(self, replay: OnOldReplies) -> bool:
        if not self._evidence.judge_fails_old_replies:
            return True
        probe = self._arms.on_old_replies(self._with_old_answers(self._arms.old_case))
        return checked(self._engine.ask([probe.patched(replay.comparison.patches())]))[0]

    def _with_old_answers(self, probe: Probe) -> Probe:
        """A request that the app now makes otherwise keeps the answer that it gets today."""
        edited = [each.new for each in self._pairs if not each.is_the_same_request]
        return probe.answered_by([*self._arms.old_calls, *edited])

    def _on_old_replies(self) -> list[Step]:
        probe = self._arms.on_old_replies(self._arms.old_case).unjudged()
        return steps_in(self._engine.result_of(probe))

    def _paired(self, steps: list[Step], others: list[list[Step]]) -> list[Pair]:
        arms = self._arms
        return pairs(arms.old_calls, steps, others, arms.today.spec, patterns_of(arms.today.case))
