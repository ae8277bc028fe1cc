"""Asks the candidates, and weighs what they do now against the record, as a run would."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from heyllm_core.experiments.engine import Engine
from heyllm_core.model.cases import may_repeat_anything
from heyllm_core.model.weighing import Ruling
from heyllm_gate import notes
from heyllm_gate.cases import WeighedCase
from heyllm_gate.members import Layer
from heyllm_gate.recording import sampling
from heyllm_gate.recording.candidates import Candidate
from heyllm_gate.rule import ask, is_out_of_reach
from heyllm_gate.weigher import Weigher, layer_of_cases


class Measurement:
    def __init__(
        self, attempts: Mapping[Candidate, int], recorded: Sequence[str], engine: Engine
    ) -> None:
        """`recorded` are the layers that have a record."""
        self.candidates = list(attempts)
        self.by_layer: dict[str, list[Candidate]] = defaultdict(list)
        self.layers: dict[str, Layer] = {}  # those that were weighed
        by_case = {each.case: each for each in attempts}
        self._weigher = Weigher(by_case, engine, after=lambda case, got: by_case[case].note(got))
        self._run_for_real()
        self.unseen = _unseen([each for each in attempts if each.case.layer not in recorded])
        self._sampled = {each.case.member: n for each, n in attempts.items() if each.is_sampled}
        if self.unseen:
            return
        self._weigher.follow(sampling.fair_sample(self._sampled))
        if self.unchecked:
            return
        for each in attempts:
            each.close_the_sample()
            self.by_layer[each.case.layer].append(each)
            if each.case.layer not in recorded:
                each.case.member.ruling = Ruling.UNRECORDED
        for name in (name for name in self.by_layer if name in recorded):
            cases = [each.case for each in self.by_layer[name]]
            self.layers[name] = layer_of_cases(cases, has_a_pass=True, is_whole=True)
        self._weigher.weigh(list(self.layers.values()))

    def _run_for_real(self) -> None:
        """These attempts are the first of the sample, whose size stays what it was."""
        for _ in range(sampling.FEWEST):
            if not (waiting := [each for each in self.candidates if each.needs_a_real_run]):
                return
            for each in waiting:
                each.make_the_next_probe_real()
            self._weigher.follow(ask([each.case.member for each in waiting], spread=True))
            for each in waiting:
                each.end_the_real_run()

    def ask_further(self) -> None:
        if not self.unchecked and not self.unseen:
            self._weigher.follow(sampling.further_sample(list(self._sampled)))

    @property
    def unchecked(self) -> list[Candidate]:
        sampled = (each for each in self.candidates if each.is_sampled)
        members = ((each, each.case.member) for each in sampled)
        return [each for each, m in members if is_out_of_reach(m) or m.ruling is Ruling.OPEN]

    def outdated(self) -> list[Candidate]:
        found: set[WeighedCase] = set()
        for name, layer in self.layers.items():
            found.update(notes.outdated(layer, [each.case for each in self.by_layer[name]]))
        return [each for each in self.candidates if each.case in found]


def _unseen(first_time: Sequence[Candidate]) -> list[Candidate]:
    """Those whose tools ran, if no service saw any call. Their writes may go around the tap."""
    cases = ((each, each.environment.case) for each in first_time)
    guarded = [each for each, case in cases if "services" in case and not may_repeat_anything(case)]
    if any("service" in step for each in guarded for step in each.real_steps):
        return []
    return [each for each in guarded if any("result" in step for step in each.real_steps)]
