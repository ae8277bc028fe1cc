"""What could hide a fall, and so leaves no room for SAME, NO WORSE or BETTER.

Code in the checkout may not run as it did at the ref, and some cases cannot be asked in pairs.
"""

import itertools
import re
import tomllib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from heyllm_compare.pairing import Pairing, baseline_calls
from heyllm_compare.sides import Sides
from heyllm_core import kinds
from heyllm_core.experiments.engine import Engine
from heyllm_core.experiments.old_replies import asks_services_alike
from heyllm_core.experiments.probes import Probe
from heyllm_core.identity.code import is_users_own
from heyllm_core.kinds.repeating import FORBIDDEN, may_probe
from heyllm_core.model.calls import SERVICE
from heyllm_core.model.cases import Case, is_tapped, subject_of
from heyllm_core.model.status import Status
from heyllm_core.model.steps import READS, ServiceStep, Step, writes_in
from heyllm_core.store.checkout import Checkout
from heyllm_core.store.record import record_at
from heyllm_core.suite.endpoints import has_own_server
from heyllm_core.suite.templates import strings
from heyllm_core.text import jsontext
from heyllm_core.text.display import some

_PACKAGE_LIST = re.compile(
    r"(^|/)([\w.-]*(requirements|constraints)[\w./-]*\.(txt|in)|pyproject\.toml|setup\.(py|cfg)"
    r"|Pipfile|environment\.ya?ml|pylock[\w.]*\.toml|package(-lock)?\.json|npm-shrinkwrap\.json"
    r"|pnpm-lock\.yaml|[\w-]+\.lockb?)$"
)
_OF_THE_DOCS = re.compile(r"(^|[/_-])docs?[/._-]")
_OF_PACKAGES = re.compile(r"(?i)dependenc|overrides|resolutions|sources")
_MOST_TRIES, _TRIES_WITH_FILES = 8, 3
_FIX = "`heyllm run` tests those, and --only leaves them out here"


def runs_code(case: Case) -> bool:
    kind, spec = kinds.of(case), case["spec"]
    refs = (kind.ref_at(path, text) for path, text in strings(spec))
    has_a_command = any(ref and ref.scheme == "exec" for ref in refs)
    is_an_app = is_tapped(case) or is_users_own(subject_of(case) or {})
    return has_a_command or is_an_app or kind.reducer(spec) is not None


def has_other_packages(checkout: Checkout, cases: Sequence[Case]) -> str | None:
    """Why the old side of these cases may need other packages than are installed, if it may."""
    if not any(map(runs_code, cases)):
        return None
    lists = (n for n in checkout.changed if _PACKAGE_LIST.search(n) and not _OF_THE_DOCS.search(n))
    if changed := [name for name in lists if _lists_other_packages(*checkout.both_versions(name))]:
        return (
            f"{some(changed)} changed, but both sides run with the packages that are installed "
            "now; to test that change, record baselines before it and use `heyllm triage`"
        )
    return None


def _lists_other_packages(old: Path, new: Path) -> bool:
    """Two of the lists also hold settings and scripts, which do not count."""
    parsers: dict[str, Callable[[str], Any]] = {
        "pyproject.toml": tomllib.loads,
        "package.json": jsontext.loads,
    }
    if old.name not in parsers:
        return True
    try:
        before, after = (
            file.exists() and parsers[old.name](file.read_text("utf-8")) for file in (old, new)
        )
    except (OSError, ValueError):
        return True
    return list(_packages_in(before)) != list(_packages_in(after))


def _packages_in(table: Any) -> Iterator[tuple[str, Any]]:
    for key, value in sorted(table.items()) if isinstance(table, dict) else ():
        yield from [(key, value)] if _OF_PACKAGES.search(key) else _packages_in(value)


def needs_ignored_files(
    checkout: Checkout, never_passed: dict[str, Probe], engine: Engine
) -> str | None:
    """Whether old code failed only because the checkout lacks what git ignores.

    A case that fails steadily is tried with those files. The checkout is then of no further use.
    """
    if not never_passed or not (lacking := checkout.lacks()):
        return None
    if not (steady := _still_failing(never_passed, _MOST_TRIES, engine)):
        return None
    checkout.borrow_what_it_lacks()
    engine.restart()  # An app may have looked for the files as it started.
    mended = steady.keys() - _still_failing(steady, _TRIES_WITH_FILES, engine).keys()
    if not mended:
        return None
    return (
        f"the old code of {some(sorted(mended))} cannot be compared, so leave it out or commit "
        f"what it needs. It passes only with what git ignores: {some(lacking)}"
    )


