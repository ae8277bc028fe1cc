"""Reads the stream, runs its cases layer by layer, and keeps the stream's framing honest.

Cases that arrive without a `start` are a selection, and get a `start` and `end` from us. A
`start` that arrives without its `end` is a loss, and never gets one.
"""

import functools
import sys
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from heyllm_core import kinds
from heyllm_core.cli.flags import EXEC
from heyllm_core.errors import Refusal
from heyllm_core.exchange.budget import UNCOUNTED
from heyllm_core.model.cases import Case, SuiteRecord
from heyllm_core.model.records import (
    End,
    Record,
    Result,
    Start,
    is_error,
    new_run_id,
    new_start,
    notice,
)
from heyllm_core.model.results import layer_of
from heyllm_core.model.status import RED, Status
from heyllm_core.runtime.environment import Environments
from heyllm_core.runtime.workers import Workers
from heyllm_core.store.record import save_all
from heyllm_core.store.runs import RunEnds
from heyllm_core.stream.reader import Line
from heyllm_core.stream.writer import Writer, encode
from heyllm_core.text import jsontext
from heyllm_exec import resuming, runner
from heyllm_exec.checkpoint import Outcome
from heyllm_exec.context import Context, MustWait, Options, Session

_CASE_FIELDS = ("kind", "layer", "source", "spec", "root")


class Gates:
    """Which layers may run, given the results so far.

    in a gated layer                    later layers
    fail, inconclusive or unverified    are halted: it may not be safe to pay for them
    pending                             wait for the next heyllm-exec, after the judge
    """

    def __init__(self) -> None:
        self._closed: dict[int, str] = {}
        self._undecided: set[int] = set()

    def observe(self, result: Result) -> None:
        layer = layer_of(result)
        if not layer["gate"]:
            return
        if result["status"] in (*RED, Status.UNVERIFIED):
            self._closed.setdefault(layer["position"], layer["name"])
        elif result["status"] == Status.PENDING:
            self._undecided.add(layer["position"])

    def closed_before(self, position: int) -> str | None:
        """The name of the first layer that halts this one."""
        first = min(self._closed.copy(), default=position)
        return self._closed[first] if first < position else None

    def undecided_before(self, position: int) -> bool:
        return min(self._undecided.copy(), default=position) < position


@dataclass
class _OpenRun:
    id: str
    suite: Any
    session: Session
    ours: bool  # we wrote its `start`
    gates: Gates = field(default_factory=Gates)
    layer: str | None = None
    cases: int = 0
    has_run_a_case: bool = False
    has_left_a_case: bool = False  # to the next heyllm-exec
    held: list[Context] = field(default_factory=list)  # under --resume, a layer that saves values


