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

from dataclasses import replace
from functools import partial

from heyllm_core.errors import Unverified
from heyllm_core.identity.code import is_users_own
from heyllm_core.identity.project_files import files_by_role
from heyllm_core.identity.setup import masked_settings_key, setup_of
from heyllm_core.model.records import Result
from heyllm_core.model.results import case_of, tally_of
from heyllm_core.model.status import Status
from heyllm_core.model.triage import Triage
from heyllm_core.model.values import JsonObject
from heyllm_core.probing.inference import LONG_RECORD, SURE, Cause, total
from heyllm_core.probing.probes import Probe
from heyllm_core.probing.trials import ProbeRunner, Undecided
from heyllm_core.runtime.environment import CaseEnvironment
from heyllm_core.suite.templates import without_literals
from heyllm_core.text.display import some
from heyllm_core.text.jsontext import as_text
from heyllm_triage import findings
from heyllm_triage.bisect.culprits import Culprits
from heyllm_triage.bisect.edits import Versions
from heyllm_triage.changes import Changes
from heyllm_triage.findings import Finding
from heyllm_triage.record import TrackRecord
from heyllm_triage.references import NoReference, Reference, References
from heyllm_triage.trials import Trials


def involves_a_model(result: Result) -> bool:
    """False if the red came before any call, or from an app's own answer."""
    if not case_of(result).get("providers") or "resolved" not in result:
        return False
    asked = result["case"]["providers"].keys() - {"judge"}
    return any("judgments" in a or (asked and "finish" in a) for a in result.get("attempts", ()))


