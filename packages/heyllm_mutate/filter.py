"""Passes a run on, and adds a record for each prompt and mutant before its `end`."""

import functools

from heyllm_core.cli import lifecycle
from heyllm_core.cli.flags import MUTATE
from heyllm_core.errors import Refusal, Unverified
from heyllm_core.experiments.engine import AT_ONCE, Account, Budget, Engine
from heyllm_core.model.records import Record, new_start, notice
from heyllm_core.model.usage import Usage
from heyllm_core.runtime.environment import Environments
from heyllm_core.runtime.workers import Workers
from heyllm_core.stream.reader import PassThrough
from heyllm_core.stream.writer import Writer
from heyllm_core.text import jsontext
from heyllm_core.text.display import some
from heyllm_mutate import instructions
from heyllm_mutate.green_cases import GreenCase, Prompt
from heyllm_mutate.mutant_runner import MutantRunner, Options
from heyllm_mutate.prompts import Prompts

_RUNS_A_MUTANT = 5  # the default budget, in runs of the suite
NO_PROMPT = (
    "no case that ran sends a system prompt, so there is nothing to mutate; if your app calls the "
    "model itself, give its layer a `tap`"
)


class Filter:
    def __init__(self, options: Options, out: Writer) -> None:
        self._options = options
        self._out = out
        self._workers = Workers()
        self._prompts = Prompts(Environments(options.root, options.concurrency))
        self._start = new_start()
        self._spent = Usage()

    def consume(self, incoming: PassThrough) -> None:
        end = None  # the last one waits, so that merged shards are mutated as one suite
        with lifecycle.grace_period(self._workers.cancel, seconds=2.5):
            for record, raw in incoming:
                if record["type"] in ("prompt", "mutant"):
                    raise Refusal("this stream has been through heyllm-mutate already")
                if end and record["type"] in ("start", "end"):
                    self._out.forward(jsontext.dumps(end))
                    end = None
                if record["type"] == "end":
                    end = record
                    continue
                self._note(record)
                self._out.forward(raw)
            if end and not incoming.upstream_failed:
                end |= {"mutants": self._mutate_all()}
        if end:
            self._out.forward(jsontext.dumps(end))
        elif not incoming.upstream_failed:
            raise Refusal("the input has no `end`; heyllm-mutate needs a whole run")

    def _note(self, record: Record) -> None:
        if record["type"] == "start":
            self._start = record
        elif record["type"] == "result":
            self._spent += Usage.from_record(record.get("usage"))
            self._prompts.add(record)

    def _mutate_all(self) -> int:
        prompts = self._prompts.all()
        if not prompts:
            self._out.write(notice("error", NO_PROMPT, tool=MUTATE))
        if left_out := self._prompts.left_out:
            message = f"coverage leaves out any prompt that only these send: {some(left_out)}"
            self._out.write(notice("warning", message, tool=MUTATE))
        for prompt in (prompt for prompt in prompts if prompt.filled_in):
            lines = some([str(number + 1) for number in sorted(prompt.filled_in)])
            message = f"in the prompt {prompt.source}, these lines are taken for values: {lines}"
            self._out.write(notice("info", message, tool=MUTATE))
        root = next(
            (green.environment.root for prompt in prompts for green in prompt.green_cases), None
        )
        most = max((len(prompt.instructions(self._options.unit)) for prompt in prompts), default=0)
        budget = Budget.by_default(
            self._spent, _RUNS_A_MUTANT * (most + 2), self._options, self._start
        )
        engine, mutants = Engine(self._options, self._start, self._spent.tokens, root, budget), 0
        runners = [(prompt, MutantRunner(prompt, engine, self._options)) for prompt in prompts]
        for prompt, runner in runners:
            for each in prompt.instructions(self._options.unit):
                self._workers.submit(functools.partial(self._try, runner, each), AT_ONCE)
                mutants += 1
        for prompt, runner in runners:
            self._describe(prompt, runner)
        engine.close()
        self._out.write_all(engine.app_runs.notices("mutate", MUTATE))
        return mutants

    def _try(self, runner: MutantRunner, instruction: instructions.Instruction) -> None:
        self._out.forward(jsontext.dumps(runner.mutant(instruction)))

    def _describe(self, prompt: Prompt, runner: MutantRunner) -> None:
        account = Account()
        needless, unknown = list[str](), list[str]()

        def try_without(green: GreenCase) -> None:
            try:
                if runner.passes_without_prompt(green, account):
                    needless.append(green.id)
            except Unverified:
                unknown.append(green.id)

        jobs = (functools.partial(try_without, green) for green in prompt.green_cases)
        self._workers.run_all(jobs, AT_ONCE)
        record = {
            "type": "prompt",
            "prompt": prompt.hash,
            "source": prompt.source,
            "text": prompt.text,
            "cases": len(prompt.green_cases),
            "passWithout": sorted(needless),
            "unverifiedWithout": sorted(unknown),
            "usage": account.usage.record(),
        }
        self._out.forward(jsontext.dumps(record))
