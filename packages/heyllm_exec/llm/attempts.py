"""Makes and checks each attempt of a case that asks a model."""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from heyllm_core.errors import Unverified
from heyllm_core.providers.budget import OutOfBudget
from heyllm_core.providers.model import Model
from heyllm_core.stream import attempts
from heyllm_core.stream.records import Failure, Record, Status
from heyllm_exec import briefs
from heyllm_exec.context import Context
from heyllm_exec.llm import checks, dialogue
from heyllm_exec.llm.folding import check_folded
from heyllm_exec.llm.inputs import check_inputs
from heyllm_exec.outcome import Outcome
from heyllm_exec.reducers.fold import Fold
from heyllm_exec.replay import Replay


@dataclass(frozen=True)
class Subject:
    spec: dict[str, Any]
    context: Context
    model: Model
    graded: bool = False  # a rubric or metrics await its last reply

    def run(self) -> Outcome:
        check_inputs(self.spec, self.context)
        replay, repeat = Replay.of_model(self.context, self.model), self.spec.get("repeat", 1)
        if earlier := replay.earlier_pass():
            return earlier
        stored = replay.replies(repeat)
        made: list[Record] = []
        usable: list[list[Record]] = []
        while len(made) < repeat and not (made and made[-1].get("outOfBudget")):
            turns = stored[len(made)] if stored else []
            try:
                made.append(
                    self._attempt(turns).as_attempt() | ({"cached": True} if stored else {})
                )
            except Unverified as error:
                flag = {"outOfBudget": True} if isinstance(error, OutOfBudget) else {}
                flag |= {"raised": True} if getattr(error, "raised", False) else {}
                made.append(Outcome.of_error(error).as_attempt() | flag)
            usable += [turns] if made[-1]["status"] != Status.UNVERIFIED else []
        status, failures = attempts.fold(made, self.spec)
        if status == Status.PASS and (note := attempts.unchecked_note(made)):
            self.context.notice(note)
        outcome = Outcome(
            status, [Failure(**failure) for failure in failures], made, cached=bool(stored)
        )
        # Whatever was asked replaces what was cached, even if no usable reply came of it.
        if not stored and not made[0].get("outOfBudget"):
            replay.store(outcome, usable)
        return outcome

    def _attempt(self, turns: list[Record]) -> Outcome:
        """Check `turns`, first filling them from the model if there are none."""
        spec, context = self.spec, self.context
        # The reducer starts first, so that one which cannot start costs no call.
        with Fold(spec["dispatch"], context) if "dispatch" in spec else nullcontext() as fold:
            turns += [] if turns else list(dialogue.drive(spec, self.model, context.meter))
            findings = checks.check_attempt(spec, turns, graded=self.graded)
            observed = checks.summarize(turns) | ({"turns": turns} if len(turns) > 1 else {})
            if fold:
                findings.failures += check_folded(spec, turns, fold)
                observed |= fold.observed()
        if findings.failures:
            return Outcome.of(findings.failures, **observed)
        if findings.doubts:
            return Outcome(Status.UNVERIFIED, findings.doubts, [observed])
        for message in findings.notices:
            context.notice(message)
        unjudged = context.session.options.probe and context.case.get("skipJudge")
        return Outcome.of([], [] if unjudged else self._briefs(turns), **observed)

    def _briefs(self, turns: list[Record]) -> list[Record]:
        history = [vars(dialogue.message_of(entry)) for entry in self.spec.get("messages", ())[:-1]]
        wanted: list[tuple[Record, list[Record], Record]] = [
            (turn.get("expect", {}), turns[:number], {"turn": number})
            for number, turn in enumerate(self.spec.get("conversation", ()), 1)
        ]
        wanted.append((self.spec.get("expect", {}), turns, {"graded": self.graded}))
        return [
            brief
            for expect, so_far, more in wanted
            for brief in briefs.brief(
                expect, history + briefs.exchange_of(so_far, "text"), so_far[-1]["text"], **more
            )
        ]
