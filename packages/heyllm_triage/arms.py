"""The two versions of a case that triage asks: today's, and the one that last passed.

A plain model and a tapped app differ only in how the old one is built.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from heyllm_core.exchange import fresh_values
from heyllm_core.experiments.engine import Engine
from heyllm_core.experiments.old_replies import OnOldReplies
from heyllm_core.experiments.probes import Probe
from heyllm_core.experiments.requests import Comparison, Difference
from heyllm_core.identity.code import is_users_own
from heyllm_core.identity.project_files import files_by_role, files_hash
from heyllm_core.identity.requests import in_step
from heyllm_core.identity.setup import BEHIND_CHECKS, setup_of, surroundings_key
from heyllm_core.kinds.repeating import may_probe
from heyllm_core.model.calls import TOOL_RESULT, named_parts
from heyllm_core.model.cases import GRADERS, has_grader, is_tapped, side_of, subject_of, tap_roles
from heyllm_core.model.recorded import usual_of
from heyllm_core.model.records import Result
from heyllm_core.model.results import case_of, fails_only_by_a_drop, steps_in, telling_attempt
from heyllm_core.model.status import Status
from heyllm_core.model.steps import Step, calls_in
from heyllm_core.model.turns import user_messages
from heyllm_core.model.values import JsonObject
from heyllm_core.runtime.environment import CaseEnvironment
from heyllm_core.store import recorded_code
from heyllm_core.store.entries import Entry, asks_in, entry_of, with_values_of
from heyllm_core.suite.endpoints import is_endpoint
from heyllm_core.text import jsontext
from heyllm_core.text.words import changed_lines
from heyllm_triage.bisect.edits import AppMixes, Mixes
from heyllm_triage.references import (
    Changes,
    NoReference,
    Reference,
    References,
    TrackRecord,
    Usual,
    baseline_in,
    usual_as_recorded,
    usual_from_history,
)
from heyllm_triage.study import Place
from heyllm_triage.wording import noun_for, tool_in

_NAME_A_MODEL = ("kind", "model", "baseUrl", "region", "url", "command", "args", "function")
_ASKED_MODEL = "providers.model that the app asks for"
_BEHIND_THE_TAP = "providers.provider behind the tap"
_PATH = "the app's path"
_ADDRESS = ("kind", "baseUrl", "region", "headers", "apiVersion")  # The app chooses all else.


def involves_a_model(result: Result) -> bool:
    """False if the result came before any call, or from an app's own answer."""
    if not case_of(result).get("providers") or "resolved" not in result:
        return False
    asked = subject_of(result["case"]) is not None
    return any(
        a.get("crashed")
        or "judgments" in a
        or (asked and "finish" in a)
        or calls_in(a.get("steps", ()))
        for a in result.get("attempts", ())
    )


def drops_in(result: Result) -> int:
    """How many attempts failed only because their score fell too far below the baseline."""
    return sum(map(fails_only_by_a_drop, result.get("attempts", ())))


def recorded_entry(result: Result, environment: CaseEnvironment) -> Entry | None:
    asks = asks_in(telling_attempt(result), result)
    return entry_of(setup_of(result, environment), result["resolved"], environment, asks=asks)


