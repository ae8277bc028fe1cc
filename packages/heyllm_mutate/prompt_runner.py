"""Tries each instruction of each prompt, and then each case with no prompt at all."""

import functools
from collections.abc import Callable

from heyllm_core.cli.flags import MUTATE
from heyllm_core.errors import Unverified
from heyllm_core.experiments.engine import AT_ONCE, Account, Engine
from heyllm_core.model.records import Mutant, Notice, PromptRecord, Result, notice
from heyllm_core.runtime.environment import Environments
from heyllm_core.runtime.workers import Workers
from heyllm_core.text.display import some
from heyllm_mutate.green_cases import GreenCase, Prompt
from heyllm_mutate.instructions import Instruction
from heyllm_mutate.mutant_runner import MutantRunner, Options
from heyllm_mutate.prompts import Prompts

NO_PROMPT = (
    "no case that ran sends a system prompt, so there is nothing to mutate; if your app calls the "
    "model itself, give its layer a `tap`"
)
_RUNS_A_MUTANT = 5


class PromptRunner:
    def __init__(self, environments: Environments, options: Options) -> None:
        self._prompts, self._options = Prompts(environments), options

    def add(self, result: Result) -> None:
        self._prompts.add(result)

    @functools.cached_property
    def _all(self) -> list[Prompt]:
        return self._prompts.all()

    @property
    def runs(self) -> int:
        """Its default budget, in runs of the suite."""
        most = max((len(each.instructions(self._options.unit)) for each in self._all), default=0)
        return _RUNS_A_MUTANT * (most + 2)

    def run(
        self,
        engine: Engine,
        workers: Workers,
        write: Callable[[Mutant | PromptRecord | Notice], None],
    ) -> None:
        if not self._all:
            write(notice("error", NO_PROMPT, tool=MUTATE))
        if left_out := self._prompts.left_out:
            message = f"coverage leaves out any prompt that only these send: {some(left_out)}"
            write(notice("warning", message, tool=MUTATE))
        for prompt in (prompt for prompt in self._all if prompt.filled_in):
            lines = some([str(number + 1) for number in sorted(prompt.filled_in)])
            message = f"in the prompt {prompt.source}, these lines are taken for values: {lines}"
            write(notice("info", message, tool=MUTATE))

        def attempt(runner: MutantRunner, instruction: Instruction) -> None:
            write(runner.mutant(instruction))

        runners = [(prompt, MutantRunner(prompt, engine, self._options)) for prompt in self._all]
        for prompt, runner in runners:
            for each in prompt.instructions(self._options.unit):
                workers.submit(functools.partial(attempt, runner, each), AT_ONCE)
        for prompt, runner in runners:
            write(_described(prompt, runner, workers))


def _described(prompt: Prompt, runner: MutantRunner, workers: Workers) -> PromptRecord:
    account = Account()
    needless, unknown = list[str](), list[str]()

    def try_without(green: GreenCase) -> None:
        try:
            if runner.passes_without_prompt(green, account):
                needless.append(green.id)
        except Unverified:
            unknown.append(green.id)

    workers.run_all((functools.partial(try_without, g) for g in prompt.green_cases), AT_ONCE)
    return {
        "type": "prompt",
        "prompt": prompt.hash,
        "source": prompt.source,
        "text": prompt.text,
        "cases": len(prompt.green_cases),
        "passWithout": sorted(needless),
        "unverifiedWithout": sorted(unknown),
        "usage": account.usage.record(),
    }
