"""A case, red or green, beside the version of it that last passed. Nothing here asks a model."""

from collections.abc import Iterator
from dataclasses import replace

from heyllm_core.identity.code import is_users_own
from heyllm_core.identity.project_files import files_by_role
from heyllm_core.identity.setup import BEHIND_CHECKS, setup_of
from heyllm_core.model.cases import GRADERS, has_grader, is_tapped, side_of, subject_of
from heyllm_core.model.records import Result
from heyllm_core.model.results import case_of, telling_attempt
from heyllm_core.model.status import Status
from heyllm_core.model.steps import calls_in
from heyllm_core.model.turns import user_messages
from heyllm_core.model.values import JsonObject
from heyllm_core.probing.probes import Probe
from heyllm_core.runtime.environment import CaseEnvironment
from heyllm_core.store.misses import Misses
from heyllm_core.suite.endpoints import is_endpoint
from heyllm_triage import findings, usual
from heyllm_triage.bisect.edits import Versions
from heyllm_triage.changes import Changes
from heyllm_triage.pooling.member import Place
from heyllm_triage.record import TrackRecord
from heyllm_triage.references import NoReference, Reference, References

_NAME_A_MODEL = ("kind", "model", "baseUrl", "url", "command", "args", "function")


def involves_a_model(result: Result) -> bool:
    """False if the result came before any call, or from an app's own answer."""
    if not case_of(result).get("providers") or "resolved" not in result:
        return False
    asked = subject_of(result["case"]) is not None
    return any(
        "judgments" in a or (asked and "finish" in a) or calls_in(a.get("steps", ()))
        for a in result.get("attempts", ())
    )


def drops_in(result: Result) -> int:
    """How many attempts failed only because their score fell too far below the baseline."""
    return sum(
        attempt.get("status") == Status.FAIL
        and {failure["path"] for failure in attempt.get("failures", ())} == {"baseline"}
        for attempt in result.get("attempts", ())
    )


