"""Tries each fault in each green tapped case, and words what came of it.

The calls before a fault get the run's answers, and so does any later request that is the same as in
the run. So only a path that the fault has changed asks the model.
"""

import functools
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field

from heyllm_core.cli.flags import MUTATE
from heyllm_core.errors import Unverified
from heyllm_core.experiments.engine import AT_ONCE, Account, Engine
from heyllm_core.experiments.old_replies import compare_on
from heyllm_core.experiments.probes import Probe
from heyllm_core.model.cases import is_tapped
from heyllm_core.model.faults import FINDINGS, Fault, Reaction
from heyllm_core.model.records import Mutant, Notice, Result, notice
from heyllm_core.model.results import case_of, steps_in, telling_attempt
from heyllm_core.model.status import Status
from heyllm_core.model.turns import user_messages
from heyllm_core.runtime.environment import Environments
from heyllm_core.runtime.workers import Workers
from heyllm_core.text.display import excerpt, show, some
from heyllm_mutate.faults import keeping, places, rule
from heyllm_mutate.faults.outcomes import Seen
from heyllm_mutate.faults.places import Outside, Planned

NO_CASE = (
    "there is nowhere to plant a fault: that takes a green case whose app calls through a `tap`, "
    "and which has no `faults` of its own"
)
_LONGEST_REPLY = 2000


def is_a_candidate(result: Result) -> bool:
    """Faults are planted one at a time, so not in a case that has its own."""
    has_none = "resolved" in result and "faults" not in result["resolved"]
    return has_none and is_tapped(case_of(result))


@dataclass
class _Green:
    result: Result
    probe: Probe
    fresh: Collection[str] = ()
    problem: str = ""  # why it cannot be probed
    plan: list[Planned] = field(default_factory=list)

    def with_fault(self, planned: Planned) -> Probe:
        probe = self.probe.playing(steps_in(self.result), self.fresh, planned.calls_before)
        return probe.with_faults([planned.fault])


class FaultRunner:
    runs = 25  # its default budget, in runs of the suite

    def __init__(self, environments: Environments) -> None:
        self._environments = environments
        self._greens: list[_Green] = []
        self._left_out: list[str] = []

    def add(self, result: Result) -> None:
        if not is_a_candidate(result) or result["status"] in (Status.SKIPPED, Status.HALTED):
            return
        if result["status"] != Status.PASS or not result.get("attempts"):
            self._left_out.append(result["id"])
            return
        probe = Probe.of(result, self._environments.of(result["case"]))
        probe = probe.saying(user_messages(telling_attempt(result)))
        self._greens.append(_Green(result, probe.answered_by(steps_in(result))))

    def run(
        self, engine: Engine, workers: Workers, write: Callable[[Mutant | Notice], None]
    ) -> None:
        workers.run_all((functools.partial(_survey, g, engine) for g in self._greens), AT_ONCE)

        def attempt(green: _Green, planned: Planned) -> None:
            write(_mutant(green, planned, engine))

        workers.run_all((functools.partial(attempt, *each) for each in self._in_turn()), AT_ONCE)
        if self._left_out:
            message = f"no fault was planted in {some(self._left_out)}, for want of a green run"
            write(notice("warning", message, MUTATE))

    def _in_turn(self) -> Iterator[tuple[_Green, Planned]]:
        """Each place has all its faults before any has them in a second case."""
        greens = sorted(self._greens, key=lambda green: green.result["id"])
        turns: Counter[object] = Counter()
        ranked = []
        for green in greens:
            for planned in green.plan:
                kind = green.result["case"]["layer"]["name"], planned.kind
                turns[kind] += 1
                # A slow answer may take a case's whole time, and a time-out is the same in all.
                if turns[kind] == 1 or "delayMs" not in planned.fault:
                    ranked.append((turns[kind], green, planned))
        ranked.sort(key=lambda each: each[0])
        return ((green, planned) for _, green, planned in ranked)


def _survey(green: _Green, engine: Engine) -> None:
    """The app must pass on the run's answers, or a fault would be blamed for what they did."""
    steps = again = steps_in(green.result)
    try:
        comparison, result, _ = compare_on(steps, steps, green.probe, [steps], engine)
        if result["status"] != Status.PASS:
            why = "".join(each["message"] for each in result["failures"][:1])
            raise Unverified(f"without a fault, it does not pass on the answers of its run: {why}")
        green.fresh, again = comparison.fresh, steps_in(result)
    except Unverified as error:
        green.problem = error.message
    green.plan = list(places.plan(steps, again))


def _mutant(green: _Green, planned: Planned, engine: Engine) -> Mutant:
    account, case = Account(), green.result["case"]
    mutant: Mutant = {
        "type": "mutant",
        "source": case["source"]["file"],
        "lines": [case["source"]["line"]] * 2,
        "text": _what_happened(planned.step, planned.fault),
        "status": "unverified",
        "by": None,
        "prompt": "",
        "cached": False,
        "id": case["id"],
        "place": places.name_of(planned.step),
        "fault": planned.fault,
    }
    try:
        if green.problem:
            raise Unverified(green.problem)
        trying = rule.tried(green.with_fault(planned), planned, telling_attempt(green.result))
        all_seen = engine.run(trying, account)
    except Unverified as error:
        return mutant | {"reason": error.message, "usage": account.usage.record()}
    seen = all_seen[-1]
    mutant |= {
        "place": places.name_of(seen.hit),
        "text": f"{_what_happened(seen.hit, planned.fault)}, and {_what_it_did(seen)}",
        "by": None if seen.reaction in FINDINGS else case["id"],
        "status": "survived" if seen.reaction in FINDINGS else "caught",
        "outcome": seen.reaction,
        "seen": dict(Counter(each.reaction for each in all_seen)),
        "write": seen.is_at_a_write,
        "reply": excerpt(seen.reply, _LONGEST_REPLY),
        "usage": account.usage.record(),
    }
    if seen.reaction in FINDINGS:
        mutant["yaml"] = keeping.as_a_case(green.result, planned.fault, seen)
    return mutant


def _what_happened(step: Outside, fault: Fault) -> str:
    how = "was cut off" if "cut" in fault else "was slow" if "delayMs" in fault else "failed"
    is_to_a_model = step["type"] == "call" and "path" not in fault
    what = f"call {fault['call']} to {fault['at']}" if is_to_a_model else places.name_of(step)
    return f"{what} {how}"


def _what_it_did(seen: Seen) -> str:
    if seen.reaction is Reaction.RECOVERED:
        has_only_looked = seen.lookup and not seen.has_reached_its_service
        return "the app looked up what had come of it" if has_only_looked else "the app recovered"
    if repeat := seen.repeat:
        what = places.name_of(repeat)
        again = "it" if what == places.name_of(seen.hit) else what
        return f"the app sent {again} again, with no idempotency key in common"
    if seen.reaction in (Reaction.CRASHED, Reaction.HUNG):
        return f"the app {seen.reaction}: {excerpt(seen.how_it_broke)}"
    said = show(seen.reply.strip(), 200)
    if seen.shows_half:
        return f"the app gave half of the reply as its answer: {said}"
    return f"the app said {said if seen.reply.strip() else 'nothing'}"