class Arms:
    """A case, red or green, beside the version of it that last passed."""

    def __init__(
        self, result: Result, environment: CaseEnvironment, run: str, references: References
    ) -> None:
        self.result = result
        self.environment = environment
        self.record = TrackRecord(result, environment, run)
        self.setup: JsonObject = setup_of(result, environment) | {
            "files": files_by_role(environment)
        }
        self.entry = recorded_entry(result, environment)
        # A probe's score is held to the baseline only if that is what made the case red.
        self.is_red_by_drop = drops_in(result) > 0
        today = Probe.of(result, environment)
        self.today = replace(today, spec=today.spec | {"baseline": self.is_red_by_drop})
        self.reference: Reference | None = None
        self.why_no_reference = ""
        try:
            self.reference = self._find_reference(references)
        except NoReference as error:
            self.why_no_reference = str(error)
        self.usual = Usual()
        # What a simulated user said in this run, and when the case last passed.
        self.said: list[str] = []
        self.said_then: list[str] = []
        if self.today.kind.simulation(self.today.spec) is None:
            self.usual = self._usual()
        else:  # Its usual rate depends on the simulator too, and so can show no fall.
            self._fix_what_the_user_says()

    def _find_reference(self, references: References) -> Reference:
        kind = self.today.kind
        # Without old calls, nothing can tell the code of such a program from its model.
        if is_tapped(self.environment.case) and kind.may_hide_a_model and not self.has_judge:
            raise NoReference("only a baseline holds the calls of a tapped program")
        return references.find(self.environment, self.setup, self.record, self.entry)

    def _fix_what_the_user_says(self) -> None:
        self.said = user_messages(telling_attempt(self.result))
        if self.reference:
            self.said_then = user_messages({"turns": self.reference.setup.get("output", [])})
        self.today = self.today.saying(self.said_then or self.said)

    def _usual(self) -> Usual:
        # After many runs on a new provider, the rate that was recorded on the old one is no guide.
        if self.changes(judged=self.has_judge).to("providers"):
            own = usual_from_history(self.record, self.setup, None)
            if own.is_todays and own.is_firm:
                return own
        old = self.reference.setup if self.reference else None
        recorded = usual_as_recorded(self.entry, self.setup)
        if recorded and self._recorded_red and is_tapped(self.environment.case):
            # Left out, the cases that failed then would make the usual rate seem too high.
            return recorded._replace(is_todays=True)
        return recorded or usual_from_history(self.record, self.setup, old)

    @property
    def _recorded_red(self) -> JsonObject | None:
        return self.entry.stored.value.get("red") if self.entry else None

    def changes(self, *, judged: bool) -> Changes:
        if self.reference is None:
            return Changes({})
        return Changes.between(self.reference.setup, self.setup, self.today.spec, judged=judged)

    def old(self, reference: Reference) -> Probe:
        frozen = reference.setup
        checks = self.setup["checks"] if frozen.get("npm") else frozen["checks"]
        if reference.probe:
            old = reference.probe.beside(self.today)
        else:
            old = self.today.rebuilt(frozen["inputs"], checks)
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

    def mixes(self, old: Probe, today: Probe, changes: Changes, *, by_line: bool = True) -> Mixes:
        assert self.reference
        return Mixes(old, today, with_code=self._needs_old_code(self.reference, changes))

    def places(self, name: str) -> Iterator[Place]:
        """Where the change of this name was made, if that is outside the suite."""
        return iter(())

    def name_of_model(self, side: str) -> str:
        calls = calls_in(steps_in(self.result))
        if calls and side not in GRADERS:
            return calls[-1]["model"]
        providers = self.environment.case["providers"]
        settings = next(
            (each for role, each in providers.items() if side_of(role) == side),
            next(iter(providers.values())),
        )
        return str(settings.get("model") or settings.get("name", ""))

    def keeps_its_model(self, changes: Changes) -> bool:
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


