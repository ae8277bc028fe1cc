"""The steps of `heyllm record`. Nothing is written until all is measured and accepted."""

import contextlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from heyllm_core.cli import lifecycle
from heyllm_core.cli.filters import FilterOptions
from heyllm_core.errors import Refusal, Unverified
from heyllm_core.experiments.engine import AT_ONCE, Budget, Engine
from heyllm_core.kinds.repeating import is_recordable, is_sampled, saves_values
from heyllm_core.model.cases import Case
from heyllm_core.model.records import DRY_RUN, Result
from heyllm_core.model.results import layer_of
from heyllm_core.model.status import RED, Status
from heyllm_core.model.usage import Usage
from heyllm_core.model.weighing import Trend
from heyllm_core.runtime.environment import Environments
from heyllm_core.runtime.workers import Workers
from heyllm_core.store.baselines import has_record
from heyllm_core.store.cache import Policy
from heyllm_core.store.history import History
from heyllm_core.store.local import StoreError, store_at
from heyllm_core.store.record import ProjectRecord
from heyllm_core.stream import reader
from heyllm_core.stream.audit import Audit
from heyllm_core.text.display import count, excerpt, one_line, some
from heyllm_gate.members import mean_rate
from heyllm_gate.recording import freezing, review, sampling
from heyllm_gate.recording.candidates import Candidate, Need
from heyllm_gate.recording.measuring import Measurement
from heyllm_gate.run import start_servers

_UNWRITTEN = "Nothing was written"
_TIED = (
    "it passed after the cases before it, and never when asked again. Have it set up what it "
    "needs, or give its layer `gate: true`"
)


@dataclass
class Options(FilterOptions):
    accept: bool = False


def run(files: Sequence[str], options: Options) -> int:
    if "frozen" in (options.calls, options.judgments):
        raise Refusal("a record is made of live answers; pass `update` or `live`, and not `frozen`")
    audit, results = Audit(), []
    for line in reader.read_lines(files):
        audit.add(line)
        if line.record and line.record["type"] == "result" and "case" in line.record:
            results.append(line.record)
        elif line.record and line.record["type"] == "notice" and line.record["level"] == "warning":
            _tell([f"warning: {line.record['message']}"])
    audit.finish()
    if not audit.complete:
        _tell([f"NOT VERIFIED: {'; '.join(audit.faults + audit.losses)}. {_UNWRITTEN}."])
        return lifecycle.NOT_VERIFIED
    if len(audit.runs) > 1:
        raise Refusal("the stream holds several runs; record them one at a time")
    return Recording(results, audit, options).make()


