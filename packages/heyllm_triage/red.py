"""One red result on its way to a triage record."""

from collections.abc import Callable
from functools import partial

from heyllm_core.cli import lifecycle
from heyllm_core.errors import Refusal, Unverified
from heyllm_core.model.records import Result
from heyllm_core.model.triage import Culprit, Group, Triage
from heyllm_core.model.usage import Usage
from heyllm_core.probing.inference import SURE
from heyllm_core.probing.trials import Undecided
from heyllm_core.text import secrets
from heyllm_triage import context
from heyllm_triage.apps.standing import AppStanding
from heyllm_triage.findings import Finding
from heyllm_triage.investigation import Investigation
from heyllm_triage.pooling.member import Edit, Place

_NO_CAUSE = ("inconclusive", "no-snapshot")


class Red:
    def __init__(self, result: Result) -> None:
        self.result = result
        self.investigation: Investigation  # set unless a finding says why there can be none
        self.finding: Finding | None = None
        self.is_certain = True  # false where something besides its own probes leaves a doubt
        self.is_shared = False  # the finding rests on the evidence of its group
        self.blames: Edit = ()
        self.group: Group | None = None
        self.culprit: Culprit | None = None
        self.further_usage = Usage()  # of probes that were sent to greens

    def attempt(self, step: Callable[[], Finding | None]) -> None:
        """Take a step's finding, if it has one. A step that fails is a finding too."""
        try:
            self.finding = step() or self.finding
        except Undecided as error:
            self.finding = Finding("inconclusive", str(error))
        except Unverified as error:
            self.finding = Finding("inconclusive", f"a probe could not be checked: {error.message}")
        except Exception as error:
            reason = str(error) if isinstance(error, Refusal) else lifecycle.describe_bug(error)
            self.finding = Finding("inconclusive", secrets.mask(reason))

    def weigh_context(self) -> None:
        if not self.finding or not hasattr(self, "investigation"):
            return
        case, verdict = self.investigation, self.verdict
        if isinstance(case.standing, AppStanding):  # Its context is among its requests.
            return
        self.attempt(partial(context.weigh, self.finding, case.standing, case.trials))
        if self.verdict == "your-change" != verdict:
            self.is_shared, self.blames = False, (Place("what the app retrieves"),)

    def add_caveat(self, caveat: str) -> None:
        assert self.finding
        self.finding = self.finding._replace(caveats=(*self.finding.caveats, caveat))

    @property
    def verdict(self) -> str | None:
        return self.finding.verdict if self.finding else None

    def record(self) -> Result:
        """With its triage, if that got as far as a finding."""
        return self.result | {"triage": self._triage(self.finding)} if self.finding else self.result

    def _triage(self, finding: Finding) -> Triage:
        triage: Triage = {
            "verdict": finding.verdict,
            "confidence": "low",
            "scope": "group" if self.group else "case",
            "reason": "; ".join([finding.reason, *finding.caveats]),
            "evidence": {},
        }
        if hasattr(self, "investigation"):
            trials = self.investigation.trials
            triage["evidence"] = trials.evidence
            triage["usage"] = (trials.probe_runner.usage + self.further_usage).record()
            if not finding.caveats and finding.verdict not in _NO_CAUSE:
                is_sure = self.is_certain and (self.is_shared or trials.probability >= SURE)
                triage["confidence"] = "high" if is_sure and not finding.is_hedged else "medium"
        if self.group:
            triage["group"] = self.group
        if self.culprit:
            triage["culprit"] = self.culprit
        return triage
