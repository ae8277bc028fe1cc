"""The causes that several reds share. Each is said once, first, with its reds folded beneath it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from heyllm_core.model.records import Result
from heyllm_core.model.status import RED
from heyllm_core.model.triage import Group, Triage
from heyllm_core.model.values import JsonObject
from heyllm_core.text import jsontext
from heyllm_core.text.display import excerpt
from heyllm_report import details
from heyllm_report.details import Details, first_failure, location
from heyllm_report.terminal import Style

_CONFIDENCES = ("low", "medium", "high")


class Folded(NamedTuple):
    id: str
    where: str
    failure: str


@dataclass
class Bundle:
    """The reds of a finding that have one culprit, or none."""

    example: Result
    reds: list[Folded] = field(default_factory=list)


@dataclass
class Finding:
    group: Group
    bundles: dict[str, Bundle] = field(default_factory=dict)

    @property
    def reds(self) -> int:
        return sum(len(bundle.reds) for bundle in self.bundles.values())

    @property
    def triage(self) -> Triage:
        """That of the red whose evidence is the strongest."""
        return max((bundle.example for bundle in self.bundles.values()), key=_strength)["triage"]


class Findings:
    def __init__(self) -> None:
        self._findings: dict[str, Finding] = {}
        self._reds = 0

    def add(self, result: Result) -> None:
        self._reds += result["status"] in RED or "triage" in result
        if not (group := group_of(result)):
            return
        finding = self._findings.setdefault(group["id"], Finding(group))
        bundle = finding.bundles.setdefault(culprit_key(result["triage"]), Bundle(result))
        bundle.example = max(bundle.example, result, key=_strength)
        bundle.reds.append(Folded(result["id"], location(result), excerpt(first_failure(result))))

    def __iter__(self) -> Iterator[Finding]:
        return iter(sorted(self._findings.values(), key=lambda finding: -finding.reds))

    def sentence(self, finding: Finding) -> str:
        if finding.reds == self._reds:
            share = "the one red comes" if self._reds == 1 else f"all {self._reds:,} reds come"
        else:
            verb = "comes" if finding.reds == 1 else "come"
            share = f"{finding.reds:,} of the {self._reds:,} reds {verb}"
        return f"{finding.group['finding']}; {share} from it."

    def sentence_of(self, finding_id: str) -> str:
        return self.sentence(self._findings[finding_id])

    def records(self) -> list[JsonObject]:
        return [
            {
                **finding.group,
                "finding": self.sentence(finding),
                "verdict": finding.triage["verdict"],
                "confidence": finding.triage["confidence"],
                "reds": finding.reds,
            }
            for finding in self
        ]


def beneath(finding: Finding, style: Style, most: int) -> Iterator[str]:
    """The evidence, one red in full, and a line for each of the others up to `most`."""
    for bundle in finding.bundles.values():
        example = bundle.example
        yield from details.lines(example, style, verbose=False, of_one_case=False)
        yield from Details(style, verbose=False).without_cause(example)
        others = [red for red in bundle.reds if red.id != example["id"]]
        for red in others[:most]:
            yield f"    {style(f'likewise {red.id}  {red.where}')}  {style(red.failure, 'dim')}"
        if len(others) > most:
            yield f"    and {len(others) - most:,} more; -v shows them"


def group_of(result: Result) -> Group | None:
    return result["triage"].get("group") if "triage" in result else None


def _strength(result: Result) -> tuple[int, bool]:
    triage = result["triage"]
    rank = _CONFIDENCES.index(triage["confidence"]) if triage["confidence"] in _CONFIDENCES else 0
    return rank, bool(triage["evidence"].get("changes"))


def culprit_key(triage: Triage) -> str:
    """It goes by places, since the text of one edit differs with each case's variables."""
    if "culprit" not in triage:
        return ""
    places = [[edit["part"], edit.get("textLine")] for edit in triage["culprit"]["edits"]]
    return jsontext.digest([triage["culprit"]["status"], places])
