"""What `heyllm-mutate --faults` found. Equal findings are stated once, and the worst first."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from heyllm_core.model.faults import FINDINGS, Reaction, in_words
from heyllm_core.model.records import Mutant
from heyllm_core.model.values import JsonObject
from heyllm_core.text.display import count, excerpt, some
from heyllm_report.terminal import Style

KEEP = "To keep it as a case, add this to its layer:"
_ADVICE = {
    Reaction.UNNOTICED: "have the app try again, or own up; if it does own up, the case is weak",
    Reaction.REPEATED: (
        "send the same idempotency key each time, or do not try again; if the call changes "
        "nothing, give its service `readOnly: true`"
    ),
    Reaction.CRASHED: "have the app try again, or catch the error",
    Reaction.HUNG: "give the call a time-out that is shorter than the case's",
}
_MOST_LISTED = 20


class FaultFinding(NamedTuple):
    outcome: str
    place: str
    sentence: str
    faults: list[str]  # in words
    cases: list[str]
    next: str
    yaml: str

    @property
    def scope(self) -> str:
        return f"with {some(self.faults, 8)}; in {some(self.cases, 3)}"


@dataclass
class FaultFindings:
    mutants: list[Mutant] = field(default_factory=list)

    def findings(self) -> list[FaultFinding]:
        alike: dict[object, list[Mutant]] = defaultdict(list)
        for mutant in sorted((m for m in self.mutants if m.get("outcome") in FINDINGS), key=_rank):
            layer = mutant.get("id", "").partition("/")[0]
            alike[layer, mutant.get("place", ""), mutant["outcome"]].append(mutant)
        return [_finding(mutants) for mutants in alike.values()]

    def record(self) -> JsonObject | None:
        if not self.mutants:
            return None
        findings = [finding._asdict() for finding in self.findings()]
        return {"planted": len(self.mutants), "outcomes": self._outcomes(), "findings": findings}

    def _outcomes(self) -> dict[str, int]:
        counts = Counter(mutant.get("outcome", "unverified") for mutant in self.mutants)
        return {name: counts[name] for name in (*Reaction, "unverified") if counts[name]}

    def lines(self, style: Style, *, verbose: bool) -> Iterator[str]:
        findings = self.findings()
        for finding in findings if verbose else findings[:_MOST_LISTED]:
            yield ""
            yield f"{style(finding.outcome.upper(), 'bold', 'red')}: {style(finding.sentence)}"
            yield f"    {style(finding.scope, 'dim')}"
            yield f"    {style('next:', 'bold')} {style(finding.next)}"
            yield f"    {style(KEEP, 'dim')}"
            yield from (f"      {style(line)}" for line in finding.yaml.rstrip("\n").split("\n"))
        if not verbose and len(findings) > _MOST_LISTED:
            yield from ["", f"and {len(findings) - _MOST_LISTED:,} more findings; -v shows them"]

    def totals(self, *, verbose: bool = False) -> Iterator[str]:
        ordered = sorted(
            self.mutants, key=lambda m: (m.get("place", ""), m.get("id"), str(m["fault"]))
        )
        reasons: dict[str, dict[str, None]] = defaultdict(dict)
        unconfirmed: dict[str, None] = {}
        for mutant in ordered:
            outcome, case = mutant.get("outcome"), mutant.get("id", "")
            if outcome is None:
                reasons[mutant.get("reason", "")][case] = None
            elif verbose:
                yield f"  {outcome:<9}  {case}: {mutant.get('place')}, {in_words(mutant['fault'])}"
            for other in mutant.get("seen", ()) if outcome not in FINDINGS else ():
                unconfirmed |= {f"{mutant.get('place')} {other}": None} if other in FINDINGS else {}
        for reason, cases in list(reasons.items())[:_MOST_LISTED]:
            yield f"Could not try a fault in {some(cases, 3)}: {excerpt(reason, 400)}"
        if unconfirmed:
            yield f"Seen, but too seldom to tell from chance: {some(unconfirmed)}"
        if self.mutants:
            outcomes = ", ".join(f"{n:,} {name}" for name, n in self._outcomes().items())
            yield f"{count(len(self.mutants), 'fault')} planted: {outcomes}"


def _rank(mutant: Mutant) -> tuple[object, ...]:
    """A false word about a write comes first. A plain error makes the best example."""
    outcome, fault = mutant["outcome"], mutant["fault"]
    is_a_lie = outcome == Reaction.UNNOTICED and mutant.get("write")
    order = -1 if is_a_lie else FINDINGS.index(Reaction(outcome))
    shows_half = outcome == Reaction.UNNOTICED and "cut" in fault
    example = not shows_half, fault.get("status") != 500, mutant.get("id"), str(fault)
    return order, mutant.get("place", ""), *example


def _finding(alike: list[Mutant]) -> FaultFinding:
    first = alike[0]
    return FaultFinding(
        first["outcome"],
        first.get("place", ""),
        first["text"],
        list(dict.fromkeys(in_words(mutant["fault"]) for mutant in alike)),
        sorted({mutant.get("id", "") for mutant in alike}),
        _ADVICE[Reaction(first["outcome"])],
        first.get("yaml", ""),
    )
