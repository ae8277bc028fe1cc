"""Finds the cause of one red result. The first row that applies decides.

evidence                                                       verdict
the model, endpoint or judge differs from the reference        config-changed
the frozen output now fails its own old checks: by a reducer   your-change
                                                by the judge   judge-drift
only checks changed, and the frozen output fails today's       your-change
probes: today's inputs pass at a real rate                     flaky
        they do not, and there is no reference                 no-snapshot
        they do not, and the old inputs do                     your-change
        neither does, though the old ones once did             model-drift
        the same, but the user's own code may be what changed  inconclusive
a probe could not be checked, or the probes did not decide     inconclusive
"""

from functools import partial

from heyllm_core.identity.setup import BEHIND_CHECKS, masked_settings_key
from heyllm_core.matchers.functions import targets_in
from heyllm_core.model.results import tally_of, telling_attempt
from heyllm_core.model.status import Status
from heyllm_core.model.values import JsonObject
from heyllm_core.probing.inference import LONG_RECORD, Arm, Cause, total
from heyllm_core.probing.probes import Probe
from heyllm_core.probing.trials import ProbeRunner
from heyllm_core.statistics import Tally
from heyllm_core.suite.templates import without_literals
from heyllm_core.text.display import some
from heyllm_core.text.jsontext import as_text
from heyllm_triage import advice, findings, simulated
from heyllm_triage.bisect.edits import Versions
from heyllm_triage.changes import Changes
from heyllm_triage.findings import Finding
from heyllm_triage.references import Reference
from heyllm_triage.standing import Standing
from heyllm_triage.trials import Trials


