"""`--dry-run`: how many calls mutating would take."""

from collections.abc import Iterable

from heyllm_core import kinds
from heyllm_core.checks import grading
from heyllm_core.cli import lifecycle
from heyllm_core.errors import Refusal
from heyllm_core.kinds.model_fields import MAX_ROUNDS, MAX_TURNS
from heyllm_core.model.cases import subject_of
from heyllm_core.model.records import DRY_RUN, Result
from heyllm_core.runtime.environment import Environments
from heyllm_core.stream.pass_through import PassThrough
from heyllm_core.stream.reader import Line
from heyllm_core.text.display import count
from heyllm_mutate import instructions
from heyllm_mutate.filter import NO_PROMPT
from heyllm_mutate.mutant_runner import CONTROLS, limits_of
from heyllm_mutate.options import Options
from heyllm_mutate.prompts import Prompts


def tell(lines: Iterable[Line], options: Options) -> None:
    incoming, prompts = PassThrough(lines), Prompts(Environments(options.root))
    most = usual = 0
    for result in (record for record, _ in incoming if record["type"] == "result"):
        if is_dry := result.get("reason") == DRY_RUN and "resolved" in result:
            run = _calls(result) * result["resolved"].get("repeat", 1)  # which is still to come
            most, usual = most + run, usual + run
        elif "resolved" not in result and result.get("failures"):
            lifecycle.say(
                f"warning: {result['id']} is left out: {result['failures'][0]['message']}"
            )
        prompts.add(result, is_green=is_dry)
    if incoming.upstream_failed or not list(prompts):
        raise Refusal("an earlier tool failed" if incoming.upstream_failed else NO_PROMPT)
    for prompt in prompts:
        mutants = len(instructions.split(prompt.text, options.unit))
        cases = count(len(prompt.green_cases), "case")
        lifecycle.tell(f"{prompt.source}: {count(mutants, 'mutant')}, {cases}")
        for green in prompt.green_cases:
            calls = _calls(green.result)
            usual += calls * (mutants + 2)
            most += calls * (mutants * 2 * limits_of(green).most + CONTROLS + 2)
    lifecycle.tell(
        f"At most {count(most, 'call')}, not counting retries; at most {usual:,} if no case ever "
        "fails. No call was made."
    )


def _calls(result: Result) -> int:
    """The most that one attempt takes. A judge may be asked twice for a vote."""
    spec = result["resolved"]
    kind = kinds.of(result["case"])
    inputs = kind.model_request(spec)
    has_fixtures = "toolResponses" in inputs or "toolResponseDefault" in inputs.get("params", {})
    rounds = inputs.get("maxRounds", MAX_ROUNDS) if has_fixtures else 1
    turns = len(inputs.get("conversation", [""]))
    asked = turns * rounds if subject_of(result["case"]) else 0
    ballots = sum("satisfies" in block.expect for block in kind.blocks(spec))
    if simulation := kind.simulation(spec):
        turns = simulation.get("maxTurns", MAX_TURNS)
        asked = turns * (asked + 1)
        ballots += (turns - 1) * ("satisfies" in spec.get("everyTurn", {}))
    ballots += ("rubric" in spec) + len(grading.pass_marks(spec))
    return int(asked + 2 * ballots * spec.get("votes", 1))
