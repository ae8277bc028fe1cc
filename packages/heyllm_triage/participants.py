"""The cases of a pool, red or green: a fair sample of them, with their counts and their arms."""

import functools
import heapq
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from heyllm_core import kinds
from heyllm_core.experiments.probes import Probe
from heyllm_core.experiments.sequential import Arm, Limits
from heyllm_core.identity.changes import provider_identity
from heyllm_core.identity.setup import BEHIND_CHECKS
from heyllm_core.kinds import origins
from heyllm_core.model.cases import is_tapped, side_of
from heyllm_core.model.records import Result
from heyllm_core.model.results import is_live, layer_of, tally_of
from heyllm_core.statistics import Tally
from heyllm_core.text import encoding, jsontext
from heyllm_triage.arms import Arms, drops_in
from heyllm_triage.bisect.edits import Mixes
from heyllm_triage.gate_findings import GateFindings, own_probes
from heyllm_triage.red import Red
from heyllm_triage.study import NOTHING, Edit, Member, Place

NEW_PROVIDER: Edit = (Place("a provider"),)
_FEWEST_ALIKE = 8  # cases, for equal changes within a suite file to count as an edit of their own
_CODE = {"code": "the provider's code", "reducer": "a reducer's code"}
_TOOLING = {"vars": "the variables of a $check", "price": "a price"}
_MOST_OF_A_LAYER = 1000


@dataclass(eq=False)
class Participant:
    arms: Arms
    red: Red | None
    weight: float  # how many cases it stands for; none if it is here only for being red
    member: Member = field(init=False)

    def join(self, edit: Edit, gate: GateFindings, *, is_whole_run: bool) -> None:
        """`is_whole_run` is false if results were filtered out, as greens may have been."""
        arms, reference = self.arms, self.arms.reference
        changes = arms.changes(judged=arms.has_judge)
        # Only a checkout has the old code, and nothing has the old provider.
        has_checkout = bool(reference and reference.probe)
        gone = ("providers",) if has_checkout else ("providers", *BEHIND_CHECKS)
        is_runnable = reference and arms.has_old_code(reference, changes)
        # A simulated user said other things in the run than probes replay.
        is_fair = is_whole_run and self.weight and is_live(arms.result) and not arms.said
        self.member = Member(
            is_red=self.is_open,
            seen=_tally_without_drops(arms.result) if is_fair else NOTHING,
            past=arms.usual.tally,
            edit=edit,
            has_old=bool(
                reference
                and is_runnable
                and arms.edits(reference, changes)
                and not changes.to(*gone)
            ),
            past_is_todays=arms.usual.is_todays,
            is_sampled=bool(self.weight),
            limits=Limits.of(arms.environment.case.get("settings", {}).get("triage", {})),
        )
        if not arms.said and not arms.is_red_by_drop:
            self.member.take_over(gate.spread(arms.result), own_probes(arms.result))

    @property
    def is_open(self) -> bool:
        """Whether it is a red that the pool's probes are to explain."""
        return bool(self.red and not self.red.verdict and not self.arms.is_red_by_drop)

    def version(self, arm: Arm) -> Probe:
        """Its score is not held to the baseline, which the usual rate knows nothing of."""
        reference = self.arms.reference
        probe = self.arms.old(reference) if reference and arm is Arm.OLD else self.arms.today
        return replace(probe, spec=probe.spec | {"baseline": False})

    def mixes(self, *, by_line: bool) -> Mixes:
        changes = self.arms.changes(judged=self.arms.has_judge)
        old, today = self.version(Arm.OLD), self.version(Arm.TODAY)
        return self.arms.mixes(old, today, changes, by_line=by_line)

    def frozen_output(self) -> Probe | None:
        reference = self.arms.reference
        return self.version(Arm.OLD).on_output_of(reference.setup) if reference else None


def _tally_without_drops(result: Result) -> Tally:
    drops = drops_in(result)
    passes, failures = tally_of(result)
    return passes + drops, failures - drops