def _still_failing(probes: dict[str, Probe], tries: int, engine: Engine) -> dict[str, Probe]:
    for _ in range(tries):
        results = engine.results_of([probe.record() for probe in probes.values()])
        pairs = zip(probes.items(), results, strict=True)
        probes = {name: probe for (name, probe), got in pairs if got["status"] != Status.PASS}
    return probes


def has_untried_writes(pairing: Pairing, engine: Engine) -> str | None:
    """A probe's write gets the recorded answer, which says nothing of a request that was edited."""
    for name, (_, new) in pairing.pairs.items() if engine.app_runs.withheld else ():
        old, unsent_in = baseline_calls(new.case) or [], partial(_unsent_in, new.case)
        if unsent_in(old):
            again = new.playing(old, ()).unjudged()
            if not asks_services_alike(old, engine.result_of(again), again, engine, unsent_in):
                return (
                    f"{name} now sends a service another write than was recorded, and compare "
                    "sends none; try it with `heyllm run`, and then `heyllm record`"
                )
        elif _has_a_frozen_write(new.case):
            return (
                f"the writes of {name} got frozen answers, and no baseline tells whether they are "
                "still the same; run `heyllm record`"
            )
    return None


def _guarded(case: Case) -> set[str]:
    """The services whose writes a probe does not send."""
    listed = case.get("services", {}).items()
    return {name for name, each in listed if "stub" not in each and not each.get("readOnly")}


def _unsent_in(case: Case, steps: Sequence[Step]) -> list[ServiceStep]:
    return [call for call in writes_in(steps) if call["service"] in _guarded(case)]


def _has_a_frozen_write(case: Case) -> bool:
    paths = {SERVICE + name for name in _guarded(case)}
    frozen = record_at(Path(case["root"])).calls(case["id"])
    return any(each["path"] in paths and each["method"] not in READS for each in frozen)


def new_red(both: Sides, pairing: Pairing, engine: Engine) -> str | None:
    """Why they leave the answer open, if they do. What was run is noted in `pairing`."""
    if not pairing.may_have_changed:
        return None
    others = {*pairing.unasked, *pairing.put_back}
    cases = [case for name, case in both.new.items() if name in others]
    if barred := [case["id"] for case in cases if not may_probe(case)]:
        return f"files differ, and {some(barred)} may run them. To tell, {FORBIDDEN}; {_FIX}"
    # One layer may build what the next one tests.
    for _, layer in itertools.groupby(cases, key=lambda case: case["layer"]["name"]):
        listed = list(layer)
        pairing.ran_once += [case["id"] for case in listed]
        reds = _reds_among(listed, engine)
        olds = [both.old[case["id"]] for case in listed if reds and _may_be_a_known_red(case)]
        known = {n: red for n, red in _reds_among(olds, engine).items() if red[0] == Status.FAIL}
        if new := [name for name, red in reds.items() if known.get(name) != red]:
            pairing.problems |= {name: reds[name][1] for name in new}
            return f"{some(new)} cannot be compared, and did not pass in the working tree; {_FIX}"
    return None


def _reds_among(cases: list[Case], engine: Engine) -> dict[str, tuple[Status, str]]:
    """The status and the failures of each that does not pass, by id."""
    return {
        result["id"]: (result["status"], "; ".join(each["message"] for each in result["failures"]))
        for result in engine.results_of(cases, keep_their_ids=True)
        if result["status"] not in (Status.PASS, Status.SKIPPED)
    }


def _may_be_a_known_red(case: Case) -> bool:
    """A gated case must pass. An app that is running already would be today's on both sides."""
    kind = kinds.of(case)
    is_started = has_own_server(case["layer"]) or not (kind.calls_server or kind.model_role)
    return is_started and not case["layer"]["gate"]