class AppArms(Arms):
    """The old version of a tapped case is today's app, with its old requests put back in flight."""

    has_own_code = asks_a_running_app = False  # The tap sees past both.
    sees_the_model = True

    def __init__(
        self,
        result: Result,
        environment: CaseEnvironment,
        run: str,
        references: References,
        engine: Engine,
    ) -> None:
        self._engine, self._references = engine, references
        self._changes: dict[bool, Changes] = {}
        super().__init__(result, environment, run, references)
        # The history does not know the versions of an app apart.
        self.record = self.record.emptied()

    def _find_reference(self, references: References) -> Reference:
        baseline = baseline_in(self.entry, self.setup, self.environment)
        assert baseline
        steps, old = steps_in(self.result), baseline.setup
        self.frozen: JsonObject = with_values_of(steps, old, old["calls"], self.environment.case)
        self.old_calls: list[Step] = self.frozen["calls"]
        return replace(baseline, setup=self.frozen)

    def _usual(self) -> Usual:
        if red := self._recorded_red:
            return Usual(usual_of(red) or (0, 0), is_todays=True, is_firm=True)
        tally = usual_of(self.frozen)
        is_todays = not self.changes(judged=self.has_judge).diffs
        return Usual(tally, is_todays, is_firm=True) if tally else Usual()

    @cached_property
    def replay(self) -> OnOldReplies:
        """The app is run only if this run cannot tell. May raise Unverified."""
        live = steps_in(self.result)
        own = Comparison.of_a_live_run(self.old_calls, live, self.today.spec)
        is_whole = len(own.requests) == len(calls_in(self.old_calls)) == len(calls_in(live))
        is_as_it_was = is_whole and not own.differences and not own.detours
        is_needless = is_as_it_was and self.result["status"] == Status.PASS
        has_new_provider = own.models or self._in_the_suite(judged=False).to("providers")
        if is_needless or has_new_provider or not may_probe(self.today.case):
            return OnOldReplies(own)
        return OnOldReplies.of(self.old_case, self.old_calls, live, self._engine)

    @cached_property
    def old_case(self) -> Probe:
        """A request to a server is frozen as it was written, and so cannot be sent again."""
        assert self.reference
        if self.today.kind.calls_server:
            return self.today
        old = super().old(self.reference)
        ignored = self.today.spec.get("fingerprintIgnore")
        return replace(old, spec=old.spec | {"fingerprintIgnore": ignored}) if ignored else old

    @property
    def has_same_files(self) -> bool:
        return bool(self.frozen.get("appFiles") == files_hash(self.environment))

    @property
    def is_started_the_same(self) -> bool:
        now = surroundings_key(self.environment)
        return bool(self.frozen.get("startedWith", now) == now)

    def changes(self, *, judged: bool) -> Changes:
        if judged not in self._changes:
            comparison = self.replay.comparison
            diffs = self._in_the_suite(judged=judged).diffs
            if comparison.models:
                diffs[_ASKED_MODEL] = comparison.models[0].lines
            diffs |= {name_of(each): each.lines for each in comparison.distinct}
            if self.replay.obstacles:
                diffs[_PATH] = self.replay.obstacles
            self._changes[judged] = Changes(diffs)
        return self._changes[judged]

    def _in_the_suite(self, *, judged: bool) -> Changes:
        diffs = super().changes(judged=judged).diffs
        diffs = {name: lines for name, lines in diffs.items() if not name.startswith("code.")}
        for role in tap_roles(self.environment.case):
            then, now = (
                {key: value for key, value in settings.items() if key in _ADDRESS}
                for settings in (
                    side["providers"].get(role, {}) for side in (self.frozen, self.setup)
                )
            )
            if then and then != now:
                diffs[_BEHIND_THE_TAP] = changed_lines(then, now)
        return Changes(diffs)

    def old(self, reference: Reference) -> Probe:
        return self.old_case.patched(self.replay.comparison.patches())

    def edits(self, reference: Reference, changes: Changes) -> list[str]:
        own = [name for name in changes.diffs if name.startswith(("call ", _PATH))]
        return [*super().edits(reference, changes), *own]

    def has_old_code(self, reference: Reference, changes: Changes) -> bool:
        return not self.replay.obstacles

    def mixes(
        self, old: Probe, today: Probe, changes: Changes, *, by_line: bool = True
    ) -> AppMixes:
        assert self.entry
        commit = recorded_code.commit_of(self.entry.stored.write, self.environment)
        return AppMixes(old, today, self.replay.comparison, commit, by_line=by_line)

    def on_old_replies(self, probe: Probe, first: int | None = None) -> Probe:
        return probe.playing(self.old_calls, self.replay.comparison.fresh, first)

    def fresh_in(self, steps: list[Step]) -> set[str]:
        """What another run has where the baseline has a value that is fresh on each run."""
        then, now, fresh = calls_in(self.old_calls), calls_in(steps), self.replay.comparison.fresh
        pairs = ((named_parts(then[one]), named_parts(now[two])) for one, two in in_step(then, now))
        return {
            new
            for pair in pairs
            for old, new in fresh_values.between(*pair).items()
            if old in fresh
        }

    def old_code(self) -> Probe | None:
        """The app as it was recorded, if git has it and it can run beside today's."""
        if "port" in self.environment.case["layer"]["tap"] or not self.entry:
            return None
        old = self._references.code_behind(self.entry, self.environment)
        return old and old.beside(self.today)

    def playing_own_replies(self) -> Probe:
        steps = steps_in(self.result)
        probe = self.today.saying(self.said).playing(steps, self.fresh_in(steps)).unjudged()
        probe = probe.answered_by(steps)
        return replace(probe, spec=probe.spec | {"baseline": False})

    def keeps_its_model(self, changes: Changes) -> bool:
        is_same = not self.replay.comparison.models and not changes.to(_BEHIND_THE_TAP)
        return is_same and super().keeps_its_model(changes)

    def places(self, name: str) -> Iterator[Place]:
        if name == _PATH:
            is_own = self.replay.is_red and not self.replay.comparison.detours
            yield Place("the code after the model" if is_own else "the app's path")
        for each in (d for d in self.replay.comparison.distinct if name_of(d) == name):
            if each.part.startswith(TOOL_RESULT):
                yield Place(f"what `{tool_in(each)}` returns")
            else:
                changed = [line for line in each.lines if line[:1] in "+-"]
                noun = noun_for(each.part.partition(" (")[0])
                yield Place(f"the app's {noun}", jsontext.digest(changed))


def name_of(difference: Difference) -> str:
    return f"call {difference.call}: {difference.part}"
