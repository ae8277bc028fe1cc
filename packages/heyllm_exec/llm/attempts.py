"""Makes and checks each attempt of a case that asks a model."""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from heyllm_core.errors import Unverified
from heyllm_core.providers.budget import OutOfBudget
from heyllm_core.providers.model import Model
from heyllm_core.providers.resumable import ResumableModel
from heyllm_core.stream import attempts
from heyllm_core.stream.records import Failure, Record, Status
from heyllm_exec import briefs
from heyllm_exec.context import Context
from heyllm_exec.llm import checks, dialogue
from heyllm_exec.llm.inputs import check_inputs
from heyllm_exec.outcome import Outcome
from heyllm_exec.replay import Replay


@dataclass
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
            resumable = None if stored else self._resumable(len(made), replay)
            calls = self.context.meter.usage.calls
            try:
                attempt = self._attempt(turns, resumable or self.model).as_attempt()
                was_asked = self.context.meter.usage.calls > calls
                made.append(attempt | ({"cached": True} if turns and not was_asked else {}))
                if resumable and attempt["status"] == Status.UNVERIFIED:
                    resumable.discard()
            except Unverified as error:
                flag = {"outOfBudget": True} if isinstance(error, OutOfBudget) else {}
                flag |= {"raised": True} if getattr(error, "raised", False) else {}
                made.append(Outcome.of_error(error).as_attempt() | flag)
            usable += [turns] if made[-1]["status"] != Status.UNVERIFIED else []
        status, failures = attempts.fold(made, self.spec)
        if status == Status.PASS and (note := attempts.unchecked_note(made)):
            self.context.notice(note)
        outcome = Outcome(
            status,
            [Failure(**failure) for failure in failures],
            made,
            cached=bool(stored) or all(a.get("cached") for a in made),
        )
        # Whatever was asked replaces what was cached, even if no usable reply came of it.
        if not stored and not made[0].get("outOfBudget"):
            replay.store(outcome, usable)
        return outcome

    def _resumable(self, attempt: int, replay: Replay) -> ResumableModel | None:
        """For a case that may take more than one call."""
        context, spec = self.context, self.spec
        is_long = spec.get("repeat", 1) > 1 or "conversation" in spec or "tools" in spec
        if not is_long or context.session.options.probe:
            return None
        if not context.policy.keeps_outputs:
            context.journal.forget()
            return None
        return ResumableModel(self.model, context.journal, f"attempt {attempt}", replay.parts)

    def _attempt(self, turns: list[Record], model: Model | ResumableModel) -> Outcome:
        """Check `turns`, first filling them from the model if there are none."""
        spec, context = self.spec, self.context
        # The reducer starts first, so that one which cannot start costs no call.
        if "dispatch" in spec:
            from heyllm_exec.llm.folding import check_folded
            from heyllm_exec.reducers.fold import Fold
        with Fold(spec["dispatch"], context) if "dispatch" in spec else nullcontext() as fold:
            turns += [] if turns else list(dialogue.drive(spec, model, context.meter))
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
