"""Chooses what `list` shows and `prune` removes. Filters combine."""

from collections.abc import Mapping
from dataclasses import dataclass

from heyllm_core.cli import programs
from heyllm_core.errors import Refusal
from heyllm_core.model.calls import START_UP
from heyllm_core.model.cases import Case, has_grader, tap_roles
from heyllm_core.suite.finding import test_files
from heyllm_snap.entries import Entry, Store


@dataclass(frozen=True)
class Filters:
    verdict: str | None = None
    model: str | None = None
    criterion: str | None = None
    fingerprint: str | None = None
    live_cases: Mapping[str, Case] | None = None  # given, only what none of them needs matches

    def apply(self, store: Store) -> list[Entry]:
        return sorted(filter(self._admits, store.entries()), key=lambda entry: entry.order)

    def _admits(self, entry: Entry) -> bool:
        return (
            self.verdict in (None, entry.verdict)
            and self.model in (None, entry.model)
            and (not self.criterion or self.criterion.lower() in (entry.criterion or "").lower())
            and entry.fingerprint.startswith(self.fingerprint or "")
            and (self.live_cases is None or not _is_needed(entry, self.live_cases))
        )


def _is_needed(entry: Entry, cases: Mapping[str, Case]) -> bool:
    case = cases.get(entry.case or "")
    if case is None and entry.is_call and (entry.case or "").endswith(f"/{START_UP}"):
        layer = (entry.case or "").removesuffix(f"/{START_UP}")
        return any(each["layer"]["name"] == layer and tap_roles(each) for each in cases.values())
    if case is None:
        return False
    return bool(case.get("providers")) if entry.verdict is None else has_grader(case)


def cases_of_suite(store: Store, config: str | None, profile: str | None) -> dict[str, Case]:
    """The cases of the suite that the store belongs to."""
    if not store.has_cases:
        raise Refusal("a fakellm store does not record its cases, so --stale cannot apply")
    # Test files keep their state in the same store, and their cases are not stale.
    root = store.path.parent
    named = {"config": config or str(root), "profile": profile}
    has_layers = config or any(b"layers" in file.read_bytes() for file in root.glob("heyllm.y*ml"))
    streams = [programs.lint(named)] if has_layers else []
    if any(test_files(root)):
        streams.append(programs.lint({"profile": profile}, ".", cwd=root))
    if not streams or None in streams:
        raise Refusal("--stale needs a valid suite, to know which cases are left")
    return programs.cases_in(b"".join(filter(None, streams)))
