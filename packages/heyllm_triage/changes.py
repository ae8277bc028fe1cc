"""What differs between a red case and its reference. This evidence is free."""

from dataclasses import dataclass
from typing import Any

from heyllm_core.identity.changes import without_ignored
from heyllm_core.model.cases import GRADERS
from heyllm_core.model.values import JsonObject, Spec
from heyllm_core.store import snapshots

# These say how often to ask and how to count, and cannot turn one attempt red.
_COUNTING = ("checks.repeat", "checks.passRate")
_GOAL = "inputs.simulate"  # Probes replay what a simulated user said, so it plays no part in them.


@dataclass(frozen=True)
class Changes:
    diffs: dict[str, list[str]]

    @classmethod
    def between(cls, old: JsonObject, new: JsonObject, spec: Spec, *, judged: bool) -> "Changes":
        """`judged` says whether the judge had a part in the red; if not, it cannot be the cause."""
        if old.get("npm"):
            old, new = _as_far_as_npm_knows(old, new)
        found = snapshots.differences(old, new)
        meant = snapshots.differences(without_ignored(old, spec), without_ignored(new, spec))
        both = old["providers"].keys() & new["providers"].keys()
        roles = both & ({"subject", *GRADERS} if judged else {"subject"})
        return cls(
            {
                name: lines
                for name, lines in found.items()
                if name in meant and name not in (*_COUNTING, _GOAL)
                if not name.startswith("providers.") or name.removeprefix("providers.") in roles
            }
        )

    def to(self, *parts: str) -> list[str]:
        """The names of what changed within these parts of a baseline."""
        return [name.partition(".")[2] or name for name in self.diffs if name.startswith(parts)]


def _as_far_as_npm_knows(old: JsonObject, new: JsonObject) -> tuple[JsonObject, JsonObject]:
    """The npm tool kept no checks, and of the provider only its model."""

    def kept(inputs: dict[str, Any]) -> JsonObject:
        return {k: v for k, v in inputs.items() if k != "maxRounds" and v not in (None, {}, [])}

    def model(setup: JsonObject) -> JsonObject:
        name = setup["providers"].get("subject", {}).get("model")
        return {"subject": {"model": name}} if name else {}

    return (
        {"inputs": kept(old["inputs"]), "providers": model(old)},
        {"inputs": kept(new["inputs"]), "providers": model(new)},
    )
