"""Passes the stream on, adding a cause to each red result that involved a model.

Reds wait for the run's `end`: probing sooner could use up a budget or a rate limit that a case
still needs, and triage must never change a status.
"""

from heyllm_core import kinds
from heyllm_core.cli import lifecycle
from heyllm_core.cli.flag import TRIAGE
from heyllm_core.experiments.engine import Budget, Engine
from heyllm_core.kinds.unseen import is_an_app
from heyllm_core.model.cases import Case, is_tapped, subject_of
from heyllm_core.model.records import Record, Result, Start, new_start, notice
from heyllm_core.model.results import case_of, crash_as_failure
from heyllm_core.model.status import RED, Status
from heyllm_core.model.usage import Usage
from heyllm_core.runtime.environment import Environments
from heyllm_core.runtime.workers import Workers
from heyllm_core.stream.reader import PassThrough
from heyllm_core.stream.writer import Writer
from heyllm_core.text import jsontext
from heyllm_triage.arms import involves_a_model
from heyllm_triage.gate_findings import GateFindings
from heyllm_triage.participants import Sample
from heyllm_triage.run import Options, TriageRun

_RUNS = 10  # the default budget, in times what the run used
_NEEDS_A_TAP = (
    "if this app calls a model, `tap` on its layer would let triage tell its code from that "
    "model, and name the call"
)


class Filter:
    def __init__(self, options: Options, out: Writer) -> None:
        self._options = options
        self._out = out
        self._environments = Environments(options.root, options.concurrency)
        self._workers = Workers()
        self._held: list[tuple[Result, Result]] = []  # each as it came, and as triage takes it
        self._run: TriageRun | None = None
        self._begin(None)

    def consume(self, incoming: PassThrough) -> None:
        try:
            with lifecycle.grace_period(self._workers.cancel, seconds=2.5):
                for record, raw in incoming:
                    self._handle(record, raw)
                if not self._start:  # bare results, such as a filter leaves
                    self._investigate(is_whole_run=False)
        finally:
            self._release()

    def _begin(self, start: Start | None) -> None:
        self._start = start
        self._sample, self._gate = Sample(), GateFindings()
        self._spent, self._results = Usage(), 0
        self._unseen = ""  # the first red of an app that is not tapped

    def _handle(self, record: Record, raw: bytes) -> None:
        if record["type"] == "start":
            self._release()
            self._begin(record)
        elif record["type"] == "end":
            self._investigate(is_whole_run=self._results == record.get("cases"))
            if self._unseen:
                self._out.write(notice("info", _NEEDS_A_TAP, TRIAGE, self._unseen))
        elif record["type"] == "weighing":
            self._gate.add(record)
            self._spent += Usage.from_record(record.get("usage"))
        elif record["type"] == "result":
            self._results += 1
            self._spent += Usage.from_record(record.get("usage"))
            result = crash_as_failure(record)
            status = result["status"]
            if status in (Status.PASS, Status.FAIL) and involves_a_model(record):
                self._sample.add(result)
            if status in RED and not self._unseen and _calls_its_model_unseen(case_of(record)):
                self._unseen = record["id"]
            if status in RED and involves_a_model(record):
                self._held.append((record, result))
                return
        self._out.hold(raw)

    def _investigate(self, *, is_whole_run: bool) -> None:
        notices = []
        if self._held and not self._workers.cancelled:
            reds, start = [result for _, result in self._held], self._start or new_start()
            root = self._environments.of(reds[0]["case"]).root
            budget = Budget.by_default(self._spent, _RUNS, self._options, start)
            engine = Engine(self._options, start, self._spent.tokens, root, budget)
            self._run = TriageRun(
                self._options, self._start, engine, self._environments, self._workers
            )
            self._run.run(reds, self._sample, self._gate, is_whole_run=is_whole_run)
            notices = engine.app_runs.notices("triage", TRIAGE)
        self._release()
        self._out.write_all(notices)

    def _release(self) -> None:
        held, self._held = self._held, []
        run, self._run = self._run, None
        for record, result in held:
            triage = run and run.triage_of(result)
            self._out.forward(jsontext.dumps(record | {"triage": triage} if triage else record))


def _calls_its_model_unseen(case: Case) -> bool:
    if is_tapped(case) or "kind" not in case:
        return False
    return is_an_app(subject_of(case) or {}) or kinds.of(case).calls_server
