"""A case of a pool, red or green: its counts, and the means to probe it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from heyllm_core.errors import Unverified
from heyllm_core.identity.setup import BEHIND_CHECKS
from heyllm_core.model.records import Result
from heyllm_core.model.results import is_live, tally_of
from heyllm_core.model.status import Status
from heyllm_core.probing.inference import Arm, Limits
from heyllm_core.probing.prober import AT_ONCE
from heyllm_core.probing.probes import Probe
from heyllm_core.probing.trials import ProbeRunner
from heyllm_core.runtime.workers import Workers
from heyllm_core.statistics import Tally
from heyllm_triage.bisect.edits import Versions
from heyllm_triage.pooling.member import NOTHING, Edit, Member
from heyllm_triage.red import Red
from heyllm_triage.standing import Standing, drops_in


@dataclass(eq=False)
class Participant:
    standing: Standing
    runner: ProbeRunner
    red: Red | None
    weight: float  # how many cases it stands for; none if it is here only for being red
    member: Member = field(init=False)
    problem: Unverified | None = None  # why a probe could not be checked

    def join(self, edit: Edit, *, is_whole_run: bool) -> None:
        """`is_whole_run` is false if results were filtered out, as greens may have been."""
        standing, reference = self.standing, self.standing.reference
        changes = standing.changes(judged=standing.has_judge)
        # Only a checkout has the old code, and nothing has the old provider.
        has_checkout = bool(reference and reference.probe)
        gone = ("providers",) if has_checkout else ("providers", *BEHIND_CHECKS)
        is_runnable = reference and standing.has_old_code(reference, changes)
        # A simulated user said other things in the run than probes replay.
        is_fair = is_whole_run and self.weight and is_live(standing.result) and not standing.said
        self.member = Member(
            is_red=self.is_open,
            seen=_tally_without_drops(standing.result) if is_fair else NOTHING,
            past=standing.usual.tally,
            edit=edit,
            has_old=bool(
                reference
                and is_runnable
                and standing.edits(reference, changes)
                and not changes.to(*gone)
            ),
            past_is_todays=standing.usual.is_todays,
            is_sampled=bool(self.weight),
            limits=Limits.of(standing.environment.case.get("settings", {}).get("triage", {})),
        )

    @property
    def is_open(self) -> bool:
        """Whether it is a red that the pool's probes are to explain."""
        return bool(self.red and not self.red.finding and not self.standing.is_red_by_drop)

    def version(self, arm: Arm) -> Probe:
        """Its score is not held to the baseline, which the usual rate knows nothing of."""
        reference = self.standing.reference
        probe = (
            self.standing.old(reference) if reference and arm is Arm.OLD else self.standing.today
        )
        return replace(probe, spec=probe.spec | {"baseline": False})

    def versions(self, *, by_line: bool) -> Versions:
        changes = self.standing.changes(judged=self.standing.has_judge)
        old, today = self.version(Arm.OLD), self.version(Arm.TODAY)
        return self.standing.versions(old, today, changes, by_line=by_line)

    def frozen_output(self) -> Probe | None:
        reference = self.standing.reference
        return self.version(Arm.OLD).on_output_of(reference.setup) if reference else None


def ask_each(workers: Workers, asked: Sequence[tuple[Participant, Probe]]) -> list[bool | None]:
    """Whether each probe passed; None where it could not be checked."""
    outcomes: list[bool | None] = [None] * len(asked)
    positions: dict[Participant, list[int]] = defaultdict(list)
    for position, (participant, _) in enumerate(asked):
        positions[participant].append(position)

    def ask(participant: Participant) -> None:
        own = positions[participant]
        try:
            results = participant.runner.ask([asked[position][1].record() for position in own])
        except Unverified as error:
            participant.problem = error
            return
        for position, result in zip(own, results, strict=True):
            outcomes[position] = result["status"] == Status.PASS

    workers.run_all((partial(ask, participant) for participant in positions), AT_ONCE)
    return outcomes


def _tally_without_drops(result: Result) -> Tally:
    drops = drops_in(result)
    passes, failures = tally_of(result)
    return passes + drops, failures - drops