class Standing:
    def __init__(
        self, result: Result, environment: CaseEnvironment, run: str, references: References
    ) -> None:
        self.result = result
        self.environment = environment
        self.record = TrackRecord(result, environment, run)
        self.setup: JsonObject = setup_of(result, environment) | {
            "files": files_by_role(environment)
        }
        # A probe's score is held to the baseline only if that is what made the case red.
        self.is_red_by_drop = drops_in(result) > 0
        self.today = Probe(
            environment.case | {"root": str(environment.root)},
            result["resolved"] | {"baseline": self.is_red_by_drop},
        )
        self.reference: Reference | None = None
        self.why_no_reference = ""
        try:
            self.reference = self._find_reference(references)
        except NoReference as error:
            self.why_no_reference = str(error)
        self.usual = usual.Usual()
        # What a simulated user said in this run, and when the case last passed.
        self.said: list[str] = []
        self.said_then: list[str] = []
        if self.today.kind.simulation(self.today.spec) is None:
            self.usual = self._usual(references.baseline(environment))
        else:  # Its usual rate depends on the simulator too, and so can show no fall.
            self._fix_what_the_user_says()

    def _find_reference(self, references: References) -> Reference:
        kind = self.today.kind
        # Without old calls, nothing can tell the code of such a program from its model.
        if is_tapped(self.environment.case) and kind.may_hide_a_model and not self.has_judge:
            raise NoReference("only a baseline holds the calls of a tapped program")
        return references.find(self.environment, self.setup, self.record)

    def _fix_what_the_user_says(self) -> None:
        self.said = user_messages(telling_attempt(self.result))
        if self.reference:
            self.said_then = user_messages({"turns": self.reference.setup.get("output", [])})
        self.today = self.today.saying(self.said_then or self.said)

    def _usual(self, baseline: Reference | None) -> usual.Usual:
        # After many runs on a new provider, the rate that was recorded on the old one is no guide.
        if self.changes(judged=self.has_judge).to("providers"):
            own = usual.from_history(self.record, self.setup, None)
            if own.is_todays and own.is_firm:
                return own
        miss = Misses(self.environment.root / ".heyllm").get(self.result["id"])
        frozen = baseline.setup if baseline else None
        old = self.reference.setup if self.reference else None
        recorded = usual.as_recorded(frozen, miss, self.setup, self.today.spec)
        if recorded and miss and is_tapped(self.environment.case):
            # Left out, the cases that failed then would make the usual rate seem too high.
            return recorded._replace(is_todays=True)
        return recorded or usual.from_history(self.record, self.setup, old)

    def changes(self, *, judged: bool) -> Changes:
        if self.reference is None:
            return Changes({})
        return Changes.between(self.reference.setup, self.setup, self.today.spec, judged=judged)

    def old(self, reference: Reference) -> Probe:
        frozen = reference.setup
        checks = self.setup["checks"] if frozen.get("npm") else frozen["checks"]
        old = reference.probe or self.today.rebuilt(frozen["inputs"], checks)
        if self.said:
            old = old.with_simulator_of(self.today).saying(self.said_then or self.said)
        return replace(old, spec=old.spec | {"baseline": self.is_red_by_drop})

    def edits(self, reference: Reference, changes: Changes) -> list[str]:
        edits = changes.to("inputs", "checks", *BEHIND_CHECKS, "code")
        if reference.probe and self.has_own_code and not edits:
            return ["the provider's code or data"]  # only running the checkout can tell
        return edits

    def has_old_code(self, reference: Reference, changes: Changes) -> bool:
        """Only a checkout has the provider's old code."""
        return bool(reference.probe or not changes.to("code"))

    def versions(
        self, old: Probe, today: Probe, changes: Changes, *, by_line: bool = True
    ) -> Versions:
        assert self.reference
        return Versions(old, today, with_code=self._needs_old_code(self.reference, changes))

    def places(self, name: str) -> Iterator[Place]:
        """Where the change of this name was made, if that is outside the suite."""
        return iter(())

    def name_of_model(self, side: str) -> str:
        calls = calls_in(telling_attempt(self.result).get("steps", ()))
        if calls and side not in GRADERS:
            return calls[-1]["model"]
        providers = self.environment.case["providers"]
        settings = next(
            (each for role, each in providers.items() if side_of(role) == side),
            next(iter(providers.values())),
        )
        return str(settings.get("model") or settings.get("name", ""))

    def rivals_of_a_new_provider(self, changes: Changes) -> tuple[str, ...]:
        """The old provider is not asked, so these other causes are not ruled out."""
        assert self.reference
        is_edited = bool(self.edits(replace(self.reference, probe=None), changes))
        is_same_model = self._keeps_its_model(changes)
        return (findings.ALSO_EDITED,) * is_edited + (findings.SAME_MODEL,) * is_same_model

    def _keeps_its_model(self, changes: Changes) -> bool:
        assert self.reference
        old, new = self.reference.setup["providers"], self.setup["providers"]
        return all(
            old[role].get(key) == new[role].get(key)
            for role in changes.to("providers")
            for key in _NAME_A_MODEL
        )

    def _needs_old_code(self, reference: Reference, changes: Changes) -> bool:
        """Whether the old version runs in a checkout whose code may differ."""
        return bool(reference.probe and (self.has_own_code or changes.to(*BEHIND_CHECKS)))

    @property
    def sees_the_model(self) -> bool:
        """Whether a probe can tell the model from what stands before it."""
        return not self.today.kind.calls_server

    @property
    def has_own_code(self) -> bool:
        return is_users_own(subject_of(self.environment.case) or {})

    @property
    def asks_a_running_app(self) -> bool:
        """Whether its subject is an endpoint that we do not start."""
        return is_endpoint(subject_of(self.environment.case) or {}) and not self.has_own_code

    @property
    def has_judge(self) -> bool:
        return has_grader(self.environment.case)

    @property
    def grader_at_fault(self) -> str:
        """The role of the one that failed it."""
        paths = [failure["path"] for failure in telling_attempt(self.result).get("failures", ())]
        is_unlike = bool(paths) and all(path.endswith("similarTo") for path in paths)
        return "embedder" if is_unlike or "judge" not in self.setup["providers"] else "judge"
