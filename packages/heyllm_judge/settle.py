"""Settles one pending result."""

import time
from typing import Any

from heyllm_core.cli.lifecycle import describe_bug
from heyllm_core.errors import Refusal, Unverified
from heyllm_core.providers.budget import Meter, OutOfBudget
from heyllm_core.providers.types import Usage
from heyllm_core.runtime.site import Site
from heyllm_core.stream import attempts
from heyllm_core.stream.records import Failure, Record, Status
from heyllm_core.suite.fingerprints import provider_identity, without_ignored
from heyllm_core.suite.llm_inputs import model_inputs
from heyllm_core.text import secrets
from heyllm_judge import prompt
from heyllm_judge.ballots import Purpose, ballots_of
from heyllm_judge.ledger import Ledger
from heyllm_judge.polling import Judge
from heyllm_judge.reliability import Reliability
from heyllm_judge.scoring import Judgment, rulings_of

_GRADING = (
    "rubric metrics threshold minScores scale votes judgeParams reliability "
    "context reference repeat fingerprintIgnore"
).split()
_INPUTS = "system prompt messages tools toolResponses params request body".split()


def given_up(result: Record, message: str) -> Record:
    failure = secrets.mask(Failure("judge", message).record())
    return result | {"status": Status.UNVERIFIED, "failures": [failure]}


class Settlement:
    """The result came masked. Only what goes to the judge is restored, and what is new masked."""

    def __init__(self, result: Record, site: Site, meter: Meter, run: str, ledger: Ledger | None):
        self._result = result
        self._site = site
        self._meter = meter
        self._run = run
        self._ledger = ledger
        self.notices: list[str] = []

    def settle(self) -> Record:
        started = time.monotonic()
        try:
            settled = self._settle()
        except Refusal:
            raise
        except Exception as error:
            message = error.message if isinstance(error, Unverified) else describe_bug(error)
            settled = given_up(self._result, message)
        usage = Usage.from_record(settled.get("usage", {})) + self._meter.usage
        took = settled.get("durationMs", 0) + round((time.monotonic() - started) * 1000)
        return settled | {"usage": usage.record(), "durationMs": took}

    def _settle(self) -> Record:
        resolved = self._result["resolved"]
        spec = self._site.restore({key: resolved[key] for key in _GRADING if key in resolved})
        judge = Judge(self._site.model("judge"), spec, self._meter)
        identity = self._identity(judge)
        reliability = Reliability(
            self._result["id"], spec, self._run, identity, self._ledger, self.notices
        )
        made = [
            attempt | secrets.mask(self._attempt(attempt, judge, reliability))
            if attempt["status"] == Status.PENDING
            else attempt
            for attempt in self._result["attempts"]
        ]
        status, failures = attempts.fold(made, resolved)
        if status == Status.PASS and (note := attempts.unchecked_note(made)):
            self.notices.append(note)
        figures = {key: made[0][key] for key in ("score", "metrics") if key in made[0]}
        return self._result | {"status": status, "failures": failures, "attempts": made, **figures}

    def _attempt(self, attempt: Record, judge: Judge, reliability: Reliability) -> Record:
        """The fields that settle an attempt."""
        fields: Record = {"judgments": []}
        failures: list[Failure] = []
        doubts: list[Failure] = []
        try:
            for brief in self._site.restore(attempt["briefs"]):
                for ballot in ballots_of(brief, judge.spec):
                    poll = judge.poll(ballot)
                    judgment = Judgment(ballot, list(rulings_of(ballot, poll.votes)))
                    self.notices += [f"a vote was discarded: {why}" for why in poll.discarded]
                    served = {"model": poll.model} if poll.model else {}
                    fields["judgments"].append(judgment.record() | served)
                    if ballot.purpose is Purpose.RUBRIC:
                        fields["score"] = judgment.score
                    if judgment.metrics:
                        fields["metrics"] = fields.get("metrics", {}) | judgment.metrics
                    doubted, failed = (
                        reliability.doubts(judgment),
                        list(judgment.failures(judge.spec)),
                    )
                    doubts += doubted
                    failures += [] if doubted else failed
        except Unverified as error:
            flag = {"outOfBudget": True} if isinstance(error, OutOfBudget) else {}
            failure = Failure(error.path or "judge", error.message).record()
            return {
                "status": Status.UNVERIFIED,
                "failures": [failure],
                "judgments": fields["judgments"],
                **flag,
            }
        status = Status.FAIL if failures else Status.INCONCLUSIVE if doubts else Status.PASS
        return fields | {"status": status, "failures": [f.record() for f in failures + doubts]}

    def _identity(self, judge: Judge) -> Any:
        """All that, if it changed, would make earlier scores say nothing about this one."""
        case, resolved = self._site.case, self._result["resolved"]
        # Requests as written: saved values differ in every run.
        sent = model_inputs(case["kind"], resolved) or case["spec"]
        turns = [turn["user"] for turn in sent.get("conversation") or sent.get("turns") or ()]
        fixed = [
            resolved.get(key)
            for key in ("context", "reference", "question", "output", "transcript")
        ]
        subjects = [
            self._site.model(role).settings for role in case["providers"] if role != "judge"
        ]
        return [
            without_ignored([[sent.get(key) for key in _INPUTS], turns, fixed], resolved),
            [provider_identity(settings) for settings in (*subjects, judge.model.settings)],
            resolved.get("judgeParams"),
            prompt.VERSION,
        ]
