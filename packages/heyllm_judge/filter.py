"""Passes the stream on, settling pending results as they go by."""

import functools
import os
from typing import TYPE_CHECKING

from heyllm_core.cli import lifecycle
from heyllm_core.cli.flags import JUDGE
from heyllm_core.errors import Interrupted, Refusal
from heyllm_core.model.records import Record, Result, Start, new_start, notice
from heyllm_core.model.results import case_of
from heyllm_core.model.status import Failure, Status
from heyllm_core.model.usage import Usage
from heyllm_core.runtime.workers import Workers
from heyllm_core.store.record import save_all
from heyllm_core.store.runs import RunEnds
from heyllm_core.stream.reader import PassThrough
from heyllm_core.stream.writer import Writer
from heyllm_core.text import jsontext
from heyllm_judge.options import Options

if TYPE_CHECKING:
    from heyllm_judge.settle import Session


class Filter:
    def __init__(self, options: Options, out: Writer) -> None:
        self._options = options
        self._out = out
        self._workers = Workers(on_one_core=True)
        self._unsettled: dict[int, Result] = {}
        self._ends = RunEnds(options.root, after_triage=False)
        self._begin(new_start())

    def consume(self, incoming: PassThrough) -> None:
        try:
            with lifecycle.grace_period(self._workers.cancel):
                try:
                    for record, raw in incoming:
                        self._handle(record, raw)
                finally:
                    self._workers.drain()  # calls that are paid for still get their results
        finally:
            self._abandon()
        save_all()
        if self._workers.cancelled and not incoming.upstream_failed:
            raise Interrupted("interrupted")

    def _begin(self, start: Start) -> None:
        self._start = start
        self._session: Session | None = None
        self._labels = self._options.calibrate
        self._is_last = True  # no later pair will follow, and no earlier one has calibrated
        self._spent = 0  # by heyllm-exec, as far as its results have told us

    def _active(self) -> "Session":
        """Most streams need no judge, and so never load one."""
        if self._session is None:
            from heyllm_judge.settle import Session

            self._session = Session(self._options, self._start)
        self._session.count_upstream(self._spent)
        self._spent = 0
        return self._session

    def _handle(self, record: Record, raw: bytes) -> None:
        if record["type"] in ("start", "case", "end"):
            # The next heyllm-exec must know every verdict before it meets a later layer's case.
            self._workers.drain()
            self._abandon()
        if record["type"] == "end":
            save_all()
        if record["type"] in ("case", "calibration") and not self._options.calibrate:
            self._labels, self._is_last = None, False
        if record["type"] == "start":
            self._begin(record)
        elif record["type"] == "end" and (self._session or self._labels):
            for closing in self._active().closing_records(
                None if self._workers.cancelled else self._labels
            ):
                self._ends.add(closing)
                self._out.write(closing)
        elif record["type"] == "result":
            self._spent += Usage.from_record(record.get("usage")).tokens
            case = case_of(record)
            written = case.get("settings", {}).get("gates", {}).get("calibrate")
            if written and self._is_last and not (self._labels or self._options.probe):
                self._labels = os.path.relpath(
                    os.path.join(self._options.root or case["root"], written)
                )
            if self._labels and "case" in record:
                self._active().meet(record["case"])
            if record["status"] == Status.PENDING:
                self._submit(record)
                return
        self._out.hold(raw)
        if record["type"] != "end" or self._session:  # Otherwise heyllm-exec has seen to it.
            self._ends.add(record)

    def _submit(self, result: Result) -> None:
        if not all(key in result for key in ("case", "resolved", "attempts")):
            raise Refusal(f"result {result['id']} has lost fields that heyllm-exec gave it")
        session = self._active()
        environment = session.admit(result["case"])
        self._unsettled[id(result)] = result
        self._workers.submit(
            functools.partial(self._settle, session, result), session.at_once(environment)
        )

    def _settle(self, session: "Session", result: Result) -> None:
        settled, notices = session.settle(result)
        if self._unsettled.pop(id(result), None):
            self._ends.add(settled)
            self._out.forward(jsontext.dumps(settled))
            for message in dict.fromkeys(notices):
                self._out.write(notice("warning", message, JUDGE, result["id"]))

    def _abandon(self) -> None:
        for key in list(self._unsettled):
            if result := self._unsettled.pop(key, None):
                failures = [Failure("judge", "the judge was interrupted").record()]
                self._out.forward(
                    jsontext.dumps(result | {"status": Status.UNVERIFIED, "failures": failures})
                )