class Investigation:
    """Its methods raise Unverified if a probe could not be checked, and may raise Undecided."""

    def __init__(self, standing: Standing, runner: ProbeRunner) -> None:
        self.standing = standing
        self._result, self._environment = standing.result, standing.environment
        self._record, self._setup, self._today = standing.record, standing.setup, standing.today
        self.trials = Trials(runner, self._environment.case.get("settings", {}).get("triage", {}))
        self._red = telling_attempt(self._result)
        self._seen = tally_of(self._result)
        self._judged = "judgments" in self._red
        self._reference, self._changes = standing.reference, standing.changes(judged=self._judged)
        self._is_stale = self._masked_differs = False
        self._passed_with: dict[str, str] = {}  # the files of the reference, if it passed
        if sum(usual := standing.usual.tally):
            self.trials.evidence["usual"] = {"passes": usual[0], "attempts": sum(usual)}
        if standing.reference:
            self._compare_with(standing.reference)

    def _compare_with(self, reference: Reference) -> None:
        frozen, evidence = reference.setup, self.trials.evidence
        self._passed_with = {} if reference.presumed else frozen.get("files", {})
        masked = masked_settings_key(self._environment)
        self._masked_differs = frozen.get("masked", masked) != masked
        if self._changes.diffs and self._record.is_established(self._setup):
            # Today's version has passed for some time, so it is itself what last passed.
            reference = self._reference = Reference("its last passes", self._setup)
            frozen, self._changes = self._setup, Changes({})
        evidence |= {"against": reference.name, "changes": self._changes.diffs}
        if "model" in frozen and "model" in self._red:
            evidence["servedModel"] = {"was": frozen["model"], "now": self._red["model"]}
        last_was_other = self._record.last_pass_was_neither(frozen, self._setup)
        self._is_stale = last_was_other and not frozen.get("npm")

    def without_the_subject(self) -> Finding | None:
        """What can be told without asking the model under test. None if it must be asked."""
        reference, changes = self._reference, self._changes
        if reference is None:
            can_probe = self._result["status"] == Status.FAIL and self.standing.sees_the_model
            return None if can_probe else self._no_snapshot()
        if roles := changes.to("providers"):
            what = " and the ".join(roles).replace("subject", "model or its settings")
            return Finding(
                "config-changed",
                f"the {what} changed since {reference.name}",
                (findings.STALE,) * self._is_stale
                + self.standing.rivals_of_a_new_provider(changes),
            )
        old = self.standing.old(reference)
        if finding := self._try_frozen_output(old, reference.setup, changes):
            return finding
        if self._result["status"] == Status.INCONCLUSIVE:
            return findings.UNTRUSTED
        if old.kind.calls_server:
            if "briefs" in reference.setup:
                return findings.OUTSIDE
            return Finding("no-snapshot", f"{reference.name} holds no answer to compare with")
        return None

    def _try_frozen_output(
        self, old: Probe, frozen: JsonObject, changes: Changes
    ) -> Finding | None:
        """Evidence that needs no call to the subject."""
        as_it_was = old.on_output_of(frozen)
        as_it_is = self._today.on_output_of(frozen, self._red.get("briefs"))
        if as_it_was is None or as_it_is is None:
            return None
        edited = [] if changes.to("inputs") else changes.to("checks", *BEHIND_CHECKS)
        # New checks can be blamed at once, unless a judge that drifted would fail them too.
        if self._judged or not edited:
            by = self.trials.what_fails(as_it_was, "frozenUnderOldChecks", with_judge=self._judged)
            if by == "judge":
                return self._drift_of_a_grader()
            if by:
                if changes.to("tooling"):
                    return findings.TOOLING
                has_functions = any(targets_in(old.spec)) and not changes.to("reducer")
                return findings.UNSTEADY_CHECK if has_functions else findings.REDUCER
        if edited and self.trials.what_fails(
            as_it_is, "frozenUnderNewChecks", with_judge=self._judged
        ):
            reason = f"the output that once passed fails today's checks; changed: {some(edited)}"
            if "briefs" in frozen:  # its criteria are not in the spec
                return Finding("your-change", reason)
            versions = partial(
                Versions, as_it_was, as_it_is, with_code=bool(changes.to(*BEHIND_CHECKS))
            )
            return Finding("your-change", reason, versions=versions)
        return None

    def alone(self) -> Finding:
        """Probe this one case until its cause is known."""
        finding = self._by_probes()
        return (
            simulated.weigh(finding, self.standing, self.trials) if self.standing.said else finding
        )

    def _by_probes(self) -> Finding:
        reference, changes = self._reference, self._changes
        if reference is None:
            return self._without_reference()
        edits = self.standing.edits(reference, changes)
        if reference.presumed and not edits:
            why = f"it is the same at {reference.name}, and has no recorded pass"
            return self._without_reference(why)
        record = self._own_record(reference)
        passes, failures = total(record)
        if record:
            self.trials.evidence["record"] = {"passes": passes, "attempts": passes + failures}
        runnable = edits and self.standing.has_old_code(reference, changes)
        old = self.standing.old(reference) if runnable else None
        usual = self.standing.usual.tally
        if not record and usual != (0, 0):
            record = [usual] if usual[0] else [usual, (1, 0)]
        known = record if total(record)[0] else [(1, 0), *record]  # the reference itself passed
        cause = self.trials.cause(known, self._seen, self._today, old)
        if cause is Cause.CHANCE:
            return self._flaky()
        if cause is Cause.EDIT:
            reason = f"the version in {reference.name} still passes, and today's does not"
            return self._edit(reference, changes, reason)
        if edits and not runnable:
            return self._without_old_code()
        if changes.to(*BEHIND_CHECKS) and not reference.probe:
            return findings.OLD_REDUCER
        if reference.presumed:
            return self._no_snapshot(
                f"it fails at {reference.name} too, and nothing records a pass there"
            )
        fell = self.trials.probes[Arm.TODAY][0] and total(known)[0] >= LONG_RECORD
        how = "pass far less often than they did" if fell else "now fail"
        reason = f"the inputs that last passed {how}{' too' if edits else ', unchanged'}"
        return self._drift(reference, reason)

    def as_part_of_an_edit(self) -> Finding:
        """Its group is shown to pass less often than the old versions do."""
        reference, changes = self.standing.reference, self.standing.changes(judged=self._judged)
        reason = "its group passes less often than the old version still does"
        if reference is None or not self.standing.edits(reference, changes):
            return Finding("your-change", reason, (findings.NO_BASELINE,))
        self.trials.evidence |= {"against": reference.name, "changes": changes.diffs}
        return self._edit(reference, changes, reason)

    def as_part_of_a_drift(self, *, of_the_judge: bool) -> Finding:
        """The old versions of its group are shown to pass less often than they did."""
        reference, changes = self.standing.reference, self.standing.changes(judged=self._judged)
        # After a partial fall today's files pass now and then, which says nothing in their favour.
        self._record = self._record.until_first_pass()
        if of_the_judge:
            return self._drift_of_a_grader()
        reason = "the inputs of its group that last passed now pass less often"
        if reference is None or reference.presumed:
            finding = self._drift(reference or Reference("", self._setup), reason)
            return finding._replace(caveats=(*finding.caveats, findings.NO_BASELINE))
        if not self.standing.has_old_code(reference, changes):
            return self._without_old_code()
        if not reference.probe and changes.to(*BEHIND_CHECKS):
            return findings.OLD_REDUCER
        return self._drift(reference, reason)

    def advise(self) -> None:
        """For a flaky case in a group that shows no sign of a fall."""
        reference = self.standing.reference
        # Today's version is no witness for itself, however long it has been in use.
        is_edited = self.standing.changes(judged=self._judged).diffs
        record = self._record.of(reference.setup if reference and is_edited else self._setup)
        # The newer half of the history may itself be the regression.
        past = total(record[: (len(record) + 1) // 2]) if record else self.standing.usual.tally
        old, today = total([past, self.trials.probes[Arm.OLD]]), self.trials.probes[Arm.TODAY]
        if today[1] or not self._result.get("cached"):
            self.trials.evidence |= advice.setting_for(old, total([today, self._seen]))

    @property
    def has_long_record(self) -> bool:
        record = self._own_record(self._reference or Reference("", self._setup))
        return max(sum(total(record)), sum(self.standing.usual.tally)) >= LONG_RECORD

    def _own_record(self, reference: Reference) -> list[Tally]:
        return self._record.of(reference.setup, *([] if self._changes.diffs else [self._setup]))

    def _edit(self, reference: Reference, changes: Changes, reason: str) -> Finding:
        if self._is_generated(changes):
            return findings.JUDGED_TEXT
        old, edits = self.standing.old(reference), self.standing.edits(reference, changes)
        versions = partial(self.standing.versions, old, self._today, changes)
        return Finding("your-change", f"{reason}; changed: {some(edits)}", versions=versions)

    def _without_old_code(self) -> Finding:
        return findings.OLD_CODE

    def _drift(self, reference: Reference, reason: str) -> Finding:
        passes = total(self._own_record(reference))[0]
        own_passes = total(self._record.of(self._setup))[0]
        written, frozen = self._today.kind.is_written(self._today.spec), reference.setup
        builds_prompt = '"exec:' in as_text(self._environment.case["spec"])
        if reference.probe and builds_prompt and not passes:
            return findings.UNPROVEN_CHECKOUT
        if self.standing.asks_a_running_app and "subject" not in self._setup["files"]:
            return findings.ENDPOINT
        unproven = {
            findings.STALE: self._is_stale,
            "the provider is your own code, whose packages and ignored files are not watched": (
                self.standing.has_own_code or self.standing.asks_a_running_app
            ),
            "the npm tool's baseline has no checks, so an edit to them is not ruled out": (
                frozen.get("npm") and not own_passes
            ),
            "without a frozen output, the judge is not ruled out": (
                self._judged and not written and "output" not in frozen
            ),
        }
        caveats = tuple(caveat for caveat, applies in unproven.items() if applies)
        if written:
            return self._drift_of_a_grader(caveats)
        return self._unless_the_user_changed(Finding("model-drift", reason, caveats), "subject")

    def _drift_of_a_grader(self, caveats: tuple[str, ...] = ()) -> Finding:
        role = self.standing.grader_at_fault
        drift = findings.EMBEDDER_DRIFT if role == "embedder" else findings.JUDGE_DRIFT
        return self._unless_the_user_changed(drift._replace(caveats=caveats), role)

    def _unless_the_user_changed(self, drift: Finding, role: str) -> Finding:
        """Even a checkout proves nothing here, since it may have run today's installed code."""
        if self._masked_differs:
            return findings.MASKED_SETTING
        files = self._setup["files"]
        if role not in files:
            return drift
        known = self._record.files_that_passed(role)
        known += [self._passed_with[role]] if role in self._passed_with else []
        if files[role] in known:
            return drift
        return findings.FILES_CHANGED if known else findings.FILES_UNKNOWN

    def _is_generated(self, changes: Changes) -> bool:
        """Whether the text that is judged changed, and comes from a row or a ref."""
        kind, written = self._today.kind, self._environment.case["spec"]
        if not kind.is_written(written):
            return False
        changed = set(changes.to("inputs")).intersection(kind.openings)
        return any(without_literals(written.get(k)) != self._today.spec.get(k) for k in changed)

    def _without_reference(self, why: str = "") -> Finding:
        """Chance needs nothing to compare with, so it can still be shown."""
        record = self._record.of(self._setup)
        if self.trials.cause(record, self._seen, self._today, None) is Cause.CHANCE:
            return self._flaky()
        return self._no_snapshot(why)

    def _no_snapshot(self, why: str = "") -> Finding:
        why = why or f"there is no baseline, and {self.standing.why_no_reference}"
        return Finding("no-snapshot", f"nothing to compare with: {why}")

    def _flaky(self) -> Finding:
        self.trials.evidence |= advice.rate_of(self.trials.probes[Arm.TODAY])
        rate, (low, high) = self.trials.evidence["rate"], self.trials.evidence["interval"]
        if self._result.get("cached") and rate == 1:
            return Finding(
                "flaky",
                "the cached reply is red, but every new one passed; run it without --changed-only",
            )
        interval = f"95% interval {low:.0%} to {high:.0%}"
        return Finding("flaky", f"today's inputs passed {rate:.0%} of the probes ({interval})")
