"""The further experiments on the red of a tapped app. Most play old replies, and so are free."""

import contextlib
from collections.abc import Callable, Sequence
from functools import cached_property, partial

from heyllm_core.errors import Unverified
from heyllm_core.experiments.old_replies import compare_on
from heyllm_core.experiments.requests import Comparison, Difference
from heyllm_core.experiments.sequential import Arm, Ends, Undecided, total
from heyllm_core.experiments.services import calls_before
from heyllm_core.identity import packages
from heyllm_core.identity.requests import in_step, said_in
from heyllm_core.identity.setup import BEHIND_CHECKS
from heyllm_core.kinds.repeating import why_forbidden
from heyllm_core.model.records import Result
from heyllm_core.model.results import steps_in, telling_attempt
from heyllm_core.model.status import Status
from heyllm_core.model.steps import calls_in, unlisted_hosts_in
from heyllm_core.model.triage import Culprit
from heyllm_core.text.jsontext import as_text
from heyllm_core.text.words import without_figures
from heyllm_triage.arms import AppArms, name_of
from heyllm_triage.bisect.edits import Mixes
from heyllm_triage.decision import Reason
from heyllm_triage.evidence import FailedBy, Files
from heyllm_triage.red import Red
from heyllm_triage.service_trials import ServiceTrials

_MAY_BE_A_SERVICE = (
    Reason.APP_CODE,
    Reason.EDIT,
    Reason.PACKAGES,
    Reason.OUTSIDE,
    Reason.FORBIDDEN,
    Reason.NO_OLD_CODE,
    Reason.NOT_PUT_BACK,
)