def edits_of(all_arms: Sequence[Arms]) -> list[Edit]:
    """Where each case was edited, so that the cases behind one edit are one group."""
    text_of = functools.cache(_text_of)
    found = [_edit_of(arms, text_of) for arms in all_arms]
    alike = Counter(place for edit in found for place in edit)

    def merged(place: Place) -> Place:
        return place if alike[place] >= _FEWEST_ALIKE else Place(place.name)

    edits = [tuple(sorted(set(map(merged, edit)))) for edit in found]
    commonest = Counter(filter(None, edits)).most_common(1)
    # A case without a baseline can show that it was edited, but not where.
    guess = commonest[0][0] if commonest else (Place("cases without a baseline"),)
    is_widespread = bool(commonest) and 2 * commonest[0][1] > len(edits)

    def may_be_edited(arms: Arms) -> bool:
        if is_tapped(arms.environment.case) and not arms.reference:
            return is_widespread  # It runs the same app as the others.
        return bool(sum(arms.usual.tally)) and not arms.usual.is_todays

    return [
        edit or (guess if may_be_edited(arms) else ())
        for edit, arms in zip(edits, all_arms, strict=True)
    ]


def _edit_of(arms: Arms, text_of: Callable[[Path], str]) -> Edit:
    changes, usual = arms.changes(judged=arms.has_judge), arms.usual
    if changes.to("providers"):
        return () if usual.is_todays and usual.is_firm else NEW_PROVIDER
    if arms.reference and not changes.diffs and arms.edits(arms.reference, changes):
        return (Place("the provider's code or data"),)
    return tuple(
        place
        for name, diff in changes.diffs.items()
        for place in [*arms.places(name)] or [_place(arms, name, diff, text_of)]
    )


def _place(arms: Arms, name: str, diff: list[str], text_of: Callable[[Path], str]) -> Place:
    section, _, part = name.partition(".")
    if section in _CODE:
        return Place(_CODE[section])
    if section == "tooling":
        return Place(_TOOLING.get(part, part))
    environment = arms.environment
    ref = origins.ref_behind(environment.case, (part,))
    if ref and ref.scheme == "file":
        text = text_of(environment.root / ref.target)
        added = [line[1:].strip() for line in diff if line.startswith("+")]
        is_its_own = "{{" not in text or any(line and line in text for line in added)
        return Place(ref.target if is_its_own else f"{ref.target} or its variables")
    changed = [line for line in diff if line.startswith(("+", "-"))]
    layer = environment.case["layer"]["name"]
    return Place(f"`{part}` in layer {layer}", jsontext.digest(changed))


def _text_of(file: Path) -> str:
    try:
        return encoding.decode(file.read_bytes(), strict=False)
    except (OSError, ValueError):
        return ""


class Sample:
    """A case is drawn by the hash of its id, which has nothing to do with its result."""

    def __init__(self) -> None:
        self._heaps: dict[tuple[str, str], list[tuple[int, int, Result]]] = defaultdict(list)
        self._counts: Counter[tuple[str, str]] = Counter()
        self._arrivals = itertools.count()

    def add(self, result: Result) -> None:
        key = pool_key(result), layer_of(result)["name"]
        self._counts[key] += 1
        entry = -rank_of(result), next(self._arrivals), result
        if len(self._heaps[key]) < _MOST_OF_A_LAYER:
            heapq.heappush(self._heaps[key], entry)
        else:
            heapq.heappushpop(self._heaps[key], entry)

    def sizes(self) -> Counter[str]:
        """How many results each pool has in all."""
        sizes: Counter[str] = Counter()
        for (pool, _), size in self._counts.items():
            sizes[pool] += size
        return sizes

    def of(self, pool: str) -> Iterator[tuple[Result, float]]:
        """Each kept result, with the number of cases that it stands for."""
        for key, heap in self._heaps.items():
            for _, _, result in heap if key[0] == pool else ():
                yield result, self._counts[key] / len(heap)


def pool_key(result: Result) -> str:
    """Equal for cases that ask the same model and the same judge."""
    case = result["case"]
    asked = {
        side_of(role): provider_identity(settings) for role, settings in case["providers"].items()
    }
    return jsontext.digest([case.get("root"), kinds.of(case).calls_server, asked])


def rank_of(result: Result) -> int:
    return int(jsontext.digest(result["id"])[:12], 16)