class Recording:
    def __init__(self, results: Sequence[Result], audit: Audit, options: Options) -> None:
        self._options, self._start = options, audit.runs[0].start
        self._environments = Environments(options.root, options.concurrency)
        self._records: dict[Path, ProjectRecord] = {}
        self._candidates: list[Candidate] = []
        self._problems: dict[str, str] = {}  # by id
        self._other_reds: list[str] = []
        self._servers: list[Case] = [r["case"] for r in results if r.get("leftRunning")]
        self._savers = {r["id"]: r["case"] for r in results if saves_values(r["case"])}
        self._spent = sum((Usage.from_record(r.get("usage")) for r in results), Usage())
        for result in results:
            self._take(result)
        self._recorded = [
            name
            for name, root in {c.case.layer: c.case.root for c in self._candidates}.items()
            if has_record(root / ".heyllm", name)
        ]
        sizes = {each["name"]: each.get("total", 0) for each in self._start.get("layers", ())}
        selected = Counter(each.case.layer for each in self._candidates)
        self._attempts = {}
        for each in self._candidates:
            models = len(each.result["case"].get("variant", {}).get("among", [""]))
            size = sizes.get(each.case.layer) or selected[each.case.layer]
            self._attempts[each] = sampling.attempts_for(max(1, size // models))

    def _take(self, result: Result) -> None:
        case, status = result["case"], result["status"]
        if status == Status.SKIPPED and result.get("reason") != DRY_RUN:
            return
        if not is_recordable(case):
            self._other_reds += [result["id"]] * (status != Status.PASS)
            return
        has_run = status in (Status.PASS, *RED) and bool(result.get("attempts"))
        if "resolved" not in result or not (has_run or is_sampled(case)):
            failures = result.get("failures") or [{"path": "", "message": f"it is {status}"}]
            self._problems[result["id"]] = failures[0]["message"]
            return
        environment = self._environments.of(case)
        record = self._records.setdefault(environment.root, ProjectRecord(environment.root))
        try:
            self._candidates.append(Candidate(result, environment, record, self._savers))
        except Unverified as error:
            self._problems[result["id"]] = error.message

    def make(self) -> int:
        if self._problems:
            return _not_verified(self._problems, _UNWRITTEN)
        if not self._candidates:
            raise Refusal("no case involves a model or has `gate: auto`, so none needs a record")
        engine = self._engine(self._options)
        found = self._measure(engine)
        self._close(engine)
        problems = {each.case.id: each.case.member.problem for each in found.unchecked}
        problems |= {each.case.id: _TIED for each in found.candidates if each.cannot_be_repeated}
        if problems:
            return _not_verified(problems, _UNWRITTEN)
        worse = list(review.worse(found, Counter(each.case.layer for each in self._candidates)))
        if worse:
            lifecycle.tell("\n".join(["Worse than the record:", *review.listed(worse), ""]))
        _tell(review.rates(found))
        if self._other_reds:
            _tell([f"These did not pass, and have no place in a record: {some(self._other_reds)}"])
        if worse and not self._options.accept and not review.is_confirmed():
            _tell([f"{_UNWRITTEN}. Mend it, or accept it: run this command again with --accept."])
            return 1
        self._write(found, is_accepted=bool(worse) or self._options.accept)
        frozen = self._freeze(found)
        if self._problems:
            return _not_verified(self._problems, "The rest of the record was written")
        _tell([self._outcome(len(found.candidates), frozen)])
        return 0

    def _engine(self, options: FilterOptions) -> Engine:
        """It needs no budget of its own, since the number of attempts is bounded."""
        root = self._candidates[0].case.root
        engine = Engine(options, self._start, self._spent.tokens, root, Budget())
        start_servers(list(self._servers), engine)
        return engine

    def _close(self, engine: Engine) -> None:
        engine.close()
        self._spent += engine.usage

    def _measure(self, engine: Engine) -> Measurement:
        needs = dict.fromkeys(self._candidates, Need.A_SAMPLE)

        def choose(each: Candidate) -> None:
            if not Policy.of(each.environment.case, False, None, self._options.always).always:
                needs[each] = each.need(self._attempts[each], engine)

        Workers().run_all((partial(choose, each) for each in self._candidates), AT_ONCE)
        looks = [each for each, need in needs.items() if need is Need.A_LOOK]
        looked = Measurement(dict.fromkeys(looks, 1), self._recorded, engine)
        if looked.unchecked:
            return looked
        for each in looked.outdated():
            needs[each] = Need.A_SAMPLE
        for each in looks:
            each.begin()
        wanted = {c: n for c, n in self._attempts.items() if needs[c] is Need.A_SAMPLE}
        found = Measurement(wanted, self._recorded, engine)
        found.ask_further()
        return found

    def _write(self, found: Measurement, *, is_accepted: bool) -> None:
        groups = (group for layer in found.layers.values() for group in layer.groups)
        risen = {m for group in groups if group.trend is Trend.BETTER for m in group.members}
        kept = 0
        # The misses go first, so that a kill cannot leave the passes looking like the whole.
        for each in sorted(found.candidates, key=lambda each: bool(each.passed)):
            stays = each.keeps_its_standard(self._attempts[each])
            stays &= not is_accepted and each.case.member not in risen
            kept += stays and mean_rate([each.usual]) < mean_rate([each.case.member.usual])
            each.write(keeps_its_standard=stays)
        with contextlib.suppress(StoreError):  # The record is whole without the history.
            for root in self._records:
                own = (each for each in found.candidates if each.case.root == root)
                History(store_at(root)).add([each.visit(self._start["run"]) for each in own])
        if kept:
            _tell(
                [
                    "No fall was shown. The gate keeps to the rates that you last accepted, so "
                    "that small falls add up; --accept would replace them."
                ]
            )

    def _freeze(self, found: Measurement) -> int:
        frozen = 0
        measured = set(found.candidates)
        plan = freezing.plan(self._candidates, measured, self._options)
        for wanted, candidates in plan.items():
            if once := [each.case.id for each in candidates if not each.is_sampled]:
                fix = "use `heyllm run` with --calls update or --judgments update"
                _tell([f"Not frozen, since that would run them again: {some(once)}; {fix}"])
            able = [each for each in candidates if each.is_sampled]
            engine = self._engine(wanted.options(self._options))
            self._problems |= freezing.freeze(able, measured, wanted, engine)
            self._close(engine)
            frozen += len(able)
        return frozen

    def _outcome(self, written: int, frozen: int) -> str:
        unchanged = len(self._candidates) - written
        if not written and not frozen:
            layer = layer_of(self._candidates[0].result)["name"]
            return (
                f"The record of {count(unchanged, 'case')} is up to date. If a model has changed, "
                f"name its layer with --always, as in --always {layer}."
            )
        said = [f"Recorded {count(written, 'case')}"]
        said += [f"{unchanged:,} unchanged"] if unchanged else []
        said += [f"{frozen:,} frozen"] if frozen else []
        cost = f"{count(self._spent.calls, 'call')} and {count(self._spent.tokens, 'token')}"
        said += [f"for {cost}"] if self._spent.calls else []
        return f"{', '.join(said)}. Commit .heyllm/."


def _not_verified(problems: Mapping[str, str], outcome: str) -> int:
    by_problem: dict[str, list[str]] = {}
    for case_id, problem in problems.items():
        by_problem.setdefault(excerpt(problem, 300), []).append(case_id)
    _tell(review.listed([f"{some(ids, 3)}: {problem}" for problem, ids in by_problem.items()]))
    _tell([f"NOT VERIFIED: {count(len(problems), 'case')} could not be checked. {outcome}."])
    return lifecycle.NOT_VERIFIED


def _tell(lines: Iterable[str]) -> None:
    for line in lines:
        lifecycle.tell(one_line(line))
