"""Passes the stream on, adding a cause to each red result that involved a model.

Reds wait for the run's `end`: probing sooner could use up a budget or a rate limit that a case
still needs, and triage must never change a status.
"""

import functools
from collections.abc import Iterable

from heyllm_core.cli import lifecycle
from heyllm_core.errors import Interrupted, Refusal
from heyllm_core.model.records import Record, Result, Start, new_start
from heyllm_core.model.status import RED
from heyllm_core.model.usage import Usage
from heyllm_core.probing.memory import ProbeMemory
from heyllm_core.probing.prober import AT_ONCE, Prober
from heyllm_core.probing.trials import ProbeRunner
from heyllm_core.runtime.environment import CaseEnvironment, Environments
from heyllm_core.runtime.workers import Workers
from heyllm_core.store.journal import Journal
from heyllm_core.store.local import store_at
from heyllm_core.store.runs import RunLog
from heyllm_core.stream.pass_through import PassThrough
from heyllm_core.stream.reader import Line
from heyllm_core.stream.writer import Writer
from heyllm_core.text import jsontext, secrets
from heyllm_triage.bisect.culprits import Culprits
from heyllm_triage.investigation import Investigation, involves_a_model
from heyllm_triage.options import Options
from heyllm_triage.references import References


class Filter:
    def __init__(self, options: Options, out: Writer) -> None:
        self._options = options
        self._out = out
        self._environments = Environments(options.root, options.concurrency)
        self._workers = Workers()
        self._held: dict[int, Result] = {}
        self._culprits = Culprits() if options.bisect else None
        self._start: Start | None = None
        self._spent = 0

    def consume(self, lines: Iterable[Line]) -> bool:
        """Handle a whole stream. False if an earlier tool said in it that it had failed."""
        incoming = PassThrough(lines)
        try:
            with lifecycle.grace_period(self._workers.cancel, seconds=2.5):
                for record, raw in incoming:
                    self._handle(record, raw)
                if not self._start:  # bare results, such as a filter leaves
                    self._investigate_all()
        finally:
            self._release()
        return not incoming.upstream_failed

    def _handle(self, record: Record, raw: bytes) -> None:
        if record["type"] == "start":
            self._release()
            self._start, self._spent = record, 0
        elif record["type"] == "end":
            self._investigate_all()
        elif record["type"] == "result":
            self._spent += Usage.from_record(record.get("usage")).tokens
            if record["status"] in RED and involves_a_model(record):
                self._held[id(record)] = record
                return
        self._out.hold(raw)

    def _investigate_all(self) -> None:
        if not self._held or self._workers.cancelled:
            self._release()
            return
        environments = {
            key: self._environments.of(result["case"]) for key, result in self._held.items()
        }
        root = next(iter(environments.values())).root
        prober = Prober(self._options, self._start or new_start(), self._spent, root)
        references = References(prober)
        # Only heyllm-exec notes a new run.
        start = self._start if self._start and self._options.resume else new_start()
        run_log = RunLog(start, store_at, resume=self._options.resume, changed_only=False)
        journals = []
        for key, environment in environments.items():
            policy = run_log.policy(environment.case, environment.root, ())
            journal = Journal(store_at(environment.root), environment.case["id"], policy)
            journals.append(journal)
            runner = ProbeRunner(prober, ProbeMemory(journal, environment))
            job = functools.partial(self._investigate, key, environment, runner, references)
            self._workers.submit(job, AT_ONCE)
        self._workers.drain()
        if self._workers.cancelled:
            raise Interrupted("interrupted")
        prober.close()
        for journal in journals:  # They were kept only in case we were stopped.
            journal.forget("probe ")

    def _investigate(
        self, key: int, environment: CaseEnvironment, runner: ProbeRunner, references: References
    ) -> None:
        try:
            run = self._start["run"] if self._start else ""
            case = Investigation(self._held[key], environment, run, runner)
            triage = case.triage(references, self._culprits)
        except Exception as error:
            reason = str(error) if isinstance(error, Refusal) else lifecycle.describe_bug(error)
            triage = {
                "verdict": "inconclusive",
                "confidence": "low",
                "reason": secrets.mask(reason),
                "evidence": {},
            }
        if result := self._held.pop(key, None):
            self._out.forward(jsontext.dumps(result | {"triage": triage}))

    def _release(self) -> None:
        for key in list(self._held):
            if result := self._held.pop(key, None):
                self._out.forward(jsontext.dumps(result))
