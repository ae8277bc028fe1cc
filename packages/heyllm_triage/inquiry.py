"""Triages the reds of one run, in steps that each wait for the one before.

1. Free evidence, and frozen outputs, for each red.
2. A study of each pool that has a red: did it fall, and did its old versions fall with it?
3. What is left to say of each red.
4. Reds with one cause become a group, and `--bisect` looks for the guilty edit.
5. Behind a tap, the step that went wrong is named.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

from heyllm_core.model.cases import is_tapped
from heyllm_core.model.records import Result, Start, new_start
from heyllm_core.model.triage import Culprit
from heyllm_core.model.usage import Usage
from heyllm_core.probing.memory import ProbeMemory
from heyllm_core.probing.prober import AT_ONCE, Prober
from heyllm_core.probing.trials import ProbeRunner
from heyllm_core.runtime.environment import CaseEnvironment, Environments
from heyllm_core.runtime.workers import Workers
from heyllm_core.store.journal import Journal
from heyllm_core.store.local import store_at
from heyllm_core.store.runs import RunLog
from heyllm_triage.apps import doubts, steps
from heyllm_triage.apps.investigation import AppInvestigation
from heyllm_triage.apps.standing import AppStanding
from heyllm_triage.bisect import group as group_bisect
from heyllm_triage.bisect.culprits import Culprits
from heyllm_triage.findings import Finding
from heyllm_triage.investigation import Investigation
from heyllm_triage.options import Options
from heyllm_triage.pooling import groups, places
from heyllm_triage.pooling.groups import Gathering
from heyllm_triage.pooling.participant import Participant
from heyllm_triage.pooling.pool import Pool
from heyllm_triage.pooling.sample import Sample, pool_key, rank_of
from heyllm_triage.pooling.study import SMALLEST_POOL
from heyllm_triage.red import Red
from heyllm_triage.references import References
from heyllm_triage.standing import Standing


class Inquiry:
    def __init__(
        self,
        options: Options,
        start: Start | None,
        prober: Prober,
        environments: Environments,
        workers: Workers,
    ) -> None:
        self._options = options
        self._run = start["run"] if start else ""
        self._prober = prober
        self._environments = environments
        self._workers = workers
        self._references = References(prober)
        # Only heyllm-exec notes a new run.
        resumed = start if start and options.resume else new_start()
        self._run_log = RunLog(resumed, store_at, resume=options.resume, changed_only=False)
        self._memories: list[ProbeMemory] = []

    def run(self, reds: Sequence[Red], sample: Sample, *, is_whole_run: bool) -> None:
        by_pool: dict[str, list[Red]] = defaultdict(list)
        for red in reds:
            by_pool[pool_key(red.result)].append(red)
        # Every pool could have raised a false alarm, whether it has a red or not.
        count = max(1, sum(size >= SMALLEST_POOL for size in sample.sizes().values()))
        pools = []
        for participants in self._participants(by_pool, sample):
            edits = places.edits_of([participant.standing for participant in participants])
            for participant, edit in zip(participants, edits, strict=True):
                participant.join(edit, is_whole_run=is_whole_run)
            pools.append(Pool(participants, self._workers, count))
        for pool in pools:
            pool.study()
        self._all(partial(pool.conclude, p) for pool in pools for p in pool.participants if p.red)
        self._all(red.weigh_context for red in reds)
        for pool in pools:
            doubts.weigh_drifts(pool.participants)
        self._narrow(reds, groups.gather(pools))
        for pool in pools:
            steps.name_the_calls(pool.participants, self._workers)
        for pool in pools:
            _charge_greens_to_a_red(pool.participants)
        self._prober.close()
        for memory in self._memories:  # They were kept only in case we were stopped.
            memory.forget()

    def _participants(
        self, by_pool: Mapping[str, Sequence[Red]], sample: Sample
    ) -> list[list[Participant]]:
        pools: list[list[Participant]] = []
        jobs = []
        for key, reds in by_pool.items():
            pools.append([])
            red_of = {id(red.result): red for red in reds}
            weighted = {id(red.result): (red.result, 0.0) for red in reds}
            weighted |= {id(result): (result, weight) for result, weight in sample.of(key)}
            for identity, (result, weight) in weighted.items():
                environment = self._environments.of(result["case"])
                red = red_of.get(identity)
                jobs.append(partial(self._enter, pools[-1], result, environment, red, weight))
        self._all(jobs)
        return [sorted(p, key=lambda each: rank_of(each.standing.result)) for p in pools if p]

    def _enter(
        self,
        pool: list[Participant],
        result: Result,
        environment: CaseEnvironment,
        red: Red | None,
        weight: float,
    ) -> None:
        def enter() -> Finding | None:
            runner = ProbeRunner(self._prober, self._memory(environment))
            standing = self._standing(result, environment, runner)
            if red:
                is_an_app = isinstance(standing, AppStanding)
                red.investigation = (AppInvestigation if is_an_app else Investigation)(
                    standing, runner
                )
            pool.append(Participant(standing, runner, red, weight))
            return red.investigation.without_the_subject() if red else None

        # A green that cannot be read, such as one with a damaged baseline, is only left out.
        (red or Red(result)).attempt(enter)

    def _standing(
        self, result: Result, environment: CaseEnvironment, runner: ProbeRunner
    ) -> Standing:
        baseline = self._references.baseline(environment) if is_tapped(environment.case) else None
        if not baseline or "calls" not in baseline.setup:
            return Standing(result, environment, self._run, self._references)
        standing = AppStanding(result, environment, self._run, self._references, runner)
        standing.changes(judged=False)  # This runs the app, which may fail, so it is done now.
        return standing

    def _memory(self, environment: CaseEnvironment) -> ProbeMemory:
        policy = self._run_log.policy(environment.case, environment.root, ())
        journal = Journal(store_at(environment.root), environment.case["id"], policy)
        self._memories.append(memory := ProbeMemory(journal, environment))
        return memory

    def _narrow(self, reds: Sequence[Red], gatherings: Sequence[Gathering]) -> None:
        """To the guilty lines under --bisect; else only to the guilty part of an app's request."""
        by_line, culprits = self._options.bisect, Culprits()
        found: dict[Red, Culprit | None] = {}
        for gathering in gatherings:
            shared = {p.red: p for p in gathering.reds if p.red and p.red.is_shared}
            is_wanted = by_line or any(map(steps.needs_a_search, shared))
            if shared and next(iter(shared)).verdict == "your-change" and is_wanted:
                members, fallen = list(shared.values()), gathering.fallen
                named = group_bisect.find(members, fallen, self._workers, by_line=by_line)
                found |= {red: named.get(participant) for red, participant in shared.items()}

        def search(red: Red) -> None:
            assert red.finding and red.finding.versions
            case, build = red.investigation, red.finding.versions
            versions = build() if by_line else build(by_line=False)
            if versions.edits:
                environment = case.standing.environment
                found[red] = culprits.find(versions, case.trials.comparer(), environment)

        alone = [red for red in reds if red.finding and red.finding.versions and not red.is_shared]
        wanted = [red for red in alone if by_line or steps.needs_a_search(red)]
        self._all(partial(red.attempt, partial(search, red)) for red in wanted)
        for red in reds:
            steps.name_the_part(red, found.get(red))
            red.culprit = found.get(red) if by_line else None

    def _all(self, jobs: Iterable[Callable[[], None]]) -> None:
        self._workers.run_all(jobs, AT_ONCE)


def _charge_greens_to_a_red(participants: Sequence[Participant]) -> None:
    """Only reds carry triage's cost. It goes to the one that has had the most probes itself."""
    greens = (each.runner.usage for each in participants if not each.red)
    payer = max(participants, key=lambda each: (bool(each.red), each.runner.usage.calls))
    if payer.red:
        payer.red.further_usage = sum(greens, Usage())
