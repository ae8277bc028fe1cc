"""What a red and its reference show by themselves, before any experiment."""

from dataclasses import replace

from heyllm_core.experiments.sequential import total
from heyllm_core.identity.setup import BEHIND_CHECKS, masked_settings_key
from heyllm_core.matchers.functions import targets_in
from heyllm_core.model.results import service_down_in, telling_attempt
from heyllm_core.model.status import Status
from heyllm_core.model.triage import EvidenceRecord
from heyllm_core.model.values import JsonObject
from heyllm_core.statistics import Tally
from heyllm_core.store import personal
from heyllm_core.suite.templates import without_literals
from heyllm_core.text.jsontext import as_text
from heyllm_triage.arms import Arms
from heyllm_triage.evidence import Evidence, Files
from heyllm_triage.references import Changes, Reference


class Facts:
    """It notes what it finds in the evidence and the figures that it is given."""

    def __init__(self, arms: Arms, evidence: Evidence, figures: EvidenceRecord) -> None:
        self.arms, self.evidence, self.figures = arms, evidence, figures
        self.attempt = telling_attempt(arms.result)
        self.is_judged = "judgments" in self.attempt
        self.record = arms.record
        self.reference, self.changes = arms.reference, arms.changes(judged=self.is_judged)
        if self.reference and self.changes.diffs and arms.record.is_established(arms.setup):
            # Today's version has passed for some time, so it is itself what last passed.
            self.reference, self.changes = Reference("its last passes", arms.setup), Changes({})
        if sum(usual := arms.usual.tally):
            figures["usual"] = {"passes": usual[0], "attempts": sum(usual)}

    def go_back_to_the_baseline(self) -> None:
        """For a cause that a pool has shown, whatever the case did since."""
        self.reference, self.changes = self.arms.reference, self.arms.changes(judged=self.is_judged)
        # After a partial fall today's files pass now and then, which says nothing in their favour.
        self.record = self.record.until_first_pass()

    def note(self) -> None:
        arms, e, kind = self.arms, self.evidence, self.arms.today.kind
        e.why_no_reference, e.is_cached = arms.why_no_reference, arms.result.get("cached", False)
        if weighed := arms.result.get("weighed"):
            e.ruling, e.gate_said = weighed["ruling"], weighed["reason"]
        e.outage = service_down_in(arms.result)
        e.sees_the_model, e.is_only_judged = arms.sees_the_model, kind.is_written(arms.today.spec)
        e.is_judge_untrusted = arms.result["status"] == Status.INCONCLUSIVE
        e.is_own_code = arms.has_own_code or arms.asks_a_running_app
        e.is_unwatched_endpoint = arms.asks_a_running_app and "subject" not in arms.setup["files"]
        e.lacks_frozen_turns = bool(arms.said) and not arms.said_then and not e.is_shared
        e.grader = arms.grader_at_fault
        e.subject_files, e.grader_files = self._files_of("subject"), self._files_of(e.grader)
        frozen = self.reference.setup if self.reference else arms.setup
        e.lacks_frozen_output = self.is_judged and not e.is_only_judged and "output" not in frozen
        if self.reference and arms.reference:
            self._note_changes(self.reference, self.changes)
            self._note_reference(self.reference, arms.reference.setup)

    def _note_changes(self, reference: Reference, changes: Changes) -> None:
        arms, e = self.arms, self.evidence
        self.figures |= {"against": reference.name, "changes": changes.diffs}
        e.new_providers = [] if e.is_shared else changes.to("providers")
        e.keeps_its_model = arms.keeps_its_model(changes)
        e.edits = arms.edits(
            replace(reference, probe=None) if e.new_providers else reference, changes
        )
        e.edited_checks = changes.to("checks", *BEHIND_CHECKS)
        e.has_new_tooling = bool(changes.to("tooling"))
        e.has_new_check_code = bool(changes.to(*BEHIND_CHECKS))
        has_functions = any(targets_in(reference.setup.get("checks", {})))
        e.has_unchanged_check_function = has_functions and not changes.to("reducer")
        e.can_run_old_version = arms.has_old_code(reference, changes)
        written = arms.environment.case["spec"]
        e.has_new_judged_text = arms.today.kind.is_written(written) and any(
            without_literals(written.get(key)) != arms.today.spec.get(key)
            for key in set(changes.to("inputs")).intersection(arms.today.kind.openings)
        )

    def _note_reference(self, reference: Reference, recorded: JsonObject) -> None:
        arms, e, frozen = self.arms, self.evidence, reference.setup
        e.reference, e.may_never_have_passed = reference.name, reference.presumed
        e.is_checkout, e.has_frozen_answer = bool(reference.probe), "briefs" in frozen
        e.has_stand_ins = bool(personal.stand_ins_in([frozen.get("output"), frozen.get("briefs")]))
        is_npms = bool(frozen.get("npm"))
        e.is_stale = not is_npms and arms.record.last_pass_was_neither(frozen, arms.setup)
        e.lacks_old_checks = is_npms and not total(self.record.of(arms.setup))[0]
        masked = masked_settings_key(arms.environment)
        e.has_new_masked_setting = recorded.get("masked", masked) != masked
        builds_prompt = '"exec:' in as_text(arms.environment.case["spec"])
        has_passed = total(self.own_record())[0]
        e.may_have_run_todays_code = e.is_checkout and builds_prompt and not has_passed
        if "model" in frozen and "model" in self.attempt:
            self.figures["servedModel"] = {"was": frozen["model"], "now": self.attempt["model"]}

    def _files_of(self, role: str) -> Files:
        todays, reference = self.arms.setup["files"].get(role), self.arms.reference
        known = self.record.files_that_passed(role)
        if reference and not reference.presumed and role in reference.setup.get("files", {}):
            known.append(reference.setup["files"][role])
        if todays is None or todays in known:
            return Files.SAME
        return Files.CHANGED if known else Files.UNKNOWN

    def own_record(self) -> list[Tally]:
        todays = [] if self.changes.diffs else [self.arms.setup]
        return self.record.of(self.reference.setup if self.reference else self.arms.setup, *todays)
