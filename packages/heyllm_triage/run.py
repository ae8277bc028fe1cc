"""Triages the reds of one run, in steps that each wait for the one before.

The reds that the gate has excused keep that verdict, and take no part in these.

1. For each red, the experiments that take no call to its model.
2. A study of each pool that has a red: did it fall, and did its old versions fall with it?
3. What is left to ask of each red.
4. Reds with one cause become a finding, and `--bisect` looks for the guilty edit.
5. Behind a tap, the step that went wrong is named.
"""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from heyllm_core.cli.filters import FilterOptions
from heyllm_core.errors import Unverified
from heyllm_core.experiments.engine import AT_ONCE, Engine
from heyllm_core.experiments.memory import ProbeMemories
from heyllm_core.experiments.probes import Probe
from heyllm_core.experiments.sequential import counted
from heyllm_core.model.cases import is_tapped
from heyllm_core.model.records import Result, Start
from heyllm_core.model.results import telling_attempt
from heyllm_core.model.triage import Culprit, EvidenceRecord, Triage
from heyllm_core.model.usage import Usage
from heyllm_core.model.weighing import EXCUSES
from heyllm_core.runtime.environment import CaseEnvironment, Environments
from heyllm_core.runtime.workers import Workers
from heyllm_triage import findings, group_bisect
from heyllm_triage.app_red import AppRed
from heyllm_triage.arms import AppArms, Arms, recorded_entry
from heyllm_triage.bisect.search import Culprits
from heyllm_triage.decision import Blame, Reason
from heyllm_triage.evidence import Evidence
from heyllm_triage.gate_findings import GateFindings, of_an_excused_red
from heyllm_triage.participants import Participant, Sample, edits_of, pool_key, rank_of
from heyllm_triage.pool import Pool
from heyllm_triage.red import Red, problem_in, triage_of
from heyllm_triage.references import References
from heyllm_triage.study import SMALLEST_POOL

_SECOND_LOOKS = 3


@dataclass
class Options(FilterOptions):
    bisect: bool = False


