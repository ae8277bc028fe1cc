"""Makes one case for each of `variants`, and for each provider where several are listed."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from heyllm_core.kinds.kind import Kind
from heyllm_core.matchers.functions import target_of
from heyllm_core.model.cases import Variant
from heyllm_core.suite.overlay import merged
from heyllm_core.suite.templates import KeyPath, Role, dotted, replaced, strings
from heyllm_lint.model import SuiteCase
from heyllm_lint.problems import Place, Problem, Problems

_PATHS = ("module", "cwd", "dispatch.module", "dispatch.cwd")
_THE_SAME_FOR_ALL = ("name", "dataset", "variants")


@dataclass
class LaidOver(Place):
    """A case with a variant laid over it. A problem points to whichever of the two holds it."""

    case: Place | None = None
    variant: Place | None = None

    def problem(self, path: KeyPath, message: str) -> Problem:
        assert self.case and self.variant
        for own in (path, path[1:]) if path[:1] == ("input",) else (path,):
            if _holds(self.variant.value, own[:2]):
                return self.variant.problem(own, message)
        return self.case.problem(path, message)


def _holds(value: Any, path: KeyPath) -> bool:
    for step in path:
        if not isinstance(value, dict):
            return value is not None  # It has replaced all that was there.
        if step not in value:
            return False
        value = value[step]
    return bool(path)


def places_of(
    case: Place, inherited: Place | None, kind: Kind, problems: Problems
) -> dict[str, Place]:
    """The case under each variant, by name; or only itself, under the empty name."""
    holder = case.child("variants") if "variants" in case.value else inherited
    if holder is None or not _is_well_formed(holder.value):  # The schema reports that.
        return {"": case}
    places: dict[str, Place] = {}
    for name in holder.value:
        variant, written = holder.child(name), case.value
        for key, item in (variant.value or {}).items():
            if key in _THE_SAME_FOR_ALL:
                problems.error(
                    variant, (key,), "is the same for every variant; move it to the case"
                )
                continue
            overlay = item
            for step in reversed(kind.place_of_input((key,))):
                overlay = {step: overlay}
            written = merged(written, _seen_from(case, variant, overlay, kind))
        places[name] = LaidOver(case.file, written, case.at, case, variant)
    return places


def _is_well_formed(variants: Any) -> bool:
    overlays = list(variants.values()) if isinstance(variants, dict) else []
    return bool(overlays) and all(isinstance(each, dict | None) for each in overlays)


def _seen_from(case: Place, variant: Place, overlay: Any, kind: Kind) -> Any:
    """Paths start at the file that holds them, but exec knows only the folder of the case."""
    way = os.path.relpath(variant.file.parent, case.file.parent)
    for path, text in list(strings(overlay)) if way != "." else ():
        ref = kind.ref_at(path, text)
        if ref and ref.scheme == "file":
            overlay = replaced(overlay, path, f"file:{os.path.join(way, ref.target)}")
        elif kind.role_at(path) is Role.MEDIA or _is_code(path, text):
            overlay = replaced(overlay, path, os.path.join(way, text))
    return overlay


def _is_code(path: KeyPath, text: str) -> bool:
    if path[-1] == "$check":
        return target_of(text) is not None
    return dotted(path) in _PATHS


def labels_of(case: SuiteCase, name: str) -> dict[str, str | None]:
    """What follows the @ for each case that this one stands for, with the provider of each."""
    role = case.layer.kind.model_role
    if not role or not isinstance(case.spec.get(role), list):
        return {name: None}
    return {f"{name}@{each}" if name else each: each for each in case.spec[role]}


def expand(case: SuiteCase, name: str, among: Sequence[str]) -> Iterator[SuiteCase]:
    """`name` is that of its variant, if it has one. `among` has the labels of all its siblings."""
    labels = labels_of(case, name)
    if labels == {"": None}:
        yield case
        return
    for label, provider in labels.items():
        siblings = list(among if label in among else labels)
        variant: Variant = {"of": case.id, "provider": label, "among": siblings}
        yield replace(
            case,
            name=f"{case.name}@{label}",
            spec=case.spec | ({str(case.layer.kind.model_role): provider} if provider else {}),
            variant=variant | {"name": name} if name else variant,
            template=case.template or case,
            needs={},
        )
