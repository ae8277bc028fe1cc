"""What `heyllm record` shows before it writes, and the questions that it may ask."""

import os
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from heyllm_core.cli import lifecycle
from heyllm_core.kinds.repeating import as_it_ran, may_probe, why_forbidden
from heyllm_core.model.values import JsonObject
from heyllm_core.model.weighing import BLOCKING, Ruling, Trend, name_of_group
from heyllm_core.statistics import Tally
from heyllm_core.store import changes
from heyllm_core.store.entries import with_values_of
from heyllm_core.store.new_entries import baseline_of
from heyllm_core.text.display import count, excerpt, one_line, some
from heyllm_core.text.unlisted import saw_no_call
from heyllm_gate import wording
from heyllm_gate.members import mean_rate
from heyllm_gate.recording.candidates import Candidate
from heyllm_gate.recording.measuring import Measurement

_MOST_SHOWN = 20
_QUESTION = "Accept it? [y]es, [N]o, [a]ll that are left, [q]uit: "
_ANSWERS = {"": "no"} | {
    key: word for word in ("yes", "no", "all", "quit") for key in (word, word[0])
}


class Worse(NamedTuple):
    """What a run would block, and so needs a yes."""

    text: str
    cases: Sequence[Candidate]


def worse(found: Measurement, sizes: Mapping[str, int]) -> Iterator[Worse]:
    """`sizes` are those of the layers."""
    for name, layer in found.layers.items():
        for group in (group for group in layer.groups if group.trend is Trend.FELL):
            was, now = group.rates
            title = name_of_group(name, group.model, is_edited_part=group.is_edited_part)
            members = set(group.members)
            own = [each for each in found.by_layer[name] if each.case.member in members]
            if len(layer.members) < sizes[name]:  # Only those that changed were asked.
                title = some(each.case.id for each in own)
            yield Worse(f"{title} fell from {was:.0%} to {now:.0%}", own)
        for each in found.by_layer[name]:
            case = each.case
            if case.new_leak:
                case.member.ruling = Ruling.LEAK
            if case.member.ruling is Ruling.CERTAIN:
                yield Worse(f"{case.id}: it fails, and is run only once", [each])
            elif case.member.ruling in BLOCKING - {Ruling.LAYER_FELL}:
                yield Worse(f"{case.id}: {excerpt(wording.reason(case), 300)}", [each])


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
            same = ", as before" if known == own else f", and {which} is as before"
            line += f", and {which} {moves} from {was:.1%} to {now:.1%}" if moves else same
        layer = found.layers.get(name)
        is_better = layer and any(group.trend is Trend.BETTER for group in layer.groups)
        yield line + ("; that is better" if is_better else "")
        yield from listed([text for each in own for text in _lowered(each)])
        if failing := [each.case.id for each in own if not each.passed]:
            yield f"  never passed: {some(failing, 10)}"
        if leaking := [each.case.id for each in own if each.case.leaks]:
            yield f"  failed a check for absence: {some(leaking, 10)}"


def run_only_once(found: Measurement) -> Iterator[str]:
    """The cases that have no usual rate, for having reached a host that is not listed."""
    by_reason: dict[str, list[str]] = defaultdict(list)
    for each in found.candidates:
        ran = as_it_ran(each.environment.case, each.real_runs)
        if may_probe(each.environment.case) and not may_probe(ran):
            by_reason[why_forbidden(ran)].append(each.case.id)
    for why, ids in by_reason.items():
        yield f"warning: {some(ids)}: no usual rate was taken, since {why}"


def unseen_services(found: Measurement) -> Iterator[str]:
    """Only in a layer's first record, since a later one may run just a few of its cases."""
    ran = [c for c in found.candidates if c.real_runs and c.case.layer not in found.layers]
    listed = {name for each in ran for name in each.environment.case.get("services", ())}
    seen = {step.get("service") for each in ran for step in each.real_steps}
    for name in sorted(listed - seen):
        yield f"warning: {saw_no_call(name)}"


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


def accepted_at_a_terminal(items: Sequence[Worse]) -> list[Worse]:
    """Steps through them. Stdin is the stream, so answers come from the terminal itself."""
    if not sys.stdout.isatty() or os.environ.get("CI"):
        return []
    accepted: list[Worse] = []
    terminal = os.open(os.ttyname(sys.stdout.fileno()), os.O_RDONLY | os.O_NOCTTY)
    with open(terminal, errors="replace") as answers:
        for number, item in enumerate(items):
            lines = [f"({number + 1} of {len(items)}) {item.text}", *_details(item)]
            lifecycle.tell("\n".join(["", *map(one_line, lines)]))
            answer = None
            while answer not in _ANSWERS:
                print(_QUESTION, end="", flush=True)
                line = answers.readline()
                answer = line.strip().lower() if line else "q"
            if _ANSWERS[answer] == "all":
                return [*accepted, *items[number:]]
            if _ANSWERS[answer] == "quit":
                break
            accepted += [item] * (_ANSWERS[answer] == "yes")
    return accepted


def _details(item: Worse) -> Iterator[str]:
    """Its edits, and the case that fell furthest."""
    versions = {each: _then_and_now(each) for each in item.cases if each.entry}
    for edit in changes.edits_in((each.case.id, *pair) for each, pair in versions.items())[:3]:
        yield f"  edit of {edit.part}: {edit.change}"
    worst = min(
        item.cases, key=lambda each: mean_rate([each.usual]) - mean_rate([each.usual_before])
    )
    if len(item.cases) > 1:
        yield f"  for example {worst.case.id}"
    then, now = versions.get(worst) or _then_and_now(worst)
    for label, version in (("was", then), ("now", now)):
        if reply := changes.reply_in(version):
            yield f"  {label}: {excerpt(reply, 300)}"
    for failure in (worst.failed or {}).get("failures", ())[:3]:
        yield f"  fails {failure['path']}: {excerpt(failure['message'], 300)}"


def _then_and_now(each: Candidate) -> tuple[JsonObject, JsonObject]:
    attempt = each.failed or each.typical or {}
    now = baseline_of(each.setup, attempt, each.result, each.environment)
    then = (each.entry and each.entry.baseline) or {}
    return with_values_of(
        now.get("calls", ()), then, then.get("calls", ()), each.environment.case
    ), now
