"""Prompt coverage: what heyllm-mutate found."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from heyllm_core.stream.records import Record
from heyllm_core.text.display import count, excerpt, some

MEANING = (
    "An instruction survives if no case tests it, or if the model obeys without being told. "
    "Add a case, or drop the instruction."
)
_MOST_LISTED = 50


@dataclass
class Coverage:
    mutants: list[Record] = field(default_factory=list)
    prompts: list[Record] = field(default_factory=list)

    def add(self, record: Record) -> None:
        (self.mutants if record["type"] == "mutant" else self.prompts).append(record)

    def record(self) -> Record | None:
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

    def cases(self, key: str) -> list[str]:
        return sorted({case for prompt in self.prompts for case in prompt.get(key, ())})

    def headline(self) -> str | None:
        if not (figures := self.record()):
            return None
        share = f"{figures['caught']:,} of {count(figures['mutants'], 'instruction')} caught"
        return f"Prompt coverage: {share} ({figures['rate']:.0%})"

    def lines(self, *, verbose: bool) -> Iterator[str]:
        ordered = sorted(self.mutants, key=lambda m: (m["source"], m.get("prompt"), m["lines"]))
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


def place(mutant: Record) -> str:
    lines = "-".join(map(str, dict.fromkeys(mutant["lines"])))
    is_file = not mutant["source"].startswith(("exec:", "inline at "))
    return f"{mutant['source']}:{lines}" if is_file else f"{mutant['source']}, line {lines}"
