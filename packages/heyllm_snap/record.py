"""`heyllm-snap record`: passes the stream on unchanged, and remembers it."""

import select
import time
from pathlib import Path

from heyllm_core.cli import lifecycle
from heyllm_core.cli.flags import SNAP
from heyllm_core.errors import Refusal, Unverified
from heyllm_core.identity.setup import files_key, setup_hash, setup_of
from heyllm_core.model.records import Record, Result, notice
from heyllm_core.model.results import tally_of
from heyllm_core.model.status import RED
from heyllm_core.model.usage import Usage
from heyllm_core.model.values import JsonObject
from heyllm_core.runtime.environment import CaseEnvironment, Environments
from heyllm_core.store.history import History, Visit
from heyllm_core.store.local import StoreError, store_at
from heyllm_core.store.runs import RunEnds
from heyllm_core.stream.audit import Audit
from heyllm_core.stream.reader import Line, PassThrough
from heyllm_core.stream.writer import Writer
from heyllm_core.text import jsontext
from heyllm_core.text.jsontext import is_number
from heyllm_snap.freezer import Freezer

_BATCH = 500


class Recorder:
    def __init__(self, out: Writer, *, root: str | None, update_baseline: bool) -> None:
        self._out = out
        self._environments = Environments(root)
        self._updating = update_baseline
        self._freezer = Freezer()
        self._audit = Audit()
        self._ends = RunEnds(root, after_triage=True)
        self._visits: dict[Path, list[Visit]] = {}
        self._run = ""
        self._warned = self._holds_a_red = False

    def consume(self, incoming: PassThrough) -> None:
        end = None  # held back, so that nothing that we have to say comes after it
        try:
            with lifecycle.grace_period(self._ends.give_up, seconds=3):
                for record, raw in incoming:
                    if end:
                        self._out.forward(end)
                    end = raw if record["type"] == "end" else None
                    if end is None:
                        self._out.hold(raw)
                    self._note(record, raw)
                    if not (end and self._updating):
                        self._ends.add(record)
        finally:
            self._flush()
        if self._updating:
            self._update()
            if end:  # Only now is there nothing left that --resume could do.
                self._ends.add(jsontext.loads(end))
        if end:
            self._out.forward(end)

    def _note(self, record: Record, raw: bytes) -> None:
        if self._updating:
            self._audit.add(Line(raw, record))
        if record["type"] == "start":
            self._run = record["run"]
        if (
            record["type"] != "result"
            or not {"root", "layer", "spec"} <= record.get("case", {}).keys()
        ):
            return
        environment = self._environments.of(record["case"])
        # The history is asked for the setups of live runs alone.
        setup = _setup(record, environment) if self._updating or not record.get("cached") else None
        if setup and self._updating:
            self._freezer.consider(record, environment, setup)
        elif "providers" in record["case"]:
            self._freezer.read(record, environment)
        visits = self._visits.setdefault(environment.root, [])
        visits.append(_visit(record, self._run, setup, files_key(environment)))
        # --failed must know a red even if we are killed while we wait for more.
        self._holds_a_red |= record["status"] in RED
        if len(visits) >= _BATCH or (self._holds_a_red and _input_is_idle()):
            self._flush()

    def _flush(self) -> None:
        self._holds_a_red = False
        while self._visits:
            root, visits = self._visits.popitem()
            try:
                if root.is_dir():  # a stream may come from another machine
                    History(store_at(root)).add(visits)
            except StoreError as error:
                if not self._warned:
                    self._out.write(notice("warning", f"no history was kept: {error}", tool=SNAP))
                self._warned = True

    def _update(self) -> None:
        self._audit.finish()
        if not self._audit.complete:
            raise Refusal("no baseline was updated, since the stream is incomplete")
        if objection := self._freezer.objection():
            self._out.write(notice("warning", objection, tool=SNAP))
        else:
            self._out.write(notice("info", self._freezer.commit(), tool=SNAP))


def _input_is_idle() -> bool:
    poller = select.poll()
    poller.register(0, select.POLLIN)
    return not poller.poll(0)


def _setup(result: Result, environment: CaseEnvironment) -> JsonObject | None:
    roles = result["case"].get("providers", {}).keys()
    if not roles - {"simulator"} or "resolved" not in result:
        return None
    try:
        return setup_of(result, environment)
    except Unverified:  # its provider needs a variable that is not set here
        return None


def _visit(result: Result, run: str, setup: JsonObject | None, files: str | None) -> Visit:
    attempts = result.get("attempts", [])
    passes, failures = tally_of(result)
    return Visit(
        result["id"],
        run,
        time.time(),
        result["status"],
        result.get("cached", False),
        passes,
        passes + failures,
        Usage.from_record(result.get("usage")).tokens,
        next((str(attempt["model"]) for attempt in attempts if "model" in attempt), None),
        result["score"] if is_number(result.get("score")) else None,
        setup_hash(setup, result["resolved"]) if setup else None,
        files,
    )