class Scheduler:
    def __init__(self, options: Options, out: Writer) -> None:
        self._options = options
        self._out = out
        self._workers = Workers(on_one_core=True)
        self._environments = Environments(options.root, options.concurrency)
        self._run: _OpenRun | None = None
        self._upstream_failed = False
        self._ends = RunEnds(options.root, after_triage=False)

    def consume(self, lines: Iterable[Line]) -> bool:
        """Handle a whole stream. False if an earlier tool said in it that it had failed."""
        empty = True
        try:
            for line in lines:
                empty = False
                if line.record is None:
                    raise Refusal(line.problem)
                self._handle(line.record, line.raw)
            self._leave_run()
        except Refusal:
            self._workers.drain()  # calls that are paid for still get their results
            raise
        if empty:
            raise Refusal("the input is empty: there is no case to run")
        return not self._upstream_failed

    def _handle(self, record: Record, raw: bytes) -> None:
        if record["type"] == "case":
            self._case(record, raw)
            return
        if record["type"] == "end" and self._run:
            self._end(self._run, record)
            return
        if record["type"] == "start":
            self._leave_run()
            self._enter_run(record, ours=False)
            return
        if record["type"] == "result" and self._run:
            self._run.gates.observe(record)
            self._run.session.sent_prompts.add(record, is_masked=True)
            self._run.session.unseen_services.note(record)
        self._upstream_failed |= is_error(record)
        self._ends.add(record)
        self._out.forward(raw)

    def _enter_run(self, start: Start, *, ours: bool) -> _OpenRun:
        limit = self._options.max_spend
        if limit is not None and "budget" not in start:
            # An id of its own, so that running a saved stream again starts from nothing.
            start = start | {"budget": {"id": new_run_id(), "limit": limit}}
        start = {**start, "startedAt": start.get("startedAt", time.time())}
        self._out.forward(jsontext.dumps(start))
        if not self._options.keeps_no_state:
            self._ends.add(start)
        session = Session(start, self._environments, self._options)
        self._run = _OpenRun(start["run"], (start.get("suite"), start.get("shard")), session, ours)
        return self._run

    def _leave_run(self) -> None:
        """The input has ended, or another run begins."""
        run = self._run
        if run and run.ours:
            self._end(run, {"type": "end", "run": run.id, "cases": run.cases})
        elif run:
            self._finish_layer(run)
            self._write_the_held(run)
            self._run = None
            if not self._upstream_failed:
                raise Refusal("the input stops without its `end`, so cases may have been lost")

    def _end(self, run: _OpenRun, record: End) -> None:
        self._finish_layer(run)
        self._write_the_held(run)
        # Only the heyllm-exec that runs the last case knows of all calls.
        if run.has_run_a_case and not run.has_left_a_case and not self._options.keeps_no_state:
            for unseen in run.session.unseen_services.notices():
                self._out.write(unseen)
        if services := sys.modules.get("heyllm_core.hosts.services"):  # most runs never load it
            services.close_all()
        save_all()
        if not run.ours and record["run"] != run.id:
            raise Refusal(f"run {run.id} is followed by the `end` of another run")
        if run.session.budget.has_blind_spots:
            self._out.write(notice("warning", UNCOUNTED, tool=EXEC))
        # After an earlier heyllm-exec the count stands: recounting would hide a lost result.
        due = run.cases if run.ours else record.get("results", run.cases)
        record = {**record, "run": run.id, "results": due}
        self._out.forward(jsontext.dumps(record))
        self._ends.add(record)
        self._run = None

    def _frame(self, case: Case) -> _OpenRun:
        suite: SuiteRecord = {"hash": "", **case.get("suite", {})}
        if self._run and (
            not self._run.ours or self._run.suite == (suite["hash"], suite.get("shard"))
        ):
            return self._run
        self._leave_run()
        start = new_start()
        start["suite"] = suite["hash"]
        if "cases" in suite:
            start["total"] = suite["cases"]
        if "shard" in suite:
            start["shard"] = suite["shard"]
        return self._enter_run({**start, "pairs": suite.get("pairs", 1), "layers": []}, ours=True)

    def _case(self, case: Case, raw: bytes) -> None:
        if missing := [name for name in _CASE_FIELDS if name not in case]:
            raise Refusal(f"case {case['id']} has no '{missing[0]}'; take cases from heyllm-lint")
        if case["kind"] not in kinds.names():
            raise Refusal(f"case {case['id']} is of the unknown kind '{case['kind']}'")
        run, layer = self._frame(case), case["layer"]
        run.cases += 1
        if layer["name"] != run.layer and not self._options.probe:
            self._finish_layer(run)
            run.layer = layer["name"]
        gated = not (self._options.keep_going or self._options.keeps_no_state)
        if skip := case.get("skip"):
            self._settle(case, Outcome(Status.SKIPPED, reason=skip if skip is not True else ""))
        elif gated and (closed := run.gates.closed_before(layer["position"])):
            self._settle(case, Outcome(Status.HALTED, reason=f"the gate of '{closed}' closed"))
        elif gated and run.gates.undecided_before(layer["position"]):
            self._write_the_held(run)  # The next heyllm-exec must know of them first.
            run.has_left_a_case = True
            self._out.forward(raw)
        else:
            run.has_run_a_case = True
            self._begin(run, run.session.context_of(case))

    def _begin(self, run: _OpenRun, context: Context) -> None:
        if context.policy.since is None or not resuming.applies_to(context):
            self._submit(run, context)
            return
        # Whether a case that saves must run again depends on those after it.
        run.held.append(context)
        if len(run.held) == 1 and not context.kind.saved_names(context.case["spec"]):
            self._release(run)

    def _release(self, run: _OpenRun) -> None:
        held, run.held = run.held, []
        finished = resuming.finished(held)
        for context in held:
            if result := finished.get(context.case["id"]):
                run.gates.observe(result)
                run.session.sent_prompts.add(result, is_masked=True)
                self._emit(run, result, jsontext.dumps(result))
            else:
                self._submit(run, context)

    def _finish_layer(self, run: _OpenRun) -> None:
        self._release(run)
        self._workers.drain()
        for late in run.session.close_surroundings():
            self._out.write(late)

    def _submit(self, run: _OpenRun, context: Context) -> None:
        run.session.admit(context)
        if self._is_worth_trying_here(context):
            context.may_wait = False
            try:
                self._execute(run, context)
                return
            except MustWait:
                context.may_wait = True
        self._workers.submit(
            functools.partial(self._execute, run, context), context.environment.concurrency
        )

    def _is_worth_trying_here(self, context: Context) -> bool:
        """Replaying a model's replies takes less time than handing the case to a thread."""
        if not context.policy.replay or not context.kind.model_role or "needs" in context.case:
            return False
        # With one case at a time, results keep the order of their cases.
        return context.environment.concurrency > 1 or self._workers.is_idle()

    def _settle(self, case: Case, outcome: Outcome) -> None:
        result = runner.result_of(case, outcome)
        self._ends.add(result)
        self._out.write(result)

    def _execute(self, run: _OpenRun, context: Context) -> None:
        is_kept = resuming.applies_to(context)
        fingerprint = resuming.fingerprint_of(context) if is_kept else None
        result = runner.run_case(context)
        if is_kept:
            resuming.keep(context, result, fingerprint)
        run.gates.observe(result)
        run.session.sent_prompts.add(result, is_masked=False)
        self._emit(run, result, encode(result), may_linger=not context.may_wait)
        for level, message in context.notices:
            self._out.write(notice(level, message, EXEC, result["id"]))

    def _emit(
        self, run: _OpenRun, result: Result, line: bytes, *, may_linger: bool = False
    ) -> None:
        """A line `may_linger` if more are likely to follow at once."""
        if self._options.keeps_no_state or not run.session.unseen_services.holds(result, line):
            self._ends.add(result)
            (self._out.hold if may_linger else self._out.forward)(line)
        if "services" in result["case"]:
            self._write_the_held(run, is_over=False)

    def _write_the_held(self, run: _OpenRun, *, is_over: bool = True) -> None:
        for result in run.session.unseen_services.released(is_over=is_over):
            run.gates.observe(result)
            self._ends.add(result)
            self._out.forward(jsontext.dumps(result))
