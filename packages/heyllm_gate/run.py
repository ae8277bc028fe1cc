"""Weighs the `auto` layers of one run."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence

from heyllm_core.cli.filters import FilterOptions
from heyllm_core.cli.flag import GATE
from heyllm_core.errors import Interrupted, Unverified
from heyllm_core.experiments.engine import Budget, Engine
from heyllm_core.experiments.memory import ProbeMemories
from heyllm_core.identity.setup import differing_parts, setup_of
from heyllm_core.kinds.repeating import may_probe
from heyllm_core.model.cases import Case
from heyllm_core.model.records import Notice, Result, Start
from heyllm_core.model.results import layer_of
from heyllm_core.model.usage import Usage
from heyllm_core.model.weighing import EXCUSES, Ruling, Weighing
from heyllm_core.runtime.environment import Environments
from heyllm_core.store.entries import entry_of
from heyllm_core.store.record import save_all
from heyllm_core.text import secrets
from heyllm_gate import cases, notes, wording
from heyllm_gate.cases import WeighedCase
from heyllm_gate.members import NOTHING
from heyllm_gate.weigher import Weigher, layer_of_cases

_RUNS = 10  # the default budget, in times what the run used
_MOST_ASKABLE = 1000  # greens of one group; the others only count with their result


class GateRun:
    def __init__(self, options: FilterOptions, is_interrupted: Callable[[], bool]) -> None:
        self._options, self._is_interrupted = options, is_interrupted
        self._environments = Environments(options.root, options.concurrency)
        self._layers: dict[str, list[WeighedCase]] = defaultdict(list)
        self._reds: dict[int, WeighedCase] = {}  # by identity, since a stream may repeat an id
        self._askable: Counter[tuple[str, str, bool]] = Counter()
        self._unrepeatable: set[str] = set()  # layers
        self.notices: list[Notice] = []

    def add(self, result: Result) -> None:
        """One that passed or is red."""
        environment = self._environments.of(result["case"])
        try:
            case = cases.of_a_run(result, environment, self._options)
        except Unverified as error:  # Its provider needs a variable that is not set here.
            case = WeighedCase(result, environment)
            case.member.problem = secrets.mask(error.message)
            case.member.ruling = Ruling.OPEN if case.member.is_red else None
        if not layer_of(result).get("recorded") and not case.member.is_certain:
            case.member.ruling = Ruling.UNRECORDED
        if not may_probe(case.probe.case if case.probe else environment.case):
            self._unrepeatable.add(case.layer)
        self._layers[case.layer].append(case)
        self._askable[key := (case.layer, case.model, case.is_edited)] += 1
        if case.member.is_red:
            self._reds[id(result)] = case
        elif self._askable[key] > _MOST_ASKABLE:
            case.probe = None

    @property
    def has_cases(self) -> bool:
        return bool(self._layers)

    def marks_new_checks(self, result: Result) -> bool:
        """Under --against, a branch could pass by checking less, and never record that."""
        environment = self._environments.of(result["case"])
        with contextlib.suppress(Unverified):  # The case is unverified too.
            setup = setup_of(result, environment)
            if entry := entry_of(setup, result["resolved"], environment):
                then = entry.held.get("case", {}) if entry.is_red else entry.held
                is_new = then and any(differing_parts(then, setup, ("checks", "tooling")))
                if is_new or not entry.has_same_checks:
                    result["checksChanged"] = True
        return "checksChanged" in result

    def distrust_the_results(self) -> None:
        """A filter has dropped some, and it may have kept the reds and dropped the greens."""
        for member in (case.member for own in self._layers.values() for case in own):
            member.seen, member.hint = NOTHING, member.shown

    def give_savers(self, savers: Mapping[str, Case]) -> None:
        for case in (case for own in self._layers.values() for case in own):
            case.probe = case.probe.after(savers) if case.probe and savers else case.probe

    def weigh(
        self, start: Start, spent: Usage, with_a_pass: Collection[str], servers: Sequence[Case]
    ) -> list[Weighing]:
        every = [case for own in self._layers.values() for case in own]
        shards = start["shard"]["count"] if "shard" in start else 1
        whole = {e["name"] for e in start.get("layers", ()) if e.get("cases") == e.get("total")}
        layers = {
            name: layer_of_cases(
                own, has_a_pass=name in with_a_pass, is_whole=shards == 1 or name in whole
            )
            for name, own in self._layers.items()
        }
        for name, layer in layers.items():
            layer.is_a_selection = "selection" in start and name not in whole
        budget = Budget.by_default(spent, _RUNS, self._options, start)
        engine = Engine(self._options, start, spent.tokens, every[0].root, budget)
        memories = ProbeMemories(start, resume=self._options.resume)
        unstarted = list(servers)

        def prepare(case: WeighedCase) -> None:
            assert case.probe
            if self._is_interrupted():
                raise Interrupted("interrupted")
            start_servers(unstarted, engine)
            account = engine.accounts[case.id]
            account.memory = account.memory or memories.of(self._environments.of(case.probe.case))

        Weigher(every, engine, before=prepare).weigh(list(layers.values()), shards)
        engine.close()
        self.notices = engine.app_runs.notices("the gate", GATE)
        found = []
        for name, own in self._layers.items():
            notes.keep(layers[name], own)
            notes.unfreeze_bad_luck(own, self._options)
            record = wording.weighing(
                name, layers[name], own, can_ask=name not in self._unrepeatable
            )
            asked = (engine.accounts[case.id] for case in own if case.id in engine.accounts)
            record["usage"] = sum((account.usage for account in asked), Usage()).record()
            found.append(record)
        save_all()
        return found

    def mark(self, red: Result) -> None:
        case = self._reds[id(red)]
        is_recorded, ruling = layer_of(red).get("recorded"), case.member.ruling
        if is_recorded or ruling in (Ruling.NONE_PASSES, Ruling.OPEN):
            red["weighed"] = wording.weighed(case)
        if is_recorded and ruling in EXCUSES:
            red["excused"] = ruling


def start_servers(unstarted: list[Case], engine: Engine) -> None:
    """Runs the commands again whose servers ended with heyllm-exec, since probes may need them."""
    while unstarted:
        with contextlib.suppress(Unverified):  # The probes that need it will say so.
            engine.results_of([unstarted.pop(0)])