class Investigation:
    def __init__(
        self, result: Result, environment: CaseEnvironment, run: str, runner: ProbeRunner
    ) -> None:
        self._result = result
        self._environment = environment
        self._record = TrackRecord(result, environment, run)
        self._trials = Trials(runner, environment.case.get("settings", {}).get("triage", {}))
        self._red = next(a for a in result["attempts"] if a["status"] == result["status"])
        self._seen = tally_of(result)
        self._is_stale = self._masked_differs = False
        self._files = files_by_role(environment)
        self._passed_with: dict[str, str] = {}  # the files of the reference, if it passed
        self._judged = "judgments" in self._red
        # A probe's score is held to the baseline only if that is what made the case red.
        self._by_drop = {"baseline": any(f["path"] == "baseline" for f in result["failures"])}
        self._today = Probe(
            environment.case | {"root": str(environment.root)}, result["resolved"] | self._by_drop
        )

    def triage(self, references: References, culprits: Culprits | None) -> Triage:
        try:
            finding = self._investigate(references)
        except Undecided as error:
            finding = Finding("inconclusive", str(error))
        except Unverified as error:
            finding = Finding("inconclusive", f"a probe could not be checked: {error.message}")
        culprit = None
        if culprits and finding.versions and (versions := finding.versions()).edits:
            culprit = culprits.find(versions, self._trials.comparer(), self._environment)
        confidence = "high" if self._trials.probability >= SURE else "medium"
        is_weak = finding.caveats or finding.verdict in ("inconclusive", "no-snapshot")
        triage: Triage = {
            "verdict": finding.verdict,
            "confidence": "low" if is_weak else confidence,
            "reason": "; ".join([finding.reason, *finding.caveats]),
            "evidence": self._trials.evidence,
            "usage": self._trials.probe_runner.usage.record(),
        }
        if culprit:
            triage["culprit"] = culprit
        return triage

    def _investigate(self, references: References) -> Finding:
        setup = setup_of(self._result, self._environment) | {"files": self._files}
        try:
            reference = references.find(self._environment, setup, self._record)
        except NoReference as error:
            return self._without_reference(setup, f"there is no baseline, and {error}")
        frozen = reference.setup
        self._passed_with = {} if reference.presumed else frozen.get("files", {})
        masked = masked_settings_key(self._environment)
        self._masked_differs = frozen.get("masked", masked) != masked
        changes = Changes.between(frozen, setup, self._today.spec, judged=self._judged)
        self._trials.evidence |= {"against": reference.name, "changes": changes.diffs}
        if "model" in frozen and "model" in self._red:
            self._trials.evidence["servedModel"] = {
                "was": frozen["model"],
                "now": self._red["model"],
            }
        if changes.diffs and self._record.is_established(setup):
            # Today's version has passed for some time, so it is itself what last passed.
            reference, changes = Reference("its last passes", setup), Changes({})
            self._trials.evidence = {"against": reference.name, "changes": {}}
            frozen = setup
        self._is_stale = not frozen.get("npm") and self._record.last_pass_was_neither(frozen, setup)
        if roles := changes.to("providers"):
            what = " and the ".join(roles).replace("subject", "model or its endpoint")
            return Finding(
                "config-changed",
                f"the {what} changed since {reference.name}",
                (findings.STALE,) * self._is_stale,
            )
        checks = setup["checks"] if frozen.get("npm") else frozen["checks"]
        old = reference.probe or self._today.rebuilt(frozen["inputs"], checks)
        old = replace(old, spec=old.spec | self._by_drop)
        if finding := self._try_frozen_output(old, frozen, changes):
            return finding
        if self._result["status"] == Status.INCONCLUSIVE:
            return findings.UNTRUSTED
        if old.kind.calls_server:
            if "briefs" in frozen:
                return findings.OUTSIDE
            return Finding("no-snapshot", f"{reference.name} holds no answer to compare with")
        return self._probe_subject(old, reference, changes, setup)

    def _try_frozen_output(
        self, old: Probe, frozen: JsonObject, changes: Changes
    ) -> Finding | None:
        """Evidence that needs no call to the subject."""
        as_it_was = old.on_output_of(frozen)
        as_it_is = self._today.on_output_of(frozen, self._red.get("briefs"))
        if as_it_was is None or as_it_is is None:
            return None
        edited = [] if changes.to("inputs") else changes.to("checks", "reducer")
        # New checks can be blamed at once, unless a judge that drifted would fail them too.
        if self._judged or not edited:
            by = self._trials.what_fails(as_it_was, "frozenUnderOldChecks", with_judge=self._judged)
            if by:
                return (
                    self._unless_the_user_changed(findings.JUDGE_DRIFT, "judge")
                    if by == "judge"
                    else findings.REDUCER
                )
        if edited and self._trials.what_fails(
            as_it_is, "frozenUnderNewChecks", with_judge=self._judged
        ):
            reason = f"the output that once passed fails today's checks; changed: {some(edited)}"
            if "briefs" in frozen:  # its criteria are not in the spec
                return Finding("your-change", reason)
            versions = partial(Versions, as_it_was, as_it_is, with_code=bool(changes.to("reducer")))
            return Finding("your-change", reason, versions=versions)
        return None

    def _probe_subject(
        self, old: Probe, reference: Reference, changes: Changes, setup: JsonObject
    ) -> Finding:
        edits = changes.to("inputs", "checks", "reducer", "code")
        if reference.probe and self._has_own_code and not edits:
            edits = ["the provider's code or data"]  # only running the checkout can tell
        record = self._record.of(reference.setup, *([] if changes.diffs else [setup]))
        passes, failures = total(record)
        if reference.presumed and not edits:
            why = f"it is the same at {reference.name}, and has no recorded pass"
            return self._without_reference(setup, why)
        if record:
            self._trials.evidence["record"] = {"passes": passes, "attempts": passes + failures}
        # Only a checkout has the provider's old code.
        runnable = edits and (reference.probe or not changes.to("code"))
        known = record if passes else [(1, 0), *record]  # the reference itself passed
        cause = self._trials.cause(known, self._seen, self._today, old if runnable else None)
        if cause is Cause.CHANCE:
            return self._flaky()
        if cause is Cause.EDIT and self._is_generated(changes):
            return findings.JUDGED_TEXT
        if cause is Cause.EDIT:
            reason = f"the version in {reference.name} still passes, and today's does not"
            with_code = bool(reference.probe and (self._has_own_code or changes.to("reducer")))
            versions = partial(Versions, old, self._today, with_code=with_code)
            return Finding("your-change", f"{reason}; changed: {some(edits)}", versions=versions)
        if edits and not runnable:
            return findings.OLD_CODE
        if changes.to("reducer") and not reference.probe:
            return findings.OLD_REDUCER
        if reference.presumed:
            why = f"it fails at {reference.name} too, and nothing records a pass there"
            return Finding("no-snapshot", f"nothing to compare with: {why}")
        return self._drift(reference, passes, total(self._record.of(setup))[0], edited=bool(edits))

    def _drift(
        self, reference: Reference, passes: int, own_passes: int, *, edited: bool
    ) -> Finding:
        written, frozen = self._today.kind.is_written(self._today.spec), reference.setup
        builds_prompt = '"exec:' in as_text(self._environment.case["spec"])
        if reference.probe and builds_prompt and not passes:
            return findings.UNPROVEN_CHECKOUT
        unproven = {
            findings.STALE: self._is_stale,
            "the provider is your own code, whose packages and ignored files are not watched": (
                self._has_own_code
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
            return self._unless_the_user_changed(
                findings.JUDGE_DRIFT._replace(caveats=caveats), "judge"
            )
        fell = self._trials.evidence["current"]["passes"] and passes >= LONG_RECORD
        how = "pass far less often than they did" if fell else "now fail"
        reason = f"the inputs that last passed {how}{' too' if edited else ', unchanged'}"
        return self._unless_the_user_changed(Finding("model-drift", reason, caveats), "subject")

    def _unless_the_user_changed(self, drift: Finding, role: str) -> Finding:
        """Even a checkout proves nothing here, since it may have run today's installed code."""
        if self._masked_differs:
            return findings.MASKED_SETTING
        if role not in self._files:
            return drift
        known = self._record.files_that_passed(role)
        known += [self._passed_with[role]] if role in self._passed_with else []
        if self._files[role] in known:
            return drift
        return findings.FILES_CHANGED if known else findings.FILES_UNKNOWN

    def _is_generated(self, changes: Changes) -> bool:
        """Whether the text that is judged changed, and comes from a row or a ref."""
        kind, written = self._today.kind, self._environment.case["spec"]
        if not kind.is_written(written):
            return False
        changed = set(changes.to("inputs")).intersection(kind.openings)
        return any(without_literals(written.get(k)) != self._today.spec.get(k) for k in changed)

    def _without_reference(self, setup: JsonObject, why: str) -> Finding:
        """Chance needs nothing to compare with, so it can still be shown."""
        can_probe = self._result["status"] == Status.FAIL and not self._today.kind.calls_server
        record = self._record.of(setup)
        if can_probe and self._trials.cause(record, self._seen, self._today, None) is Cause.CHANCE:
            return self._flaky()
        return Finding("no-snapshot", f"nothing to compare with: {why}")

    def _flaky(self) -> Finding:
        rate, (low, high) = self._trials.evidence["rate"], self._trials.evidence["interval"]
        if self._result.get("cached") and rate == 1:
            self._trials.evidence.pop("repeat", None)
            self._trials.evidence.pop("passRate", None)
            return Finding(
                "flaky",
                "the cached reply is red, but every new one passed; run it without --changed-only",
            )
        interval = f"95% interval {low:.0%} to {high:.0%}"
        return Finding("flaky", f"today's inputs passed {rate:.0%} of the probes ({interval})")

    @property
    def _has_own_code(self) -> bool:
        subjects = (p for role, p in self._environment.case["providers"].items() if role != "judge")
        return any(map(is_users_own, subjects))
