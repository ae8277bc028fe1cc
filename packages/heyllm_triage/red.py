"""One red, and the experiments on it alone. Each adds to its evidence, and decides nothing."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from heyllm_core.checks.grading import context_source
from heyllm_core.cli import lifecycle
from heyllm_core.errors import Refusal, Unverified
from heyllm_core.experiments.engine import Engine, checked
from heyllm_core.experiments.probes import Probe
from heyllm_core.experiments.sequential import (
    ALONE,
    ENOUGH,
    LONG_RECORD,
    Arm,
    Cause,
    Ends,
    Limits,
    Prior,
    SequentialTest,
    Undecided,
    counted,
    settle,
    total,
)
from heyllm_core.identity import setup
from heyllm_core.identity.changes import without_ignored
from heyllm_core.model.results import tally_of
from heyllm_core.model.steps import Step, retrieved
from heyllm_core.model.triage import Culprit, EvidenceRecord, Group, Triage, TrialName
from heyllm_core.model.turns import steps_of
from heyllm_core.model.usage import Usage
from heyllm_core.statistics import Tally
from heyllm_core.text import secrets
from heyllm_core.text.jsontext import as_text
from heyllm_triage import advice
from heyllm_triage.arms import Arms
from heyllm_triage.bisect.edits import Mixes
from heyllm_triage.decision import Blame, Reason, Verdict, decide
from heyllm_triage.evidence import Evidence, FailedBy
from heyllm_triage.facts import Facts
from heyllm_triage.references import Reference
from heyllm_triage.study import ByArm
from heyllm_triage.wording import reason_in_words

_NAMES: dict[Arm, TrialName] = {Arm.TODAY: "current", Arm.OLD: "baseline"}
_OF_THE_SIMULATOR = ("inputs.simulate", "providers.simulator")
# Each of these would also follow from a change in what the app retrieves.
_BLIND_TO_CONTEXT = (
    Reason.MODEL_DRIFT,
    Reason.NEW_FILES,
    Reason.UNKNOWN_FILES,
    Reason.NO_OLD_CODE,
    Reason.ENDPOINT,
)


def problem_in(work: Callable[[], object]) -> str:
    """Why the work could not be finished, if it could not."""
    try:
        work()
    except Undecided as error:
        return str(error)
    except Unverified as error:
        return f"a probe could not be checked: {error.message}"
    except Exception as error:
        said = str(error) if isinstance(error, Refusal) else lifecycle.describe_bug(error)
        return str(secrets.mask(said))
    return ""


def triage_of(evidence: Evidence, figures: EvidenceRecord) -> Triage | None:
    if (verdict := decide(evidence)) is None:
        return None
    return {
        "verdict": verdict.blame,
        "confidence": verdict.confidence,
        "scope": "case",
        "reason": reason_in_words(verdict, evidence),
        "evidence": figures,
    }


class Red:
    """Its experiments raise Unverified or Undecided, which `attempt` turns into evidence."""

    def __init__(self, arms: Arms, engine: Engine) -> None:
        self.arms, self.engine = arms, engine
        self.evidence = Evidence()
        self.figures = EvidenceRecord()  # the evidence as the stream shows it
        self.group: Group | None = None
        self.culprit: Culprit | None = None
        self.further_usage = Usage()  # of probes that were sent to greens
        self.probes: ByArm = dict.fromkeys(Arm, (0, 0))  # made so far
        self.limits = Limits.of(arms.environment.case.get("settings", {}).get("triage", {}))
        self._prior = ALONE
        self._ends = Ends((3, 0), (0, 3), self.limits)
        self._mixes: dict[Reason, Callable[..., Mixes]] = {}  # what to bisect, by the verdict
        self._facts = Facts(arms, self.evidence, self.figures)
        self._describe()

    @property
    def verdict(self) -> Verdict | None:
        return decide(self.evidence)

    @property
    def blame(self) -> Blame | None:
        return verdict.blame if (verdict := self.verdict) else None

    @property
    def reason(self) -> Reason | None:
        return verdict.reason if (verdict := self.verdict) else None

    @property
    def mixes(self) -> Callable[..., Mixes] | None:
        """What builds the versions between the old one and today's, if an edit is to blame."""
        return self._mixes.get(reason) if (reason := self.reason) else None

    def attempt(self, experiment: Callable[[], object]) -> None:
        self.evidence.problem = self.evidence.problem or problem_in(experiment)

    def triage(self) -> Triage | None:
        if (triage := triage_of(self.evidence, self.figures)) is None:
            return None
        used = self.engine.accounts[self.arms.result["id"]].usage
        triage["usage"] = (used + self.further_usage).record()
        if self.group:
            triage["scope"], triage["group"] = "group", self.group
        if self.culprit:
            triage["culprit"] = self.culprit
        return triage

    def _describe(self) -> None:
        self._facts.note()

    @property
    def has_long_record(self) -> bool:
        record = self._facts.own_record()
        return max(sum(total(record)), sum(self.arms.usual.tally)) >= LONG_RECORD

    # Experiments that take no call to the subject.

    def try_without_the_subject(self) -> None:
        """The frozen output goes through its old checks, and through today's."""
        reference, changes, e = self._facts.reference, self._facts.changes, self.evidence
        if reference is None or e.new_providers:
            return
        as_it_was = self.arms.old(reference).on_output_of(reference.setup)
        as_it_is = self.arms.today.on_output_of(reference.setup, self._facts.attempt.get("briefs"))
        if as_it_was is None or as_it_is is None:
            return
        is_edited = e.edited_checks and not changes.to("inputs")
        # New checks can be blamed at once, unless a judge that drifted would fail them too.
        if self._facts.is_judged or not is_edited:
            e.old_checks = self._what_fails(as_it_was, "frozenUnderOldChecks")
        if is_edited and not e.old_checks:
            e.fails_new_checks = bool(self._what_fails(as_it_is, "frozenUnderNewChecks"))
            if "briefs" not in reference.setup:  # Their criteria are not in the spec.
                mixes = partial(Mixes, as_it_was, as_it_is, with_code=e.has_new_check_code)
                self._mixes[Reason.NEW_CHECKS] = mixes

    def _what_fails(self, frozen: Probe, name: TrialName) -> FailedBy | None:
        outcomes = self.engine.ask([frozen if self._facts.is_judged else frozen.unjudged()])
        (passed,), result = checked(outcomes), outcomes[0].result
        self.figures[name] = {"passes": int(passed), "probes": 1}
        if passed:
            return None
        if not result or "judgments" not in result["attempts"][0]:
            return FailedBy.CHECKS
        test = SequentialTest.of_red([(1, 0)], (0, 0), edited=False, limits=self.limits)
        test.observe(Arm.TODAY, (0, 1))
        cause = self._settle(test, {Arm.TODAY: frozen}, {Arm.TODAY: name})
        return None if cause is Cause.CHANCE else FailedBy.JUDGE

    def weigh_context(self) -> None:
        """Where the context comes from the run: has it changed, or has the answer left it?"""
        spec, e = self.arms.today.spec, self.evidence
        source = context_source(spec)
        frozen = self.arms.reference.setup.get("output") if self.arms.reference else None
        if not source or not frozen or source["from"] == "request" or not self._facts.is_judged:
            return  # A request is among the inputs, which have been compared.
        then = [step for turn in frozen for step in steps_of(turn)]
        now = self._facts.attempt.get("steps", [])
        if not retrieved(source, then):
            return
        texts = ["\n".join(sorted(map(as_text, retrieved(source, steps)))) for steps in (then, now)]
        before, after = without_ignored(texts, spec)
        e.has_new_context = before != after
        self.figures["context"] = "changed" if e.has_new_context else "same"
        if not e.has_new_context:
            paths = [failure["path"] for failure in self._facts.attempt.get("failures", ())]
            is_of_new_checks = "frozenUnderNewChecks" in self.figures
            e.left_its_context = "metrics.faithfulness" in paths and not is_of_new_checks
            return
        diff = setup.differences({"context": texts[0]}, {"context": texts[1]}, ("context",))
        self.figures["changes"] = self.figures.get("changes", {}) | diff
        e.has_new_tool_calls = _tool_calls(then) != _tool_calls(now)
        if self.reason in _BLIND_TO_CONTEXT and not e.has_new_tool_calls:
            # A score or a time in it may change on every run, and mean nothing.
            briefs = [
                brief for brief in self._facts.attempt.get("briefs", ()) if brief.get("graded")
            ]
            on_todays = [brief | {"response": frozen[-1]["text"]} for brief in briefs]
            probe = replace(self.arms.today, given={"briefs": on_todays})
            e.old_answer_holds = bool(self.engine.run(counted(probe, 2))[0])

    # Experiments that ask the subject.

    def take_over(self, probes: ByArm, prior: Prior) -> None:
        """Go on from the probes that the case got as one of a pool."""
        self.probes, self._prior = dict(probes), prior
        self._show(probes, _NAMES)

    def own_cause(self) -> Cause:
        """Asks today's version and the old one until the cause is known."""
        arms, e, reference = self.arms, self.evidence, self._facts.reference
        record, old = self._facts.own_record(), None
        if reference and (e.has_known_pass or e.edits):
            if record:
                self.figures["record"] = {
                    "passes": total(record)[0],
                    "attempts": sum(total(record)),
                }
            elif (usual := arms.usual.tally) != (0, 0):
                record = [usual] if usual[0] else [usual, (1, 0)]
            record = record if total(record)[0] else [(1, 0), *record]  # The reference passed.
            old = arms.old(reference) if e.edits and e.can_run_old_version else None
        if old:
            self._mixes[Reason.EDIT] = partial(arms.mixes, old, arms.today, self._facts.changes)
        return self._cause(record, tally_of(arms.result), arms.today, old)

    def probe_alone(self) -> None:
        arms, e = self.arms, self.evidence
        e.cause = self.own_cause()
        e.fell_only_in_part = self._ends.may_halve
        if e.cause is Cause.CHANCE:
            self.figures |= advice.rate_of(self.probes[Arm.TODAY])
            low, high = self.figures["interval"]
            e.rate = self.figures["rate"], low, high
            if arms.reference and arms.said_then and arms.said != arms.said_then:
                self._probe_new_turns(arms.reference)

    def _probe_new_turns(self, reference: Reference) -> None:
        """It passes what a simulated user once said, so now it gets what the user said today."""
        arms, e = self.arms, self.evidence
        changes = arms.changes(judged=arms.has_judge)
        e.edits, today = arms.edits(reference, changes), arms.today.saying(arms.said)
        can_run_old = e.edits and arms.has_old_code(reference, changes)
        old = arms.old(reference).saying(arms.said) if can_run_old else None
        self.probes = dict.fromkeys(Arm, (0, 0))
        for name in ("current", "baseline", "rate", "interval"):
            self.figures.pop(name, None)  # type: ignore[misc]
        e.cause_on_new_turns = self._cause([(1, 0)], (0, 1), today, old)
        if old:
            self._mixes[Reason.EDIT_ON_TURNS] = partial(arms.mixes, old, today, changes)
        differences = setup.differences(reference.setup, arms.setup)
        own = {name: lines for name, lines in differences.items() if name in _OF_THE_SIMULATOR}
        e.has_new_simulator = bool(own and (old or not e.edits))
        if self.reason is Reason.NEW_SIMULATOR:
            self.figures["changes"] = own

    def share(self, cause: Cause) -> None:
        """Its pool has shown this cause, against the baseline and whatever the case did since."""
        arms, e = self.arms, self.evidence
        e.cause, e.is_shared = cause, True
        self._facts.go_back_to_the_baseline()
        self._describe()
        if self._facts.reference and e.edits:
            old = arms.old(self._facts.reference)
            self._mixes[Reason.EDIT] = partial(arms.mixes, old, arms.today, self._facts.changes)

    def advise(self) -> None:
        """For a flaky case in a group that shows no sign of a fall."""
        arms = self.arms
        # Today's version is no witness for itself, however long it has been in use.
        is_edited = arms.changes(judged=self._facts.is_judged).diffs
        record = arms.record.of(
            arms.reference.setup if arms.reference and is_edited else arms.setup
        )
        # The newer half of the history may itself be the regression.
        past = total(record[: (len(record) + 1) // 2]) if record else arms.usual.tally
        old, today = total([past, self.probes[Arm.OLD]]), self.probes[Arm.TODAY]
        if today[1] or not self.evidence.is_cached:
            self.figures |= advice.setting_for(old, total([today, tally_of(arms.result)]))

    def ends(self) -> Ends:
        """For further versions, which are told apart by what the probes so far have shown."""
        return replace(self._ends, limits=Limits(min(2, self.limits.least), self.limits.most))

    def _cause(
        self, record: Sequence[Tally], seen: Tally, today: Probe, old: Probe | None
    ) -> Cause:
        test = SequentialTest.of_red(
            record, seen, edited=old is not None, limits=self.limits, prior=self._prior
        )
        for arm in list(Arm) if old else [Arm.TODAY]:
            test.observe(arm, self.probes[arm])
        self.probes = test.probes
        cause = self._settle(test, {Arm.TODAY: today, Arm.OLD: old or today}, _NAMES)
        good, bad = total([*record, test.probes[Arm.OLD]]), total([seen, test.probes[Arm.TODAY]])
        self._ends = Ends(good, bad, self.limits, total(record)[0] >= LONG_RECORD and bad[0] > 0)
        return cause

    def _settle(
        self, test: SequentialTest, probes: dict[Arm, Probe], names: dict[Arm, TrialName]
    ) -> Cause:
        try:
            cause, self.evidence.probability = self.engine.run(settle(test, probes))
        finally:
            self._show(test.probes, names)
        self.figures["probability"] = round(self.evidence.probability, 4)
        if self.evidence.probability < ENOUGH:
            raise Undecided(f"{self.limits.most} probes an arm did not decide; raise maxProbes")
        return cause

    def _show(self, probes: ByArm, names: dict[Arm, TrialName]) -> None:
        for arm, name in names.items():
            if sum(probes[arm]):
                self.figures[name] = {"passes": probes[arm][0], "probes": sum(probes[arm])}


def _tool_calls(steps: list[Step]) -> list[Any]:
    return [(step["name"], step["args"]) for step in steps if step["type"] == "tool"]
