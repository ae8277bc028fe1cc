"""What every report opens with: whether to merge, the causes, and the next step for each."""

from collections.abc import Iterator
from typing import NamedTuple

from heyllm_core.model.values import JsonObject
from heyllm_core.model.weighing import Ruling
from heyllm_core.text.display import excerpt, some
from heyllm_report import advice
from heyllm_report.attention import Group
from heyllm_report.gates.evaluate import Evaluation
from heyllm_report.standing import Weight, is_uncompared
from heyllm_report.tally import Tally
from heyllm_report.terminal import Style
from heyllm_report.verdict import Verdict

QUESTION = "Can I merge this?"
MOST_CAUSES = 8
_MOST_ACCEPTED = 15
_ANSWERS = {
    "PASS": "Yes.",
    "NO REGRESSION": "Yes: no red is worse than the record.",
    "WARN": "Nothing blocks it, but not everything passed.",
    "FAIL": "No.",
    "NOT VERIFIED": "Not yet: something could not be checked.",
}


class Cause(NamedTuple):
    text: str
    next: str = ""
    group: Group | None = None  # the results behind it

    def record(self) -> JsonObject:
        cases = self.group.ids if self.group else []
        return {"cause": self.text, "next": self.next or None, "cases": cases}


class Answer(NamedTuple):
    text: str
    causes: list[Cause]  # those that decided come first
    gains: list[str]
    accepted: list[str]  # under --against: a heading, and what the branch changed in the record

    def tells_of(self, finding: str) -> bool:
        return any(
            each.group and each.group.finding == finding for each in self.causes[:MOST_CAUSES]
        )

    def lines(self, style: Style) -> Iterator[str]:
        yield style(f"{QUESTION} {self.text}", "bold")
        for cause in self.causes[:MOST_CAUSES]:
            yield f"  - {style(cause.text)}"
            if cause.next:
                yield f"    {style('next:', 'bold')} {style(cause.next)}"
        if len(self.causes) > MOST_CAUSES:
            yield f"  - and {len(self.causes) - MOST_CAUSES:,} more"
        for gain in self.gains:
            yield f"  + {style(gain, 'green')}"
        for number, line in enumerate(self.accepted):
            yield f"  - {style(line)}" if number else style(line, "bold")


def answer(tally: Tally, verdict: Verdict, evaluation: Evaluation, *, is_a_part: bool) -> Answer:
    """`is_a_part` says that the results are a shard, a selection, or what a stream had left."""
    groups = tally.attention.groups()
    blocks = evaluation.breaches or any(group.rank.weight is Weight.GATED for group in groups)
    text = _ANSWERS[verdict.headline]
    if verdict.headline == "NOT VERIFIED" and (blocks or tally.accepted_falls):
        text = "No, and something could not be checked either."
    elif verdict.headline == "NO REGRESSION" and any(is_uncompared(g.example) for g in groups):
        text = "Nothing blocks it, but some reds have no record to be compared with."
    if is_a_part and verdict.exit_code == 0:
        text += " That holds for the part of the suite that was run."
    causes = [Cause(doubt) for doubt in verdict.doubts]
    for breach in evaluation.breaches:
        fix = "raise that figure, or change its limit"
        causes.append(Cause(f"An eval gate: {breach['name']} {breach['message']}", fix))
    causes += without_a_red(tally)
    causes += [_of_a_group(group, tally) for group in groups]
    gains = [
        f"{gain}; `heyllm record` makes that the standard"
        for layer in tally.weighings.values()
        for gain in layer.gains()
    ]
    return Answer(text, causes, gains, list(_accepted(tally)))


def _accepted(tally: Tally) -> Iterator[str]:
    if tally.accepted:
        yield f"Since {tally.against}, this branch has accepted or changed:"
    ids = sorted(tally.accepted, key=lambda case_id: case_id not in tally.accepted_falls)
    yield from (
        f"{case_id}: {excerpt(tally.accepted[case_id])}" for case_id in ids[:_MOST_ACCEPTED]
    )
    if len(ids) > _MOST_ACCEPTED:
        yield f"and {len(ids) - _MOST_ACCEPTED:,} more, which the JSON report has"


def without_a_red(tally: Tally) -> Iterator[Cause]:
    """What the gate blocks although no red tells of it."""
    told = {
        name for g in tally.attention.groups() if g.rank.weight is Weight.GATED for name in g.layers
    }
    examples = {layer.name: layer.example for layer in tally.layers.values()}
    for layer in (layer for layer in tally.weighings.values() if layer.name not in told):
        example = examples.get(layer.name)
        for fall in layer.falls():
            yield Cause(f"The rate of {fall}", advice.about_a_fall(example) if example else "")
    if tally.accepted_falls:
        said = f"This branch has accepted a fall of {some(tally.accepted_falls, 3)}"
        yield Cause(said, advice.ABOUT_AN_ACCEPTED_FALL)
    for leak in (leak for layer in tally.weighings.values() for leak in layer.leaks):
        found = excerpt(f"{leak['path']}: {leak['message']}")
        said = f"{leak['id']} passed, but failed a check for absence when asked again: {found}"
        yield Cause(said, advice.ABOUT_A_LEAK)


def why_of(group: Group, tally: Tally) -> str:
    why = group.why
    if group.finding:
        why = tally.findings.sentence_of(group.finding)
    elif group.ruling == Ruling.LAYER_FELL:
        layers = (layer for layer in tally.weighings.values() if layer.name in group.layers)
        falls = [f"the rate of {fall}" for layer in layers for fall in layer.falls()]
        why = ", and ".join(falls) or why
    return why[:1].upper() + why[1:]


def _of_a_group(group: Group, tally: Tally) -> Cause:
    said = filter(None, [f"{group.title}: {group.named}", why_of(group, tally)])
    return Cause(". ".join(said), "; ".join(group.steps), group)
