"""Tries a prompt's cases on its mutants.

the case, with the mutant                    the case, with the whole prompt    it
passes at once, or about as often as ever                                       catches nothing
fails so steadily that chance is ruled out   still passes, just afterwards      catches the mutant
                                             now fails too                      cannot tell
a probe could not be checked                                                    cannot tell
"""

import threading
from dataclasses import dataclass, field

from heyllm_core.errors import Unverified
from heyllm_core.model.records import Mutant
from heyllm_core.model.results import tally_of
from heyllm_core.probing.inference import SURE, Limits, total
from heyllm_core.probing.prober import Prober
from heyllm_core.probing.trials import Comparer, ProbeRunner, Undecided
from heyllm_core.statistics import Tally
from heyllm_mutate.green_cases import GreenCase
from heyllm_mutate.instructions import Instruction
from heyllm_mutate.memory import Memory
from heyllm_mutate.options import Options
from heyllm_mutate.prompt import Prompt

CONTROLS = 4  # probes with the whole prompt, once a case has first failed
_FALSE_CATCHES = 0.01  # for each mutant, over all the cases that it meets
_MOST_ERRORS = 3  # in a row; then the provider is down, or the budget is gone


def limits_of(green: GreenCase) -> Limits:
    return Limits(1, Limits.of(green.environment.case.get("settings", {}).get("triage", {})).most)


@dataclass
class _Control:
    """How a case does with the whole prompt."""

    tally: Tally
    memory: Memory
    is_measured: bool = False
    lock: threading.Lock = field(default_factory=threading.Lock)


class MutantRunner:
    def __init__(self, prompt: Prompt, prober: Prober, options: Options) -> None:
        self._prompt = prompt
        self._prober = prober
        self._controls = {
            g.id: _Control(tally_of(g.result), Memory(g, options)) for g in prompt.green_cases
        }
        self._sure = 1 - _FALSE_CATCHES / max(10, len(prompt.green_cases))

    def mutant(self, instruction: Instruction) -> Mutant:
        probe_runner = ProbeRunner(self._prober)
        green_cases = self._prompt.likeliest_first(instruction.text)
        green_cases = [green for green in green_cases if green.sends(instruction)]
        known = {
            g.id: red
            for g in green_cases
            if (red := self._recall(g, tuple(instruction))) is not None
        }
        by = next((case for case, red in known.items() if red), None)
        problem, errors, asked = "" if green_cases else "no green case sends this prompt", 0, False
        for green in (green for green in green_cases if green.id not in known):
            if by or errors >= _MOST_ERRORS:
                break
            asked = True
            try:
                red, errors = self._catches(green, instruction, probe_runner), 0
            except Unverified as error:
                problem, errors = f"{green.id}: {error.message}", errors + 1
                continue
            self._controls[green.id].memory.keep(tuple(instruction), red)
            by = green.id if red else None
        mutant: Mutant = {
            "type": "mutant",
            "source": self._prompt.source,
            "lines": [instruction.first, instruction.last],
            "text": instruction.text,
            "status": "caught" if by else "unverified" if problem else "survived",
            "by": by,
            "prompt": self._prompt.hash,
            "cached": bool(known) and not asked,
            "usage": probe_runner.usage.record(),
        }
        if problem and not by:
            mutant["reason"] = problem
        return mutant

    def passes_without_prompt(self, green: GreenCase, probe_runner: ProbeRunner) -> bool:
        """Twice, so that one lucky reply does not put a case on the list."""
        if (red := self._recall(green, "all")) is None:
            red = not all(probe_runner.tally(green.without_prompts())[0] for _ in range(2))
            self._controls[green.id].memory.keep("all", red)
        return not red

    def _recall(self, green: GreenCase, removed: object) -> bool | None:
        return self._controls[green.id].memory.recall(removed)

    def _catches(
        self, green: GreenCase, instruction: Instruction, probe_runner: ProbeRunner
    ) -> bool:
        mutant, control = green.without(instruction), self._controls[green.id]
        if probe_runner.tally(mutant)[0]:
            return False
        with control.lock:
            if not control.is_measured:
                control.tally = total([control.tally, probe_runner.tally(green.whole(), CONTROLS)])
                control.is_measured = True
        comparer = Comparer(probe_runner, control.tally, (0, 0), limits_of(green))
        try:
            if not comparer.is_red(mutant, self._sure, (0, 1))[0]:
                return False
            is_broken, probes = comparer.is_red(green.whole(), SURE)
        except Undecided:  # too flaky to tell anything
            return False
        if is_broken:
            raise Unverified("it now fails with the whole prompt too")
        with control.lock:
            control.tally = total([control.tally, probes])
        return True
