"""Gets the cases of the two sides from heyllm-lint."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from heyllm_core.cli import programs
from heyllm_core.errors import Refusal, suggest
from heyllm_core.model.cases import Case, tap_roles
from heyllm_core.model.values import JsonObject
from heyllm_core.runtime.environment import Environments
from heyllm_core.store import git
from heyllm_core.store.checkout import Checkout

_FILTERS = ("only", "grep", "id", "id_file", "tags", "exclude_tag")


class Sides(NamedTuple):
    names: tuple[str, str]
    old: dict[str, Case]
    new: dict[str, Case]  # those that were selected
    gone: list[str]  # the ids that only the old side has
    checkout: Checkout | None = None
    moved: JsonObject | None = None  # the provider whose calls the tap takes to the new one


def of_ref(ref: str, options: Mapping[str, Any]) -> Sides:
    new = _lint(options)
    first = next(iter(new.values()))
    root = Path(first["root"])
    if any(case["root"] != first["root"] for case in new.values()):
        raise Refusal("these test files belong to several projects; compare one at a time")
    name = f"{ref} ({git.commit_of(ref, root)[:7]})"
    checkout = Checkout(ref, root)
    paths = (checkout.path_of(Path(target)) for target in options["test"])
    targets = [os.path.relpath(path, checkout.root) for path in paths if path.exists()]
    if options["test"] and not targets:
        raise Refusal(f"{ref} has none of these test files")
    old = _live(checkout.cases(first, targets, quiet=False))
    is_filtered = any(options[key] for key in _FILTERS)
    whole = _lint({k: v for k, v in options.items() if k not in _FILTERS}) if is_filtered else new
    gone = [case for case in old if case not in whole]
    return Sides((name, "the working tree"), old, new, gone, checkout)


def of_two(old: str, new: str, options: Mapping[str, Any]) -> Sides:
    """Two variants, or else two providers."""
    selected = _lint(options)
    cases = [case for case in selected.values() if "name" in case.get("variant", ())]
    names = {case["variant"]["name"] for case in cases}
    if names.isdisjoint((old, new)):
        return _of_providers(old, new, selected, options)
    for name in {old, new} - names:
        raise Refusal(f"no selected case has the variant '{name}'; {suggest(name, names)}")
    before, after = (
        {_shared_id(case): case for case in cases if case["variant"]["name"] == name}
        for name in (old, new)
    )
    gone = [case for case in before if case not in after]
    return Sides((old, new), before, after, gone)


def _shared_id(case: Case) -> str:
    """Its id without its variant."""
    variant = case["variant"]
    return variant["of"] + variant["provider"].removeprefix(variant["name"])


def _of_providers(
    old: str, new: str, selected: dict[str, Case], options: Mapping[str, Any]
) -> Sides:
    for case in selected.values():
        for role in (role for role in tap_roles(case) if case["providers"][role]["name"] == old):
            after = _lint({**options, "subject": new, "in_place_of": old})
            model = Environments().of(case).filled(case["providers"][role]["model"])
            return Sides((old, new), selected, after, [], moved={"name": old, "model": model})
    before, after = (_lint({**options, "subject": name}) for name in (old, new))
    return Sides((old, new), before, after, [])


def _lint(options: Mapping[str, Any]) -> dict[str, Case]:
    stream = programs.lint({**options, "json": False}, "--", *options["test"])
    if stream is None:
        raise Refusal("there is nothing to compare until the suite can run")
    if not (cases := _live(programs.cases_in(stream))):
        raise Refusal("every selected case is skipped, so there is nothing to compare")
    return cases


def _live(cases: dict[str, Case]) -> dict[str, Case]:
    return {name: case for name, case in cases.items() if not case.get("skip")}