class AppRed(Red):
    arms: AppArms

    def _describe(self) -> None:
        super()._describe()
        arms, e, comparison = self.arms, self.evidence, self.arms.replay.comparison
        # The tap sees past the app's own code, and its old replies stand in for a frozen output.
        e.is_app, e.subject_files, e.lacks_frozen_output = True, Files.SAME, False
        e.has_crashed = self._facts.attempt.get("crashed", False)
        e.has_new_files = not arms.has_same_files
        is_edited = self._facts.changes.to("inputs", "checks", *BEHIND_CHECKS)
        e.has_changed_itself = bool(e.has_new_files or is_edited or not arms.is_started_the_same)
        e.is_started_otherwise = not arms.is_started_the_same
        e.has_unlisted_hosts = bool(unlisted_hosts_in(steps_in(arms.result)))
        e.new_packages = packages.upgrades(arms.frozen, arms.environment)
        e.lacks_old_files = "appFiles" not in arms.frozen and not is_edited
        e.cannot_send_old_case = arms.today.kind.calls_server and bool(
            self._facts.changes.to("inputs", "checks")
        )
        e.other_model = next(iter(comparison.models), None)
        e.edited_parts = [each for each in comparison.distinct if each.is_edited]
        e.unmade_calls, e.leftovers = comparison.unmade, comparison.leftovers
        e.obstacles = arms.replay.obstacles
        then, now = calls_in(arms.old_calls), calls_in(steps_in(arms.result))
        e.lacks_old_layout = any("layout" not in call for call in then)
        if then and now and "servedModel" in then[0] and "servedModel" in now[0]:
            served = then[0]["servedModel"], now[0]["servedModel"]
            self.figures["servedModel"] = {"was": served[0], "now": served[1]}
        if e.other_model and e.other_model.call:
            self.figures["step"] = {"call": e.other_model.call, "part": "model"}

    def try_without_the_subject(self) -> None:
        e, replay = self.evidence, self.arms.replay
        if e.new_providers:
            return
        if why := why_forbidden(self.arms.today.case):
            is_same = not (
                replay.comparison.differences or replay.comparison.detours or self._facts.is_judged
            )
            e.why_forbidden, e.got_the_old_replies = why, is_same and self._got_the_old_replies()
            return
        self.figures["oldReplies"] = {"passes": replay.tally[0], "probes": sum(replay.tally)}
        e.is_red_on_old_replies, e.got_the_old_replies = replay.is_red, self._got_the_old_replies()
        if e.fails_without_the_model:
            e.is_repeatable = _failures_of(self._control) == _failures_of(self.arms.result)
            if e.is_repeatable and e.edited_parts and e.only_tool_results_differ:
                self._name(e.edited_parts[0])
        elif not replay.is_red:
            if replay.comparison.differences and not replay.obstacles:
                e.is_repeatable = self._asks_as_in_the_run()
            if e.is_repeatable:
                self._try_checks_and_judge()

    def weigh_context(self) -> None:
        """Its context is among its requests."""

    def try_old_code(self) -> None:
        """Files have changed, but a service or an index may be what makes the app go wrong.

        The code that passed tells: if that now does just the same, the edit is not the cause.
        """
        arms, todays = self.arms, self.arms.replay.result
        is_edited = (
            self._facts.changes.to("inputs", "checks", *BEHIND_CHECKS)
            or self.evidence.judge_fails_old_replies
        )
        if self.reason not in (Reason.APP_CODE, Reason.EDIT) or is_edited or not todays:
            return
        with contextlib.suppress(Unverified):  # The verdict stands without this.
            if (old := arms.old_code()) is None:
                return
            fresh, steps = arms.replay.comparison.fresh, steps_in(todays)
            found, result, others = compare_on(arms.old_calls, steps, old, [], self.engine, fresh)
            found.compare_layouts(steps, steps_in(result), others)
            differs = found.detours or found.unmade or any(d.is_edited for d in found.differences)
            fails_alike = _failures_of(result, whole=False) == _failures_of(todays, whole=False)
            self.evidence.old_code_does_the_same = fails_alike and not differs
            if result["status"] == Status.PASS:
                own = Comparison.of_a_replay(arms.old_calls, steps_in(result), others, old.spec)
                is_as_it_was = not own.detours and not any(d.is_edited for d in own.differences)
                self.evidence.old_code_is_unharmed = (
                    is_as_it_was or self.evidence.fails_without_the_model
                )

    def try_old_answers(self) -> None:
        """What seems the doing of the app, or of nobody, may be that of a service."""
        if self.reason in _MAY_BE_A_SERVICE:
            good = total([(1, 0), self.arms.usual.tally, self.probes[Arm.OLD]])
            bad = total([(0, 1), self.probes[Arm.TODAY]])
            with contextlib.suppress(Unverified):  # The evidence says what is not ruled out.
                self._services.weigh(Ends(good, bad, self.ends().limits))

    @cached_property
    def _services(self) -> ServiceTrials:
        return ServiceTrials(self.arms, self.evidence, self.engine)

    def _got_the_old_replies(self) -> bool:
        then, now = calls_in(self.arms.old_calls), calls_in(steps_in(self.arms.result))
        same = [said_in(then[one]) == said_in(now[other]) for one, other in in_step(then, now)]
        return len(same) == len(now) and all(same)

    @cached_property
    def _control(self) -> Result:
        """Today's app on the replies that it got in this run, which should end as the run did."""
        return self.engine.result_of(self.arms.playing_own_replies())

    def _asks_as_in_the_run(self) -> bool:
        run, rerun = steps_in(self.arms.result), steps_in(self._control)
        found = Comparison.of_a_replay(run, rerun, [], self.arms.today.spec)
        random = {each.part for each in self.arms.replay.comparison.differences if each.is_random}
        return not found.detours and all(
            without_figures(as_text(each.then)) == without_figures(as_text(each.now))
            for each in found.differences
            if each.part not in random
        )

    def _try_checks_and_judge(self) -> None:
        arms, e = self.arms, self.evidence
        assert arms.reference
        old = arms.old(arms.reference)
        is_edited = self._facts.changes.to("checks") and not self._facts.changes.to("inputs")
        frozen = old.on_output_of(arms.frozen)
        # A server's case runs under today's rubric, which would be no test of the judge.
        can_test_judge = self._facts.is_judged and not (is_edited and old.kind.calls_server)
        if can_test_judge and frozen and self._what_fails(frozen, "frozenUnderOldChecks"):
            e.old_checks = FailedBy.JUDGE
        if e.old_checks or e.obstacles:
            return
        as_it_was = arms.on_old_replies(old)
        as_it_is = arms.on_old_replies(arms.today).patched(arms.replay.comparison.patches())
        e.judge_fails_old_replies = self._facts.is_judged and bool(
            self._what_fails(as_it_was, "oldReplies")
        )
        if is_edited and not e.judge_fails_old_replies:
            e.fails_new_checks = bool(self._what_fails(as_it_is, "frozenUnderNewChecks"))
            self._mixes[Reason.NEW_CHECKS] = partial(Mixes, as_it_was, as_it_is, with_code=False)

    # The step at which it goes wrong: a call, and a part of it.

    @property
    def suspects(self) -> list[Difference]:
        """The parts that differ, if probes have shown that it passes with the old ones."""
        is_shown = self.reason is Reason.EDIT or (
            self.reason is Reason.OUTSIDE and self.evidence.cause
        )
        return self.arms.replay.comparison.distinct if is_shown else []

    @property
    def needs_a_search(self) -> bool:
        return bool(self.suspects) and len(self.figures["changes"]) > 1

    def name_the_part(self, culprit: Culprit | None) -> None:
        """`culprit` may be that of another red of its group."""
        suspects = self.suspects
        if self.needs_a_search:
            is_shown = culprit and culprit["status"] in ("confirmed", "further-cause")
            edits = [e for e in culprit["edits"] if "call" in e] if culprit and is_shown else []
            guilty = [(edit["call"], edit["part"]) for edit in edits]
            same_part = [d for d in suspects if any(_is_within(part, d) for _, part in guilty)]
            suspects = [d for d in same_part if d.call in dict(guilty)] or same_part
        if suspects:
            self.evidence.guilty_parts = suspects
            self._name(suspects[0])
        self._name_what_it_depends_on()

    def _name_what_it_depends_on(self) -> None:
        e, changes = self.evidence, {}
        for pair in e.guilty_answers or (self._services.changes if e.may_be_a_service else ()):
            changes[f"service {pair.new['service']}: {pair.new['method']} {pair.new['path']}"] = (
                pair.lines
            )
        if e.new_packages:
            versions = e.new_packages.items()
            changes["packages"] = [
                f"{s}{n} {v}" for n, both in versions for s, v in zip("-+", both, strict=True)
            ]
        if e.guilty_answers:
            call = e.guilty_answers[0].new
            number = calls_before(call, self._services.steps)
            self.figures["step"] = {"call": number, "part": f"service: {call['service']}"}
        elif self.reason is Reason.PACKAGES:
            number = e.edited_parts[0].call if e.edited_parts else 0
            self.figures["step"] = {"call": number, "part": "packages"}
        own = self.figures.get("changes", {})
        is_the_cause = e.guilty_answers or self.reason is Reason.PACKAGES
        self.figures["changes"] = changes | own if is_the_cause else own | changes

    def _name(self, part: Difference) -> None:
        self.figures["step"] = {"call": part.call, "part": part.part}
        self.figures["changes"] = {name_of(part): part.lines} | self.figures["changes"]


