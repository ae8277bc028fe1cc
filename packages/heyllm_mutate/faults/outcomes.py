"""What an app made of one planted fault. The first row that holds decides.

it sent a write again that may have had its effect         repeated
the probe could not be checked                             (unverified)
it ran out of time                                         hung
it raised, exited with an error or answered 5xx            crashed
it passed, and the call got through in the end             recovered
it passed; or it gave half a stream as its whole answer    unnoticed
none of these                                              noticed
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from heyllm_core.errors import Obstacle, Unverified
from heyllm_core.exchange.repeats import is_a_write, looks_at
from heyllm_core.exchange.service_calls import request_in, route_of_step
from heyllm_core.experiments.engine import Outcome
from heyllm_core.identity.requests import likest, reply_in
from heyllm_core.model.attempts import Attempt
from heyllm_core.model.calls import named_parts
from heyllm_core.model.faults import Reaction
from heyllm_core.model.records import Result
from heyllm_core.model.results import answer_in, obstacle_to, telling_attempt
from heyllm_core.model.steps import ServiceStep, calls_in, errors_in, service_calls_in
from heyllm_core.model.values import JsonObject
from heyllm_core.suite.templates import strings
from heyllm_core.text import jsontext
from heyllm_mutate.faults.places import Outside, outside_in


class NeverFired(Unverified):
    """The app did not make the call, as it may not once it has a token or a cache."""


@dataclass
class Seen:
    """One probe whose fault fired."""

    result: Result
    usual: Attempt  # without the fault
    hit: Outside
    later: list[Outside]  # the calls after it that got their answer

    @classmethod
    def of(cls, outcome: Outcome, usual: Attempt) -> Self:
        """May raise Unverified."""
        result = outcome.result
        calls = outside_in(telling_attempt(result).get("steps", ())) if result else []
        place = next((number for number, call in enumerate(calls) if "fault" in call), None)
        if result and obstacle_to(result) == Obstacle.UNFIRED:
            raise NeverFired(outcome.problem)
        if result is None or place is None:
            raise Unverified(outcome.problem)
        later = [call for call in calls[place + 1 :] if call.keys().isdisjoint(("error", "fault"))]
        seen = cls(result, usual, calls[place], later)
        if outcome.passed is None and not seen.repeat and not seen._has_a_doubtful_answer:
            raise Unverified(outcome.problem)
        return seen

    @property
    def reaction(self) -> Reaction:
        if self.repeat:
            return Reaction.REPEATED
        if self.attempt.get("hung"):
            return Reaction.HUNG
        error = _error_in(self.attempt)
        if self.attempt.get("crashed") or (error and error != _error_in(self.usual)):
            return Reaction.CRASHED
        if self.result["status"] == "pass":
            return Reaction.RECOVERED if self.got_through else Reaction.UNNOTICED
        return Reaction.UNNOTICED if self.shows_half else Reaction.NOTICED

    @property
    def attempt(self) -> Attempt:
        return telling_attempt(self.result)

    @property
    def reply(self) -> str:
        return answer_in(self.attempt, self.hit.get("turn"))

    @property
    def how_it_broke(self) -> str:
        if self.attempt.get("hung") or self.attempt.get("crashed"):
            return self.result["failures"][-1]["message"].partition("\n")[0]
        return _error_in(self.attempt)

    @property
    def repeat(self) -> ServiceStep | None:
        """The write that it sent again, unless it does that without the fault too."""
        now, then = (
            [call for call in service_calls_in(each.get("steps", ())) if "repeated" in call]
            for each in (self.attempt, self.usual)
        )
        return now[-1] if len(now) > len(then) else None

    @property
    def is_at_a_write(self) -> bool:
        return self.hit["type"] == "service" and is_a_write(self.hit, self._services)

    @property
    def lookup(self) -> ServiceStep | None:
        """A later read of what the write changes. It got the answer that followed the real one."""
        if self.hit["type"] != "service" or not self.is_at_a_write:
            return None
        reads = (c for c in service_calls_in(self.later) if not is_a_write(c, self._services))
        return next((call for call in reads if looks_at(call, self.hit)), None)

    @property
    def shows_half(self) -> bool:
        """Whether its answer is the usual one, with half of the model's reply for the whole."""
        if self.hit["type"] != "call" or not self.hit["text"].strip() or self.got_through:
            return False
        half = self.hit["text"].strip()
        whole = reply_in(self.hit).text.strip() if "reply" in self.hit else half
        usual = texts_in(answer_in(self.usual, self.hit.get("turn")))
        halved = [half, *(text.replace(whole, half) for text in usual if whole in text)]
        return any(text.split() == each.split() for text in texts_in(self.reply) for each in halved)

    @property
    def got_through(self) -> bool:
        hit, usual = self.hit, self.usual.get("steps", [])
        if hit["type"] == "service":
            return self.has_reached_its_service or bool(self.lookup)
        if hit["type"] == "relay":
            return any(call.get("request") == hit["request"] for call in self.later)
        # A retry may go to another model, or with a word about what went wrong.
        known = [named_parts(call) for call in calls_in(usual)]
        wanted, *made = (likest(named_parts(c), known) for c in (hit, *calls_in(self.later)))
        return wanted in made

    @property
    def has_reached_its_service(self) -> bool:
        hit = self.hit
        if hit["type"] != "service":
            return False
        if self.is_at_a_write and hit.get("status", 500) < 300:
            return True  # Whatever became of its body, the service has said that it is done.
        now, then = (
            [call for call in service_calls_in(steps) if route_of_step(call) == route_of_step(hit)]
            for steps in (self.attempt["steps"], self.usual.get("steps", []))
        )
        again = (request_in(call) for call in service_calls_in(self.later))
        return len(now) > len(then) or request_in(hit) in again

    @property
    def _services(self) -> Mapping[str, JsonObject]:
        return self.result["case"].get("services", {})

    @property
    def _has_a_doubtful_answer(self) -> bool:
        """Such as an empty one under a check for absence. The case does not pass it."""
        are_about_it = [
            each["path"] != "tap" and each["message"].startswith("nothing was verified")
            for each in self.result["failures"]
        ]
        return bool(are_about_it) and all(are_about_it) and not errors_in(self.attempt["steps"])


def texts_in(answer: str) -> list[str]:
    """A server may wrap what it says in JSON."""
    return [text for _, text in strings([jsontext.loads_or(answer, answer)])] or [answer]


def _error_in(attempt: Attempt) -> str:
    """How an app ended in an error, if a check could still look at that."""
    statuses = (step["status"] for step in attempt.get("steps", ()) if step["type"] == "http")
    if status := next((status for status in statuses if status >= 500), None):
        return f"it answered HTTP {status}"
    return f"it exited with {attempt['exitCode']}" if attempt.get("exitCode") else ""
