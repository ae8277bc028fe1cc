"""What the judged cases of one run share."""

from collections.abc import Iterator
from pathlib import Path

from heyllm_core.cli.flags import JUDGE
from heyllm_core.exchange.budget import UNCOUNTED, Budget, Meter
from heyllm_core.model.cases import Case
from heyllm_core.model.records import Record, Result, Start, new_run_id, new_start, notice
from heyllm_core.runtime.environment import CaseEnvironment, Environments
from heyllm_core.store.baselines import Baselines
from heyllm_core.store.local import null_store_at, store_at
from heyllm_core.store.runs import RunLog
from heyllm_judge.calibration import figures, labels
from heyllm_judge.embedding import CASES_AT_ONCE
from heyllm_judge.options import Options
from heyllm_judge.settle import ProjectState, Settlement


class Session:
    def __init__(self, options: Options, start: Start) -> None:
        self._options = options
        self._environments = Environments(options.root, options.concurrency)
        self._budget = Budget(options.max_spend, start)
        self._run = new_run_id()  # not the stream's: judging a saved stream again is another run
        self._stores = null_store_at if options.probe else store_at
        self._run_log = RunLog(
            start if options.resume else new_start(),  # Only heyllm-exec notes a new run.
            self._stores,
            resume=options.resume,
            changed_only=options.changed_only,
        )
        self._projects: dict[Path, ProjectState] = {}
        self._judges: dict[str, Case] = {}  # a case that uses each

    def count_upstream(self, tokens: int) -> None:
        if not self._budget.shared_as:
            self._budget.charge(tokens)

    def meet(self, case: Case) -> None:
        if judge := case.get("providers", {}).get("judge"):
            self._judges.setdefault(judge["name"], case)

    def admit(self, case: Case) -> CaseEnvironment:
        """Call on the reading thread, before `settle`."""
        environment = self._environments.of(case)
        self._budget.attach(environment.root)
        if environment.root not in self._projects:
            state = (
                self._stores(environment.root),
                Baselines(environment.root / ".heyllm"),
                self._run_log,
            )
            self._projects[environment.root] = ProjectState(self._run, self._options, *state)
        self._run_log.policy(case, environment.root, ())  # so that no thread is the first
        return environment

    def at_once(self, environment: CaseEnvironment) -> int:
        """An embedder gets one call at a time, however many cases wait for it."""
        has_judge = "judge" in environment.case.get("providers", ())
        return environment.concurrency if has_judge else CASES_AT_ONCE

    def settle(self, result: Result) -> tuple[Result, list[str]]:
        environment = self._environments.of(result["case"])
        settlement = Settlement(
            result, environment, Meter(self._budget), self._projects[environment.root]
        )
        return settlement.settle(), settlement.notices

    def closing_records(self, file: str | None) -> Iterator[Record]:
        if file:
            rows = labels.read(file)
            environments = [self.admit(case) for case in self._judges.values()]
            for environment in (
                environments if environments and labels.need_a_judge(rows) else [None]
            ):
                record = figures.calibrate(file, rows, environment, self._budget)
                yield record
                if problem := figures.shortcoming(record):
                    yield notice("error", problem, tool=JUDGE)
        if self._budget.has_blind_spots:
            yield notice("warning", UNCOUNTED, tool=JUDGE)
