"""`--dry-run`: how many calls mutating would take."""

from collections import Counter

from heyllm_core import kinds
from heyllm_core.checks import grading
from heyllm_core.cli import lifecycle
from heyllm_core.errors import Refusal
from heyllm_core.kinds.model_inputs import MAX_ROUNDS, MAX_TURNS
from heyllm_core.model.cases import is_tapped, subject_of
from heyllm_core.model.records import DRY_RUN, Result
from heyllm_core.model.results import case_of, steps_in
from heyllm_core.model.status import Status
from heyllm_core.model.steps import Step, calls_in
from heyllm_core.runtime.environment import Environments
from heyllm_core.store.record import record_at
from heyllm_core.stream.reader import PassThrough
from heyllm_core.text.display import count
from heyllm_mutate.faults import places, runner
from heyllm_mutate.mutant_runner import CONTROLS, Options, limits_of
from heyllm_mutate.prompt_runner import NO_PROMPT
from heyllm_mutate.prompts import Prompts

_UNSEEN = "only a run or a baseline shows what its app sends"
_NO_BASELINE = "no tapped case has a baseline to count its calls from; run `heyllm record`"


def tell(incoming: PassThrough, options: Options) -> None:
    environments = Environments(options.root)
    prompts, each_attempt = Prompts(environments), dict[str, int]()
    most = usual = 0
    for result in (record for record, _ in incoming if record["type"] == "result"):
        is_dry = result.get("reason") == DRY_RUN and "resolved" in result
        made = calls_in(_steps_of_an_app(result, environments, is_dry=is_dry))
        each_attempt[result["id"]] = _calls(result, len(made)) if "resolved" in result else 0
        if is_dry and is_tapped(result["case"]) and not made:
            lifecycle.say(f"warning: {result['id']} is left out: {_UNSEEN}")
        elif is_dry:  # Its run is still to come.
            run = each_attempt[result["id"]] * result["resolved"].get("repeat", 1)
            most, usual = most + run, usual + run
        elif "resolved" not in result and result.get("failures"):
            lifecycle.say(
                f"warning: {result['id']} is left out: {result['failures'][0]['message']}"
            )
        prompts.add(result, is_green=is_dry, calls=made)
    found = prompts.all()
    if incoming.upstream_failed or not found:
        raise Refusal("an earlier tool failed" if incoming.upstream_failed else NO_PROMPT)
    for prompt in found:
        mutants = len(prompt.instructions(options.unit))
        cases = count(len(prompt.green_cases), "case")
        lifecycle.tell(f"{prompt.source}: {count(mutants, 'mutant')}, {cases}")
        for green in prompt.green_cases:
            calls = each_attempt[green.id]
            usual += calls * (mutants + 2)
            most += calls * (mutants * 2 * limits_of(green).most + CONTROLS + 2)
    lifecycle.tell(
        f"At most {count(most, 'call')}, not counting retries; at most {usual:,} if no case ever "
        "fails. No call was made."
    )


def tell_of_faults(incoming: PassThrough, options: Options) -> None:
    environments = Environments(options.root)
    faults: Counter[str] = Counter()
    calls = 0
    for result in (record for record, _ in incoming if record["type"] == "result"):
        is_dry = result.get("reason") == DRY_RUN
        if not runner.is_a_candidate(result) or not (is_dry or result["status"] == Status.PASS):
            continue
        steps = _steps_of_an_app(result, environments, is_dry=is_dry)
        if not steps:
            lifecycle.say(f"warning: {result['id']} is left out: {_UNSEEN}")
        made = len(calls_in(steps))
        calls += _calls(result, made) * is_dry * bool(steps)
        for planned in places.plan(steps, steps):
            faults[places.name_of(planned.step)] += 1
            calls += _calls(result, made) - planned.calls_before
    if incoming.upstream_failed or not faults:
        raise Refusal("an earlier tool failed" if incoming.upstream_failed else _NO_BASELINE)
    for place, number in faults.items():
        lifecycle.tell(f"{place}: up to {count(number, 'fault')}")
    lifecycle.tell(
        f"About {count(calls, 'call')} if each fault leads to new requests, and a few more for "
        "each finding. No call was made."
    )


def _steps_of_an_app(result: Result, environments: Environments, *, is_dry: bool) -> list[Step]:
    if not is_dry or not is_tapped(case_of(result)):
        return steps_in(result)
    baseline = record_at(environments.of(result["case"]).root).baseline(result["id"])
    return list((baseline or {}).get("calls", ()))


def _calls(result: Result, of_its_app: int) -> int:
    """The most that one attempt takes. A judge may be asked twice for a vote."""
    spec = result["resolved"]
    kind = kinds.of(result["case"])
    inputs = kind.model_request(spec)
    has_fixtures = "toolResponses" in inputs or "toolResponseDefault" in inputs.get("params", {})
    rounds = inputs.get("maxRounds", MAX_ROUNDS) if has_fixtures else 1
    turns = len(inputs.get("conversation", [""]))
    asked = turns * rounds if subject_of(result["case"]) else 0
    asked = of_its_app or asked
    ballots = sum("satisfies" in block.expect for block in kind.blocks(spec))
    if simulation := kind.simulation(spec):
        turns = simulation.get("maxTurns", MAX_TURNS)
        asked = turns * (asked + 1)
        ballots += (turns - 1) * ("satisfies" in spec.get("everyTurn", {}))
    ballots += ("rubric" in spec) + len(grading.pass_marks(spec))
    return int(asked + 2 * ballots * spec.get("votes", 1))
