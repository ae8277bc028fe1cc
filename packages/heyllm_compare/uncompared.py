"""Runs the cases that cannot be asked in pairs once, so that a broken app is never NO WORSE."""

import itertools

from heyllm_compare.pairing import Pairing
from heyllm_compare.sides import Sides
from heyllm_core import kinds
from heyllm_core.experiments.engine import FORBIDDEN, Engine, may_probe
from heyllm_core.model.cases import Case
from heyllm_core.model.status import Status
from heyllm_core.suite.endpoints import has_own_server
from heyllm_core.text.display import some

_FIX = "`heyllm run` tests those, and --only leaves them out here"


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
