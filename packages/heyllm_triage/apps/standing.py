"""A tapped case beside its baseline. Its old version is today's app, with old parts put back."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from heyllm_core.identity.project_files import files_hash
from heyllm_core.model.calls import TOOL_RESULT
from heyllm_core.model.cases import tap_roles
from heyllm_core.model.records import Result
from heyllm_core.model.status import Status
from heyllm_core.model.steps import Step, calls_in
from heyllm_core.model.values import JsonObject
from heyllm_core.probing.old_replies import OnOldReplies, steps_in
from heyllm_core.probing.prober import may_probe
from heyllm_core.probing.probes import Probe
from heyllm_core.probing.requests import Comparison, Difference
from heyllm_core.probing.trials import ProbeRunner
from heyllm_core.runtime.environment import CaseEnvironment
from heyllm_core.store.misses import Misses, usual_of
from heyllm_core.text import jsontext
from heyllm_core.text.differences import changed_lines
from heyllm_triage.apps.versions import AppVersions
from heyllm_triage.changes import Changes
from heyllm_triage.pooling.member import Place
from heyllm_triage.references import Reference, References
from heyllm_triage.standing import Standing
from heyllm_triage.usual import Usual

_ASKED_MODEL = "providers.model that the app asks for"
_BEHIND_THE_TAP = "providers.provider behind the tap"
_PATH = "the app's path"
_ADDRESS = ("kind", "baseUrl", "headers", "apiVersion")  # The app chooses all else.


class AppStanding(Standing):
    has_own_code = asks_a_running_app = False  # The tap sees past both.
    sees_the_model = True

    def __init__(
        self,
        result: Result,
        environment: CaseEnvironment,
        run: str,
        references: References,
        runner: ProbeRunner,
    ) -> None:
        self._runner = runner
        self._changes: dict[bool, Changes] = {}
        super().__init__(result, environment, run, references)
        # The history does not know the versions of an app apart.
        self.record = self.record.emptied()

    def _find_reference(self, references: References) -> Reference:
        baseline = references.baseline(self.environment)
        assert baseline
        self.frozen: JsonObject = baseline.setup
        self.old_calls: list[Step] = baseline.setup["calls"]
        return baseline

    def _usual(self, baseline: Reference | None) -> Usual:
        if miss := Misses(self.environment.root / ".heyllm").get(self.result["id"]):
            return Usual(usual_of(miss) or (0, 0), is_todays=True, is_firm=True)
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
        if is_needless or has_new_provider or not may_probe(self.environment.case):
            return OnOldReplies(own)
        return OnOldReplies.of(self._old_case, self.old_calls, live, self._runner.watch)

    @cached_property
    def _old_case(self) -> Probe:
        """A request to a server is frozen as it was written, and so cannot be sent again."""
        assert self.reference
        if self.today.kind.calls_server:
            return self.today
        old = super().old(self.reference)
        ignored = self.today.spec.get("fingerprintIgnore")
        return replace(old, spec=old.spec | {"fingerprintIgnore": ignored}) if ignored else old

    @property
    def has_same_files(self) -> bool:
        return bool(self.frozen.get("app", {}).get("files") == files_hash(self.environment))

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
        return self._old_case.patched(self.replay.comparison.patches())

    def edits(self, reference: Reference, changes: Changes) -> list[str]:
        own = [name for name in changes.diffs if name.startswith(("call ", _PATH))]
        return [*super().edits(reference, changes), *own]

    def has_old_code(self, reference: Reference, changes: Changes) -> bool:
        return not self.replay.obstacles

    def versions(
        self, old: Probe, today: Probe, changes: Changes, *, by_line: bool = True
    ) -> AppVersions:
        return AppVersions(old, today, self.replay.comparison, by_line=by_line)

    def playing_own_replies(self) -> Probe:
        probe = self.today.saying(self.said).playing(steps_in(self.result)).unjudged()
        return replace(probe, spec=probe.spec | {"baseline": False})

    def _keeps_its_model(self, changes: Changes) -> bool:
        is_same = not self.replay.comparison.models and not changes.to(_BEHIND_THE_TAP)
        return is_same and super()._keeps_its_model(changes)

    def places(self, name: str) -> Iterator[Place]:
        if name == _PATH:
            is_own = self.replay.is_red and not self.replay.comparison.detours
            yield Place("the code after the model" if is_own else "the app's path")
        for each in (d for d in self.replay.comparison.distinct if name_of(d) == name):
            if each.part.startswith(TOOL_RESULT):
                yield Place(f"what `{tool_in(each)}` returns")
            else:
                changed = [line for line in each.lines if line[:1] in "+-"]
                noun = "system prompt" if each.part == "system" else each.part.partition(" (")[0]
                yield Place(f"the app's {noun}", jsontext.digest(changed))


def name_of(difference: Difference) -> str:
    return f"call {difference.call}: {difference.part}"


def tool_in(difference: Difference) -> str:
    return difference.part.removeprefix(TOOL_RESULT).partition(" (")[0]
