"""Chooses what `list` shows and `prune` removes. Filters combine."""

import io
import subprocess
from dataclasses import dataclass

from heyllm_core.cli import flags, programs
from heyllm_core.errors import Refusal
from heyllm_core.stream import reader
from heyllm_snap.entries import Entry, Store


@dataclass(frozen=True)
class Filters:
    verdict: str | None = None
    model: str | None = None
    criterion: str | None = None
    fingerprint: str | None = None
    live_cases: frozenset[str] | None = None  # given, only the entries of other cases match

    def apply(self, store: Store) -> list[Entry]:
        return sorted(filter(self._admits, store.entries()), key=lambda entry: entry.order)

    def _admits(self, entry: Entry) -> bool:
        return (
            self.verdict in (None, entry.verdict)
            and self.model in (None, entry.model)
            and (not self.criterion or self.criterion.lower() in (entry.criterion or "").lower())
            and entry.fingerprint.startswith(self.fingerprint or "")
            and (self.live_cases is None or entry.case not in self.live_cases)
        )


def cases_of_suite(store: Store, config: str | None, profile: str | None) -> frozenset[str]:
    """The ids in the suite that the store belongs to."""
    if not store.has_cases:
        raise Refusal("a fakellm store does not record its cases, so --stale cannot apply")
    options = {"config": config or str(store.path.parent), "profile": profile}
    command = [programs.require(flags.LINT), *flags.arguments_for(flags.LINT, options)]
    linted = subprocess.run(command, stdout=subprocess.PIPE, stdin=subprocess.DEVNULL)
    if linted.returncode:
        raise Refusal("--stale needs a valid suite, to know which cases are left")
    records = (line.record for line in reader.parse(io.BytesIO(linted.stdout), flags.LINT))
    return frozenset(record["id"] for record in records if record and record["type"] == "case")
