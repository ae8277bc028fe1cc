"""The steps of `heyllm record`. Nothing is written until all is measured, accepted and frozen."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from heyllm_core.cli import lifecycle
from heyllm_core.cli.filters import FilterOptions
from heyllm_core.errors import Refusal, Unverified
from heyllm_core.experiments.engine import AT_ONCE, Budget, Engine
from heyllm_core.kinds.repeating import as_it_ran, is_recordable, is_sampled, saves_values
from heyllm_core.model.calls import START_UP
from heyllm_core.model.cases import Case
from heyllm_core.model.recorded import CASE
from heyllm_core.model.records import DRY_RUN, Result
from heyllm_core.model.results import layer_of
from heyllm_core.model.status import RED, Status
from heyllm_core.model.usage import Usage
from heyllm_core.model.weighing import Trend
from heyllm_core.runtime.environment import Environments
from heyllm_core.runtime.workers import Workers
from heyllm_core.store.cache import Policy
from heyllm_core.store.history import History
from heyllm_core.store.local import StoreError, store_at
from heyllm_core.store.new_entries import Update
from heyllm_core.store.record import record_at
from heyllm_core.stream import reader
from heyllm_core.stream.audit import Audit
from heyllm_core.text.display import count, excerpt, one_line, some
from heyllm_gate import notes
from heyllm_gate.members import mean_rate
from heyllm_gate.recording import freezing, review, sampling, unwritten
from heyllm_gate.recording.candidates import Candidate, Need
from heyllm_gate.recording.measuring import Measurement
from heyllm_gate.run import start_servers

_UNWRITTEN = "Nothing was written"
_AFTER_MIGRATION = "Commit that by itself. Then `heyllm record` measures what the record lacks."
_MEND_OR_ACCEPT = "Mend it, or accept it: run this command again with --accept."
_TIED = (
    "it passed after the cases before it, and never when asked again. Have it set up what it "
    "needs, or give its layer `gate: true`"
)
_NEEDS_ITS_WRITES = (
    "it passed when its writes reached a service, and never in a probe, which sends none. Undo the "
    "write with `setup`, or give the service a `stub`; or, if it is a test server that may get "
    "every write, `readOnly: true`"
)
_UNSEEN = (
    "its tools ran and no service saw a call, so asking it again might repeat a write unseen. If "
    "they call no service, record it with a case that does, or write `probeApps: true`"
)


@dataclass
class Options(FilterOptions):
    accept: bool = False
    for_record: bool = True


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
    if migrated := _migrate(results, options):
        moved = f"Moved {count(migrated, 'file')} of an earlier release into .heyllm/record/"
        _tell([f"{moved}, and asked no model.", _AFTER_MIGRATION])
        return 0
    return Recording(results, audit, options).make()


def _migrate(results: Sequence[Result], options: Options) -> int:
    environments = Environments(options.root)
    cases: dict[Path, dict[str, Case]] = defaultdict(dict)
    for case in (result["case"] for result in results):
        cases[environments.of(case).root][case["id"]] = case
    return sum(record_at(root).migrate(own) for root, own in cases.items())


class Recording:
    def __init__(self, results: Sequence[Result], audit: Audit, options: Options) -> None:
        self._options, self._start = options, audit.runs[0].start
        self._environments = Environments(options.root, options.concurrency)
        self._update = Update()
        self._needs: dict[Candidate, Need] = {}
        self._candidates: list[Candidate] = []
        self._problems: dict[str, str] = {}  # by id
        self._other_reds: list[str] = []
        self._servers: list[Case] = [_as_it_ran(r) for r in results if r.get("leftRunning")]
        self._savers = {r["id"]: _as_it_ran(r) for r in results if saves_values(r["case"])}
        self._spent = sum((Usage.from_record(r.get("usage")) for r in results), Usage())
        for result in results:
            self._take(result)
        self._recorded = [
            name
            for name, root in {c.case.layer: c.case.root for c in self._candidates}.items()
            if self._update.record_at(root).has_any(CASE, name)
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
        record = self._update.record_at(environment.root)
        try:
            self._candidates.append(Candidate(result, environment, record, self._savers))
        except Unverified as error:
            self._problems[result["id"]] = error.message

    def make(self) -> int:
        if self._problems:
            return _not_verified(self._problems, _UNWRITTEN)
        if not self._candidates:
            raise Refusal("no case involves a model or has `gate: auto`, so none needs a record")
        cases = [each.case for each in self._candidates]
        if not self._options.accept:
            unwritten.forget_the_refused(cases)
        suspects = (e for e in self._candidates if self._is_forced(e) or notes.is_outdated(e.case))
        unwritten.start_afresh_once([each.case for each in suspects])
        engine = self._engine(self._options)
        found = self._measure(engine)
        self._close(engine)
        if found.unseen:
            _tell(review.unseen_services(found))
            return _not_verified({each.case.id: _UNSEEN for each in found.unseen}, _UNWRITTEN)
        problems = {each.case.id: each.case.member.problem for each in found.unchecked}
        tied = {each.case: _TIED for each in found.candidates if each.cannot_be_repeated}
        tied |= {each.case: _NEEDS_ITS_WRITES for each in found.candidates if each.needs_its_writes}
        problems |= {case.id: why for case, why in tied.items()}
        if problems:
            unwritten.forget(tied)
            return _not_verified(problems, _UNWRITTEN)
        worse = list(review.worse(found, Counter(each.case.layer for each in self._candidates)))
        if worse:
            listed = review.listed([each.text for each in worse])
            lifecycle.tell("\n".join(["Worse than the record:", *listed, ""]))
        _tell(review.rates(found))
        _tell(review.run_only_once(found))
        _tell(review.unseen_services(found))
        if reused := sum(each.reused for each in found.candidates):
            _tell(
                [f"An earlier recording that was not written paid for {count(reused, 'attempt')}."]
            )
        if self._other_reds:
            _tell([f"These did not pass, and have no place in a record: {some(self._other_reds)}"])
        accepted = (
            worse if self._options.accept or not worse else review.accepted_at_a_terminal(worse)
        )
        refused = {each for item in worse if item not in accepted for each in item.cases}
        fallen = {each for item in accepted for each in item.cases} - refused
        if refused and not fallen:
            unwritten.note_a_refusal(cases)
            _tell([f"{_UNWRITTEN}. {_MEND_OR_ACCEPT}"])
            return 1
        return self._finish(found, fallen, refused)

    def _finish(self, found: Measurement, fallen: set[Candidate], refused: set[Candidate]) -> int:
        """The `fallen` were accepted. The `refused` keep the record that they have."""
        taken = [each for each in self._candidates if each not in refused]
        measured = [each for each in found.candidates if each not in refused]
        self._make_entries(found, measured, fallen)
        self._freeze(taken, set(measured))
        for each in taken:
            if entry := each.entry_to_write():
                self._update.put(entry, each.environment)
            self._update.vouch_for(each.setup, each.environment)
        changed = self._update.save()
        self._remember(measured)
        unwritten.forget(each.case for each in taken)
        unwritten.note_a_refusal([each.case for each in refused])
        if self._problems:
            return _not_verified(self._problems, "The rest of the record was written")
        _tell([self._outcome(changed, len(taken))])
        if refused:
            left = some(sorted(each.case.id for each in refused))
            _tell([f"Left as it was: {left}. {_MEND_OR_ACCEPT}"])
        return 1 if refused else 0

    def _engine(self, options: FilterOptions) -> Engine:
        """It needs no budget of its own, since the number of attempts is bounded."""
        root = self._candidates[0].case.root
        engine = Engine(options, self._start, self._spent.tokens, root, Budget())
        start_servers(list(self._servers), engine)
        return engine

    def _close(self, engine: Engine) -> None:
        engine.close()
        self._spent += engine.usage

    def _is_forced(self, each: Candidate) -> bool:
        return Policy.of(each.environment.case, False, None, self._options.always).always

    def _measure(self, engine: Engine) -> Measurement:
        needs = self._needs = dict.fromkeys(self._candidates, Need.A_SAMPLE)

        def choose(each: Candidate) -> None:
            if not self._is_forced(each):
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
        wanted = {
            c: n for c, n in self._attempts.items() if needs[c] in (Need.A_CHECK, Need.A_SAMPLE)
        }
        found = Measurement(wanted, self._recorded, engine)
        found.ask_further()
        return found

    def _make_entries(
        self, found: Measurement, measured: Sequence[Candidate], fallen: set[Candidate]
    ) -> None:
        groups = (group for layer in found.layers.values() for group in layer.groups)
        risen = {m for group in groups if group.trend is Trend.BETTER for m in group.members}
        kept = 0
        for each in measured:
            stays = each.keeps_its_standard(self._attempts[each])
            stays &= not (self._options.accept or each in fallen or each.case.member in risen)
            kept += stays and mean_rate([each.usual]) < mean_rate([each.case.member.usual])
            new = each.make_its_entry(keeps_its_standard=stays, has_fallen=each in fallen)
            if self._needs[each] is not Need.A_CHECK or not each.says_the_same(new):
                each.new_entry = new
        if kept:
            _tell(
                [
                    "No fall was shown. The gate keeps to the rates that you last accepted, so "
                    "that small falls add up; --accept would replace them."
                ]
            )

    def _freeze(self, taken: Sequence[Candidate], measured: set[Candidate]) -> None:
        for wanted, candidates in freezing.plan(taken, measured, self._options).items():
            if once := [each.case.id for each in candidates if not each.is_sampled]:
                fix = "use `heyllm run` with --calls update or --judgments update"
                _tell([f"Not frozen, since that would run them again: {some(once)}; {fix}"])
            if able := [each for each in candidates if each.is_sampled]:
                self._problems |= freezing.freeze(
                    able, wanted, self._options, self._engine, self._close
                )

    def _remember(self, measured: Sequence[Candidate]) -> None:
        for each in measured:
            notes.forget(each.case)
        with contextlib.suppress(StoreError):  # The record is whole without the history.
            for root in {each.case.root for each in measured}:
                own = (each for each in measured if each.case.root == root)
                History(store_at(root)).add([each.visit(self._start["run"]) for each in own])

    def _outcome(self, changed: Sequence[tuple[str, str]], cases: int) -> str:
        written = sum(kind == CASE for kind, _ in changed)
        frozen = len(
            {case_id for kind, case_id in changed if kind != CASE and START_UP not in case_id}
        )
        if not changed:
            layer = layer_of(self._candidates[0].result)["name"]
            return (
                f"The record of {count(cases, 'case')} is up to date. If a model has changed, "
                f"name its layer with --always, as in --always {layer}."
            )
        said = [f"Recorded {count(written, 'case')}"]
        said += [f"{cases - written:,} unchanged"] if cases > written else []
        said += [f"{frozen:,} frozen"] if frozen else []
        cost = f"{count(self._spent.calls, 'call')} and {count(self._spent.tokens, 'token')}"
        said += [f"for {cost}"] if self._spent.calls else []
        return f"{', '.join(said)}. Commit .heyllm/."


def _as_it_ran(result: Result) -> Case:
    return as_it_ran(result["case"], result.get("attempts", ()))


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