class TriageRun:
    def __init__(
        self,
        options: Options,
        start: Start | None,
        engine: Engine,
        environments: Environments,
        workers: Workers,
    ) -> None:
        self._options = options
        self._run = start["run"] if start else ""
        self._engine = engine
        self._environments = environments
        self._workers = workers
        self._references = References(engine)
        self._memories = ProbeMemories(start, resume=options.resume)
        # Both go by the identity of a result, since merged streams may repeat an id.
        self._reds: dict[int, Red] = {}
        self._problems: dict[int, str] = {}  # why a result could not be looked at
        self._excused: dict[int, tuple[Evidence, EvidenceRecord]] = {}

    def triage_of(self, result: Result) -> Triage | None:
        """As far as it is known."""
        if red := self._reds.get(id(result)):
            return red.triage()
        if excused := self._excused.get(id(result)):
            triage = triage_of(*excused)
            used = self._engine.accounts[result["id"]].usage
            return triage and triage | {"usage": used.record()}
        return triage_of(Evidence(problem=self._problems.get(id(result), "")), {})

    def run(
        self, results: Sequence[Result], sample: Sample, gate: GateFindings, *, is_whole_run: bool
    ) -> None:
        """`results` are the reds."""
        by_pool: dict[str, list[Result]] = defaultdict(list)
        for result in results:
            if result.get("excused") in EXCUSES:
                self._excused[id(result)] = of_an_excused_red(result)
            else:
                by_pool[pool_key(result)].append(result)
        # Every pool could have raised a false alarm, whether it has a red or not.
        count = max(1, sum(size >= SMALLEST_POOL for size in sample.sizes().values()))
        pools = []
        for participants in self._participants(by_pool, sample):
            edits = edits_of([participant.arms for participant in participants])
            for participant, edit in zip(participants, edits, strict=True):
                participant.join(edit, gate, is_whole_run=is_whole_run)
            pools.append(Pool(participants, self._engine, count, gate))
        for pool in pools:
            pool.study()
        reds = [red for pool in pools for _, red in pool.reds]
        self._all(partial(pool.conclude, *each) for pool in pools for each in pool.reds)
        self._all(partial(red.attempt, red.weigh_context) for red in reds)
        app_reds = [red for red in reds if isinstance(red, AppRed)]
        self._all(partial(red.attempt, red.try_old_code) for red in app_reds)
        self._all(partial(red.attempt, red.try_old_answers) for red in app_reds)
        for pool in pools:
            pool.weigh_the_probes()
        self._narrow(reds, findings.gather(pools))
        for pool in pools:
            pool.name_the_calls(self._workers)
            self._charge_greens_to_a_red(pool)
        self._all(partial(self._judge_again, result) for result in results)
        self._engine.close()

    def _judge_again(self, result: Result) -> None:
        """A flaky case whose very reply passes on a second look has a noisy judge."""
        attempt, triage = telling_attempt(result), self.triage_of(result)
        if not triage or triage["verdict"] != Blame.FLAKY or "judgments" not in attempt:
            return
        environment = self._environments.of(result["case"])
        case = environment.case | {"root": str(environment.root)}
        probe = Probe(case, result["resolved"], {"briefs": attempt.get("briefs", [])})
        with contextlib.suppress(Unverified):  # The verdict stands without this.
            passes, _ = self._engine.run(counted(probe, _SECOND_LOOKS))
            triage["evidence"]["judgedAgain"] = {"passes": passes, "probes": _SECOND_LOOKS}

    def _participants(
        self, by_pool: Mapping[str, Sequence[Result]], sample: Sample
    ) -> list[list[Participant]]:
        pools: list[list[Participant]] = []
        jobs = []
        for key, reds in by_pool.items():
            pools.append([])
            weighted = {id(result): (result, 0.0) for result in reds}
            red_ones = set(weighted)
            weighted |= {id(result): (result, weight) for result, weight in sample.of(key)}
            for identity, (result, weight) in weighted.items():
                environment = self._environments.of(result["case"])
                is_red = identity in red_ones
                jobs.append(partial(self._enter, pools[-1], result, environment, is_red, weight))
        self._all(jobs)
        return [sorted(p, key=lambda each: rank_of(each.arms.result)) for p in pools if p]

    def _enter(
        self,
        pool: list[Participant],
        result: Result,
        environment: CaseEnvironment,
        is_red: bool,
        weight: float,
    ) -> None:
        def enter() -> None:
            self._open_account(result, environment)
            arms, red = self._arms_of(result, environment), None
            if is_red:
                red = (AppRed if isinstance(arms, AppArms) else Red)(arms, self._engine)
                self._reds[id(result)] = red
                red.attempt(red.try_without_the_subject)
            pool.append(Participant(arms, red, weight))

        # A green that cannot be read, such as one with a damaged baseline, is only left out.
        self._problems[id(result)] = problem_in(enter)

    def _open_account(self, result: Result, environment: CaseEnvironment) -> None:
        account = self._engine.accounts[result["id"]]
        account.memory = self._memories.of(environment)
        account.counts_crashes = telling_attempt(result).get("crashed", False)

    def _arms_of(self, result: Result, environment: CaseEnvironment) -> Arms:
        entry = recorded_entry(result, environment) if is_tapped(environment.case) else None
        if not (entry and entry.baseline and "calls" in entry.baseline):
            return Arms(result, environment, self._run, self._references)
        arms = AppArms(result, environment, self._run, self._references, self._engine)
        arms.changes(judged=False)  # This runs the app, which may fail, so it is done now.
        return arms

    def _narrow(self, reds: Sequence[Red], found: Sequence[findings.Finding]) -> None:
        """To the guilty lines under --bisect; else only to the guilty part of an app's request."""
        by_line, known = self._options.bisect, Culprits()
        culprits: dict[Red, Culprit | None] = {}

        def is_wanted(red: Red) -> bool:
            return by_line or (isinstance(red, AppRed) and red.needs_a_search)

        for finding in found:
            shared = {p.red: p for p in finding.reds if p.red and p.red.evidence.is_shared}
            shared = {red: each for red, each in shared.items() if red.reason is Reason.EDIT}
            if any(map(is_wanted, shared)):
                members = list(shared.values())
                named = group_bisect.find(
                    members, finding.fallen, self._engine, self._workers, by_line=by_line
                )
                culprits |= {red: named.get(participant) for red, participant in shared.items()}

        def search(red: Red) -> None:
            assert red.mixes
            mixes = red.mixes() if by_line else red.mixes(by_line=False)
            if mixes.edits:
                culprits[red] = known.find(mixes, red.ends(), self._engine, red.arms.environment)

        alone = [red for red in reds if red.mixes and not red.evidence.is_shared]
        self._all(partial(red.attempt, partial(search, red)) for red in alone if is_wanted(red))
        for red in reds:
            if isinstance(red, AppRed):
                red.name_the_part(culprits.get(red))
            red.culprit = culprits.get(red) if by_line else None

    def _charge_greens_to_a_red(self, pool: Pool) -> None:
        """Only reds carry triage's cost. It goes to the one that has had the most probes itself."""
        used = {p: self._engine.accounts[p.arms.result["id"]].usage for p in pool.participants}
        if pool.reds:
            _, payer = max(pool.reds, key=lambda each: used[each[0]].calls)
            greens = [p for p in used if not p.red and id(p.arms.result) not in self._excused]
            payer.further_usage = sum(map(used.__getitem__, greens), Usage())

    def _all(self, jobs: Iterable[Callable[[], None]]) -> None:
        self._workers.run_all(jobs, AT_ONCE)
