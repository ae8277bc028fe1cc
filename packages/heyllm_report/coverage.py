"""What heyllm-mutate found: the share of mutants that were caught, and the instructions."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from heyllm_core.model.records import SENT_BY, Mutant, PromptRecord
from heyllm_core.model.values import JsonObject
from heyllm_core.text.display import count, excerpt, some
from heyllm_report.fault_findings import FaultFindings

MEANING = (
    "An instruction survives if no case tests it, or if the model obeys without being told. "
    "Add a case, or drop the instruction."
)
_MOST_LISTED = 50


@dataclass
class Coverage:
    mutants: list[Mutant] = field(default_factory=list)
    prompts: list[PromptRecord] = field(default_factory=list)

    @property
    def instructions(self) -> list[Mutant]:
        return [mutant for mutant in self.mutants if "fault" not in mutant]

    @property
    def faults(self) -> FaultFindings:
        return FaultFindings([mutant for mutant in self.mutants if "fault" in mutant])

    def add(self, record: Mutant | PromptRecord) -> None:
        if record["type"] == "mutant":
            self.mutants.append(record)
        else:
            self.prompts.append(record)

    def record(self) -> JsonObject | None:
        if not self.mutants:
            return None
        counts = Counter(mutant["status"] for mutant in self.mutants)
        known = {status: counts[status] for status in ("caught", "survived")}
        return {
            "rate": counts["caught"] / len(self.mutants),
            "mutants": len(self.mutants),
            **known,
            "unverified": len(self.mutants) - sum(known.values()),
        }

    def doubts(self) -> Iterator[str]:
        if (figures := self.record()) and figures["unverified"]:
            yield f"{count(figures['unverified'], 'mutant')} could not be checked"
        elif unknown := self.cases("unverifiedWithout"):
            yield f"{some(unknown)} could not be checked without a system prompt"

    def cases(self, key: Literal["passWithout", "unverifiedWithout"]) -> list[str]:
        return sorted({case for prompt in self.prompts for case in prompt.get(key, ())})

    def headline(self) -> str | None:
        if not self.instructions or not (figures := self.record()):
            return None
        share = f"{figures['caught']:,} of {count(figures['mutants'], 'instruction')} caught"
        return f"Prompt coverage: {share} ({figures['rate']:.0%})"

    def lines(self, *, verbose: bool) -> Iterator[str]:
        ordered = sorted(
            self.instructions, key=lambda m: (m["source"], m.get("prompt"), m["lines"])
        )
        titles = {"caught": "Caught:", "unverified": "Unverified:", "survived": "Survived:"}
        for status, title in list(titles.items())[0 if verbose else 1 :]:
            mutants = [mutant for mutant in ordered if mutant["status"] == status]
            yield from [title] if mutants else ()
            for mutant in mutants if verbose else mutants[:_MOST_LISTED]:
                text, why = (
                    " ".join(mutant["text"].split()),
                    mutant.get("by") or mutant.get("reason"),
                )
                yield f"  {place(mutant)}  {excerpt(text, 120)}" + (f"  ({why})" if why else "")
            if not verbose and len(mutants) > _MOST_LISTED:
                yield f"  and {len(mutants) - _MOST_LISTED:,} more; -v shows them"
        if any(mutant["status"] == "survived" for mutant in ordered):
            yield MEANING
        if needless := self.cases("passWithout"):
            listed = some(needless, len(needless) if verbose else _MOST_LISTED)
            yield f"Still green with no system prompt at all: {listed}"
        yield from filter(None, [self.headline()])
        yield from self.faults.totals(verbose=verbose)


def place(mutant: Mutant) -> str:
    lines = "-".join(map(str, dict.fromkeys(mutant["lines"])))
    is_file = not mutant["source"].startswith(("exec:", "inline at ", SENT_BY))
    return f"{mutant['source']}:{lines}" if is_file else f"{mutant['source']}, line {lines}"
