"""Passes a run on, and adds a record for each prompt and mutant before its `end`."""

from pathlib import Path

from heyllm_core.cli import lifecycle
from heyllm_core.cli.flags import MUTATE
from heyllm_core.errors import Refusal
from heyllm_core.experiments.engine import Budget, Engine
from heyllm_core.model.records import Record, new_start, notice
from heyllm_core.model.usage import Usage
from heyllm_core.runtime.environment import Environments
from heyllm_core.runtime.workers import Workers
from heyllm_core.stream.reader import PassThrough
from heyllm_core.stream.writer import Writer
from heyllm_core.text import jsontext
from heyllm_mutate.faults.runner import NO_CASE, FaultRunner
from heyllm_mutate.mutant_runner import Options
from heyllm_mutate.prompt_runner import PromptRunner


class Filter:
    def __init__(self, options: Options, out: Writer) -> None:
        self._options = options
        self._out = out
        self._workers = Workers()
        self._environments = environments = Environments(options.root, options.concurrency)
        self._runner = (
            FaultRunner(environments) if options.faults else PromptRunner(environments, options)
        )
        self._root: Path | None = None
        self._start = new_start()
        self._spent = Usage()

    def consume(self, incoming: PassThrough) -> None:
        end = None  # the last one waits, so that merged shards are mutated as one suite
        with lifecycle.grace_period(self._workers.cancel, seconds=2.5):
            for record, raw in incoming:
                if record["type"] in ("prompt", "mutant"):
                    raise Refusal("this stream has been through heyllm-mutate already")
                if end and record["type"] in ("start", "end"):
                    self._out.forward(jsontext.dumps(end))
                    end = None
                if record["type"] == "end":
                    end = record
                    continue
                self._note(record)
                self._out.forward(raw)
            if end and not incoming.upstream_failed:
                end |= {"mutants": self._mutate_all()}
        if end:
            self._out.forward(jsontext.dumps(end))
        elif not incoming.upstream_failed:
            raise Refusal("the input has no `end`; heyllm-mutate needs a whole run")

    def _note(self, record: Record) -> None:
        if record["type"] == "start":
            self._start = record
        elif record["type"] == "result":
            self._spent += Usage.from_record(record.get("usage"))
            self._runner.add(record)
            if record["status"] == "pass" and "resolved" in record and not self._root:
                self._root = self._environments.of(record["case"]).root

    def _mutate_all(self) -> int:
        """Returns the number of mutants."""
        budget = Budget.by_default(self._spent, self._runner.runs, self._options, self._start)
        engine = Engine(self._options, self._start, self._spent.tokens, self._root, budget)
        written: list[str] = []

        def write(record: Record) -> None:
            written.append(record["type"])
            self._out.forward(jsontext.dumps(record))

        self._runner.run(engine, self._workers, write)
        engine.close()
        if self._options.faults and "mutant" not in written:
            write(notice("error", NO_CASE, MUTATE))
        self._out.write_all(engine.app_runs.notices("mutate", MUTATE))
        return written.count("mutant")
