"""The old side of an app behind a fixed tap port, of which only today's version can run.

It is today's app, with the parts of the ref's baseline put back in flight.
"""

from pathlib import Path

from heyllm_core.errors import Unverified
from heyllm_core.experiments.engine import Engine
from heyllm_core.experiments.old_replies import OnOldReplies
from heyllm_core.experiments.probes import Probe
from heyllm_core.model.cases import Case, is_tapped
from heyllm_core.model.steps import Step
from heyllm_core.store.baselines import Baselines
from heyllm_core.text.display import some


def is_needed(case: Case) -> bool:
    return is_tapped(case) and "port" in case["layer"]["tap"]


def old_calls(old: Case) -> list[Step] | None:
    baseline = Baselines(Path(old["root"]) / ".heyllm").get(old["id"])
    return baseline.get("calls") if baseline else None


def old_side(today: Probe, calls: list[Step], engine: Engine) -> Probe | None:
    """None if the app sends what it sent then. May raise Unverified."""
    replay = OnOldReplies.of(today, calls, [], engine)
    models = [f"it asks for {each.now}, not {each.then}" for each in replay.comparison.models]
    if obstacles := [*models, *replay.obstacles, *replay.comparison.leftovers]:
        raise Unverified(f"the parts of its old baseline cannot be put back: {some(obstacles)}")
    patches = replay.comparison.patches()
    return today.patched(patches) if patches else None
