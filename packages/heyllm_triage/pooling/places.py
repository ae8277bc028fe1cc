"""Says where each case of a pool was edited, so that the cases behind one edit are one group."""

import functools
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from heyllm_core.kinds import origins
from heyllm_core.model.cases import is_tapped
from heyllm_core.text import encoding, jsontext
from heyllm_triage.pooling.member import Edit, Place
from heyllm_triage.standing import Standing

NEW_PROVIDER: Edit = (Place("a provider"),)
_FEWEST_ALIKE = 8  # cases, for equal changes within a suite file to count as an edit of their own
_CODE = {"code": "the provider's code", "reducer": "a reducer's code"}
_TOOLING = {"vars": "the variables of a $check", "price": "a price"}


def edits_of(standings: Sequence[Standing]) -> list[Edit]:
    text_of = functools.cache(_text_of)
    found = [_edit_of(standing, text_of) for standing in standings]
    alike = Counter(place for edit in found for place in edit)

    def merged(place: Place) -> Place:
        return place if alike[place] >= _FEWEST_ALIKE else Place(place.name)

    edits = [tuple(sorted(set(map(merged, edit)))) for edit in found]
    commonest = Counter(filter(None, edits)).most_common(1)
    # A case without a baseline can show that it was edited, but not where.
    guess = commonest[0][0] if commonest else (Place("cases without a baseline"),)
    is_widespread = bool(commonest) and 2 * commonest[0][1] > len(edits)

    def may_be_edited(standing: Standing) -> bool:
        if is_tapped(standing.environment.case) and not standing.reference:
            return is_widespread  # It runs the same app as the others.
        return bool(sum(standing.usual.tally)) and not standing.usual.is_todays

    return [
        edit or (guess if may_be_edited(standing) else ())
        for edit, standing in zip(edits, standings, strict=True)
    ]


def _edit_of(standing: Standing, text_of: Callable[[Path], str]) -> Edit:
    changes, usual = standing.changes(judged=standing.has_judge), standing.usual
    if changes.to("providers"):
        return () if usual.is_todays and usual.is_firm else NEW_PROVIDER
    if standing.reference and not changes.diffs and standing.edits(standing.reference, changes):
        return (Place("the provider's code or data"),)
    return tuple(
        place
        for name, diff in changes.diffs.items()
        for place in [*standing.places(name)] or [_place(standing, name, diff, text_of)]
    )


def _place(standing: Standing, name: str, diff: list[str], text_of: Callable[[Path], str]) -> Place:
    section, _, part = name.partition(".")
    if section in _CODE:
        return Place(_CODE[section])
    if section == "tooling":
        return Place(_TOOLING.get(part, part))
    environment = standing.environment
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