def name_the_call(reds: Sequence[AppRed], fails_after: Callable[[int], bool]) -> None:
    """After a drift: the first call whose old reply restores the pass.

    `fails_after(n)` plays the first n replies. With all of them the case is known to pass.
    """
    old = reds[0].arms.old_calls
    relays = list(dict.fromkeys(step["path"] for step in old if step["type"] == "relay"))
    with contextlib.suppress(Unverified, Undecided):  # The verdict stands without a step.
        # Old embeddings are played throughout, so those may be what restores the pass.
        low, high = -1 if relays else 0, len(calls_in(old))
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if fails_after(middle) else (low, middle)
        for red in reds:
            red.evidence.drifted_call, red.evidence.drifted_relays = high, [] if high else relays
            if high:
                red.figures["step"] = {"call": high, "part": "reply"}


def _is_within(path: str, difference: Difference) -> bool:
    return path == difference.part or path.startswith(f"{difference.part}.")


def _failures_of(result: Result, *, whole: bool = True) -> object:
    """Without the judge's, since a rerun is not judged. A traceback names its own folder."""
    attempt = telling_attempt(result)
    if "judgments" in attempt:
        return []
    failures = [each for each in attempt.get("failures", result["failures"]) if each["path"]]
    messages = (
        each["message"] if whole else each["message"].partition("\n")[0] for each in failures
    )
    return [(f["path"], without_figures(text)) for f, text in zip(failures, messages, strict=True)]
