"""Finds the cause of a tapped app's red. The first row that applies decides.

evidence                                                       verdict
it asks for another model                                      config-changed
it sends the same requests, and is red on the old replies      your-change
a rerun on this run's own replies goes otherwise than the run  inconclusive
the judge now fails the frozen answer                          judge-drift
the answer to the old replies fails today's checks or judge    your-change
probes: today's version passes at a real rate                  flaky
        it does not, and the old parts cannot be put back      inconclusive
        it passes once they are                                your-change
        it fails with them too                                 model-drift
"""

from functools import cached_property, partial

from heyllm_core.identity.requests import in_step, said_in
from heyllm_core.identity.setup import BEHIND_CHECKS
from heyllm_core.model.calls import TOOL_RESULT
from heyllm_core.model.records import Result
from heyllm_core.model.results import telling_attempt
from heyllm_core.model.status import Status
from heyllm_core.model.steps import calls_in
from heyllm_core.probing.old_replies import steps_in
from heyllm_core.probing.prober import FORBIDDEN, may_probe
from heyllm_core.probing.requests import Comparison
from heyllm_core.text.display import some
from heyllm_core.text.jsontext import as_text
from heyllm_core.text.words import without_figures
from heyllm_triage import findings
from heyllm_triage.apps.standing import AppStanding
from heyllm_triage.bisect.edits import Versions
from heyllm_triage.findings import Finding
from heyllm_triage.investigation import Investigation
from heyllm_triage.references import Reference

_AFTER = "so the cause is the code after the model"
_UNREPEATABLE = Finding(
    "inconclusive",
    "run again on the replies of this very run, the app does not do what it did, so no probe can "
    "be trusted; it may keep state, or need an earlier case",
)
NOT_PUT_BACK = Finding(
    "inconclusive",
    "it fails with the old parts too, but they could not always be put back, since the live "
    "requests were too unlike the old ones",
)
_OLD_CHECKS = Finding(
    "inconclusive",
    "it passes less often than it did, but the case was edited, and the old request to a server "
    "cannot be sent again",
)
_SAME_FILES = "no file of the project changed, so look at data, services, packages and state"
_OTHER_FILES = "files of the project changed too, but the app still passes on the old replies"


