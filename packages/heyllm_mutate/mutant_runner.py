"""Tries a prompt's cases on its mutants.

the case, with the mutant                    the case, with the whole prompt    it
passes at once, or about as often as ever                                       catches nothing
fails so steadily that chance is ruled out   still passes, just afterwards      catches the mutant
                                             now fails too                      cannot tell
a probe could not be checked                                                    cannot tell
"""

import functools
import threading
from dataclasses import dataclass, field

from heyllm_core.cli.filters import FilterOptions
from heyllm_core.errors import Unverified
from heyllm_core.experiments.engine import Account, Engine, Rule
from heyllm_core.experiments.probes import Probe
from heyllm_core.experiments.sequential import SURE, Ends, Limits, Undecided, counted, total
from heyllm_core.identity.machine import parts_behind
from heyllm_core.identity.setup import mutant_key, setup_hash, setup_of
from heyllm_core.model.records import Mutant
from heyllm_core.model.results import tally_of
from heyllm_core.statistics import Tally
from heyllm_core.store.cache import Mutants, Policy
from heyllm_core.store.local import store_at
from heyllm_core.text.jsontext import digest
from heyllm_mutate.green_cases import GreenCase, Prompt
from heyllm_mutate.instructions import Instruction

CONTROLS = 4  # probes with the whole prompt, once a case has first failed
_FALSE_CATCHES = 0.01  # for each mutant, over all the cases that it meets


@dataclass
class Options(FilterOptions):
    unit: str | None = None  # None is "paragraph"
    faults: bool = False


def limits_of(green: GreenCase) -> Limits:
    return Limits(1, Limits.of(green.environment.case.get("settings", {}).get("triage", {})).most)


class Memory:
    """What one case made of each mutant, for `--changed-only`."""

    def __init__(self, green: GreenCase, options: Options) -> None:
        policy = Policy.of(green.environment.case, options.changed_only, None, options.always)
        self._mutants = Mutants(store_at(green.environment.root), policy)
        setup = setup_hash(setup_of(green.result, green.environment), green.result["resolved"])
        providers = green.environment.case["providers"].values()
        behind = [parts for each in providers if (parts := parts_behind(each, green.environment))]
        setup += digest(behind) if behind else ""
        self._key = functools.partial(mutant_key, green.id, green.path, setup)

    def recall(self, removed: object) -> bool | None:
        """Whether the case was red without that part of its prompt, if that is known."""
        return self._mutants.get(self._key(removed))

    def keep(self, removed: object, red: bool) -> None:
        self._mutants.put(self._key(removed), red)


@dataclass
class _Control:
    """How a case does with the whole prompt."""

    tally: Tally
    memory: Memory
    is_measured: bool = False
    lock: threading.Lock = field(default_factory=threading.Lock)


class MutantRunner:
    def __init__(self, prompt: Prompt, engine: Engine, options: Options) -> None:
        self._prompt = prompt
        self._engine = engine
        self._controls = {
            g.id: _Control(tally_of(g.result), Memory(g, options)) for g in prompt.green_cases
        }
        self._sure = 1 - _FALSE_CATCHES / max(10, len(prompt.green_cases))

    def mutant(self, instruction: Instruction) -> Mutant:
        account = Account()
        green_cases = self._prompt.likeliest_first(instruction.text)
        green_cases = [green for green in green_cases if green.sends(instruction)]
        known = {
            g.id: red
            for g in green_cases
            if (red := self._recall(g, tuple(instruction))) is not None
        }
        by = next((case for case, red in known.items() if red), None)
        problem, asked = "" if green_cases else "no green case sends this prompt", False
        for green in (green for green in green_cases if green.id not in known):
            if by:
                break
            asked = True
            try:
                red = self._engine.run(self._catches(green, instruction), account)
            except Unverified as error:
                problem = problem or f"{green.id}: {error.message}"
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
            "usage": account.usage.record(),
        }
        if problem and not by:
            mutant["reason"] = problem
        return mutant

    def passes_without_prompt(self, green: GreenCase, account: Account) -> bool:
        """Twice, so that one lucky reply does not put a case on the list."""
        if (red := self._recall(green, "all")) is None:
            tries = (self._engine.run(counted(green.without_prompts()), account) for _ in range(2))
            red = not all(passes for passes, _ in tries)
            self._controls[green.id].memory.keep("all", red)
        return not red

    def _recall(self, green: GreenCase, removed: object) -> bool | None:
        return self._controls[green.id].memory.recall(removed)

    def _catches(self, green: GreenCase, instruction: Instruction) -> Rule[Probe, bool]:
        mutant, control = green.without(instruction), self._controls[green.id]
        if (yield from counted(mutant))[0]:
            return False
        with control.lock:
            if not control.is_measured:
                measured = yield from counted(green.whole(), CONTROLS)
                control.tally = total([control.tally, measured])
                control.is_measured = True
        ends = Ends(control.tally, (0, 0), limits_of(green))
        try:
            if not (yield from ends.is_red(mutant, self._sure, (0, 1)))[0]:
                return False
            is_broken, probes = yield from ends.is_red(green.whole(), SURE)
        except Undecided:  # too flaky to tell anything
            return False
        if is_broken:
            raise Unverified("it now fails with the whole prompt too")
        with control.lock:
            control.tally = total([control.tally, probes])
        return True
