"""What `heyllm record` shows before it writes, and the question that it may ask."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence

from heyllm_core.model.weighing import BLOCKING, Ruling, Trend, name_of_group
from heyllm_core.statistics import Tally
from heyllm_core.text.display import count, excerpt, one_line, some
from heyllm_gate import wording
from heyllm_gate.members import mean_rate
from heyllm_gate.recording.candidates import Candidate
from heyllm_gate.recording.measuring import Measurement

_MOST_SHOWN = 20


def worse(found: Measurement, sizes: Mapping[str, int]) -> Iterator[str]:
    """What a run would block, and so needs a yes. `sizes` are those of the layers."""
    for name, layer in found.layers.items():
        for group in (group for group in layer.groups if group.trend is Trend.FELL):
            was, now = group.rates
            title = name_of_group(name, group.model, is_edited_part=group.is_edited_part)
            if len(layer.members) < sizes[name]:  # Only those that changed were asked.
                members = set(group.members)
                title = some(c.case.id for c in found.by_layer[name] if c.case.member in members)
            yield f"{title} fell from {was:.0%} to {now:.0%}"
        for case in (each.case for each in found.by_layer[name]):
            if case.new_leak:
                case.member.ruling = Ruling.LEAK
            if case.member.ruling is Ruling.CERTAIN:
                yield f"{case.id}: it fails, and is run only once"
            elif case.member.ruling in BLOCKING - {Ruling.LAYER_FELL}:
                yield f"{case.id}: {excerpt(wording.reason(case), 300)}"


def rates(found: Measurement) -> Iterator[str]:
    """Each layer's rate, and every usual rate or score that would be lower than it is."""
    for name, own in found.by_layer.items():
        rate = mean_rate(each.usual for each in own)
        attempts = count(sum(sum(each.measured) for each in own), "attempt")
        line = f"{name}: {count(len(own), 'case')} asked, in {attempts}; {rate:.0%} pass"
        if known := [each for each in own if sum(each.usual_before)]:
            was = mean_rate(each.usual_before for each in known)
            now = mean_rate(each.usual for each in known)
            which = "their usual rate" if known == own else f"that of the {len(known):,} recorded"
            moves = "falls" if now < was else "rises" if now > was else ""
            line += f", and {which} {moves} from {was:.1%} to {now:.1%}" if moves else ", as before"
        layer = found.layers.get(name)
        is_better = layer and any(group.trend is Trend.BETTER for group in layer.groups)
        yield line + ("; that is better" if is_better else "")
        yield from listed([text for each in own for text in _lowered(each)])
        if failing := [each.case.id for each in own if not each.passed]:
            yield f"  never passed: {some(failing, 10)}"
        if leaking := [each.case.id for each in own if each.case.leaks]:
            yield f"  failed a check for absence: {some(leaking, 10)}"


def _lowered(each: Candidate) -> Iterator[str]:
    was, now = each.usual_before, each.usual
    if mean_rate([now]) < mean_rate([was]):
        yield f"lower: {each.case.id}, from {_of(was)} to {_of(now)}"
    before = each.entry.held.get("score") if each.entry else None
    if before is not None and (score := (each.typical or {}).get("score", before)) < before:
        yield f"lower: the score of {each.case.id}, from {before:g} to {score:g}"


def _of(tally: Tally) -> str:
    return f"{tally[0]:,} of {sum(tally):,}"


def listed(lines: Sequence[str]) -> Iterator[str]:
    yield from (f"  {one_line(line)}" for line in lines[:_MOST_SHOWN])
    if len(lines) > _MOST_SHOWN:
        yield f"  and {len(lines) - _MOST_SHOWN:,} more"


def is_confirmed() -> bool:
    """Stdin is the stream, so the answer comes from the terminal that shows the question."""
    if not sys.stdout.isatty() or os.environ.get("CI"):
        return False
    print("Accept this as the new record? [y/N] ", end="", flush=True)
    terminal = os.open(os.ttyname(sys.stdout.fileno()), os.O_RDONLY | os.O_NOCTTY)
    with open(terminal, errors="replace") as answers:
        return answers.readline().strip().lower() in ("y", "yes")