class AppInvestigation(Investigation):
    standing: AppStanding

    def without_the_subject(self) -> Finding | None:
        standing, replay = self.standing, self.standing.replay
        self._note_served_model()
        if self._changes.to("providers"):
            return self._new_provider()
        if not may_probe(standing.environment.case):
            return self._without_reruns()
        self.trials.evidence["oldReplies"] = {
            "passes": replay.tally[0],
            "probes": sum(replay.tally),
        }
        if replay.is_red:
            return self._after_the_model()
        if (
            not replay.obstacles
            and replay.comparison.differences
            and not self._asks_as_in_the_run()
        ):
            return _UNREPEATABLE
        if finding := self._try_checks_and_judge():
            return finding
        return findings.UNTRUSTED if self._result["status"] == Status.INCONCLUSIVE else None

    def _note_served_model(self) -> None:
        then, now = calls_in(self.standing.old_calls), calls_in(steps_in(self._result))
        if then and now and "servedModel" in then[0] and "servedModel" in now[0]:
            was, is_now = then[0]["servedModel"], now[0]["servedModel"]
            self.trials.evidence["servedModel"] = {"was": was, "now": is_now}

    def _new_provider(self) -> Finding | None:
        finding = super().without_the_subject()
        assert finding
        for change in self.standing.replay.comparison.models[:1]:
            if change.call:
                self.trials.evidence["step"] = {"call": change.call, "part": "model"}
            reason = f"the app now asks for the model {change.now}, and not for {change.then}"
            return finding._replace(reason=reason)
        return finding

    def _without_reruns(self) -> Finding:
        comparison = self.standing.replay.comparison
        is_same = not comparison.differences and not comparison.detours and not self._judged
        if is_same and self._got_the_old_replies():
            return Finding("your-change", f"it sent and got the same as then, {self._so_it_is()}")
        return Finding("inconclusive", f"a probe would tell, but {FORBIDDEN}")

    def _after_the_model(self) -> Finding | None:
        """None if it may be red only because the old replies do not fit its new requests."""
        comparison = self.standing.replay.comparison
        parts = [each.part for each in comparison.distinct if each.is_edited]
        if not parts:
            reason = (
                f"it sends the same requests, and is red on the old replies, {self._so_it_is()}"
            )
        elif all(part.startswith(TOOL_RESULT) for part in parts):
            reason = "it is red on the old replies, and a tool's result differs"
            first = next(each for each in comparison.distinct if each.is_edited)
            self.trials.evidence["step"] = {"call": first.call, "part": first.part}
        elif self._got_the_old_replies():
            reason = f"the model said the same as then, {self._so_it_is()}"
        else:
            return None
        if _failures_of(self._control) != _failures_of(self._result):
            self.trials.evidence.pop("step", None)
            return _UNREPEATABLE
        is_edited = self._changes.to("inputs", "checks", *BEHIND_CHECKS)
        is_unexplained = self.standing.has_same_files and not is_edited
        return Finding("your-change", reason, (_SAME_FILES,) * is_unexplained)

    def _so_it_is(self) -> str:
        edited = self._changes.to("checks", *BEHIND_CHECKS)
        return f"{_AFTER}, or the checks; changed: {some(edited)}" if edited else _AFTER

    def _got_the_old_replies(self) -> bool:
        then, now = calls_in(self.standing.old_calls), calls_in(steps_in(self._result))
        same = [said_in(then[one]) == said_in(now[other]) for one, other in in_step(then, now)]
        return len(same) == len(now) and all(same)

    @cached_property
    def _control(self) -> Result:
        """Today's app on the replies that it got in this run, which should end as the run did."""
        return self.trials.probe_runner.watch(self.standing.playing_own_replies().record())

    def _asks_as_in_the_run(self) -> bool:
        run, rerun = steps_in(self._result), steps_in(self._control)
        found = Comparison.of_a_replay(run, rerun, [], self._today.spec)
        random = {
            each.part for each in self.standing.replay.comparison.differences if each.is_random
        }
        return not found.detours and all(
            without_figures(as_text(each.then)) == without_figures(as_text(each.now))
            for each in found.differences
            if each.part not in random
        )

    def _try_checks_and_judge(self) -> Finding | None:
        standing, reference, changes = self.standing, self._reference, self._changes
        assert reference
        old, fails = (
            standing.old(reference),
            partial(self.trials.what_fails, with_judge=self._judged),
        )
        edited = [] if changes.to("inputs") else changes.to("checks")
        frozen = old.on_output_of(standing.frozen)
        # A server's case runs under today's rubric, which would be no test of the judge.
        can_test_judge = self._judged and not (edited and old.kind.calls_server)
        if can_test_judge and frozen and fails(frozen, "frozenUnderOldChecks"):
            return self._drift_of_a_grader()
        if standing.replay.obstacles:
            return None
        as_it_was = old.playing(standing.old_calls)
        as_it_is = self._today.playing(standing.old_calls).patched(
            standing.replay.comparison.patches()
        )
        if self._judged and fails(as_it_was, "oldReplies"):
            reason = f"the judge fails what the app makes of the old replies, {self._so_it_is()}"
            return Finding("your-change", reason)
        if edited and fails(as_it_is, "frozenUnderNewChecks"):
            reason = f"on the old replies it fails today's checks; changed: {some(edited)}"
            versions = partial(Versions, as_it_was, as_it_is, with_code=False)
            return Finding("your-change", reason, versions=versions)
        return None

    def _without_old_code(self) -> Finding:
        obstacles = some(self.standing.replay.obstacles)
        reason = (
            f"it passes less often than it did, but the old parts cannot be put back: {obstacles}"
        )
        return Finding("inconclusive", reason)

    def _drift(self, reference: Reference, reason: str) -> Finding:
        standing, runner = self.standing, self.trials.probe_runner
        if not is_put_back(runner.unpatched_failures, runner.patched_failures):
            return NOT_PUT_BACK
        if self._today.kind.calls_server and self._changes.to("inputs", "checks"):
            return _OLD_CHECKS
        if self._masked_differs:
            return findings.MASKED_SETTING
        if standing.has_same_files:
            return Finding("model-drift", reason)
        # New code may stumble over replies of a kind that the baseline does not hold.
        return Finding("model-drift", f"{reason}; {_OTHER_FILES}", is_hedged=True)


def is_put_back(unpatched_failures: int, failures: int) -> bool:
    """Whether so few failures lacked their old parts that the others show a drift."""
    return 4 * unpatched_failures <= failures


def _failures_of(result: Result) -> object:
    """Without the judge's, since a rerun is not judged."""
    attempt = telling_attempt(result)
    if "judgments" in attempt:
        return []
    failures = attempt.get("failures", result["failures"])
    return [(each["path"], without_figures(each["message"])) for each in failures if each["path"]]
