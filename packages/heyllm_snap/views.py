"""The management commands' output for people."""

from collections import Counter
from collections.abc import Iterable, Iterator

import click

from heyllm_core.identity.setup import SETUP
from heyllm_core.model.values import JsonObject
from heyllm_core.text.display import count, excerpt, printable
from heyllm_core.text.jsontext import as_text
from heyllm_core.text.words import lines_of
from heyllm_snap.entries import Entry, parts_of_call


def say(lines: Iterable[str]) -> None:
    for line in lines:
        click.echo(printable(line).replace("\n", "\\n"))


def row(entry: Entry) -> str:
    about = [
        entry.case,
        excerpt(entry.criterion or "", 80),
        f"({entry.model})" if entry.model else "",
    ]
    label = entry.verdict.upper() if entry.verdict is not None else "baseline"
    if entry.is_call:
        label = f"call {entry.record['number']}"
        about.append(excerpt(as_text(entry.record.get("said", entry.record["path"])), 60))
    return f"{label:<8}  {entry.fingerprint[:12]}  {'  '.join(filter(None, about))}"


def totals(entries: list[Entry]) -> str:
    counts = Counter(entry.verdict for entry in entries)
    verdicts = count(len(entries) - counts[None], "verdict")
    calls = sum(entry.is_call for entry in entries)
    others = {"baseline": counts[None] - calls, "call": calls}
    more = "".join(f", {count(number, noun)}" for noun, number in others.items() if number)
    return f"{verdicts} ({counts['pass']:,} pass, {counts['fail']:,} fail){more}"


def detail(entry: Entry) -> Iterator[str]:
    yield row(entry)
    fields = {k: v for k, v in entry.record.items() if k not in ("type", "case", "id")}
    if entry.is_call:
        fields = parts_of_call(entry)
    for part in SETUP if entry.is_baseline else ():
        fields |= {f"{part}.{key}": value for key, value in fields.pop(part, {}).items()}
    for name, value in fields.items():
        if len(text := as_text(value)) <= 80 and "\n" not in text:
            yield f"  {name}: {text}"
        else:
            yield f"  {name}:"
            yield from (f"    | {line}" for line in lines_of(value))


def changes(found: JsonObject) -> Iterator[str]:
    for label, key in (("FLIPPED", "flipped"), ("added", "added"), ("removed", "removed")):
        for change in found[key]:
            about = "  ".join(change[part] for part in ("case", "criterion") if part in change)
            flip = f": {change['from']} -> {change['to']}" if key == "flipped" else ""
            yield f"{label:<8}  {about}  ({change['model']}){flip}"
    for baseline in found.get("baselines", ()):
        yield from _change(baseline, "baseline")
    for call in found.get("calls", ()):
        yield from _change(call, f"call {call['number']}")
    summary = ", ".join(f"{len(found[key]):,} {key}" for key in ("flipped", "added", "removed"))
    others = (count(len(found[f"{n}s"]), n) for n in ("baseline", "call") if found.get(f"{n}s"))
    yield summary + "".join(f"; {each} differ" for each in others)


def _change(change: JsonObject, of: str) -> Iterator[str]:
    yield f"{change['change']:<8}  {of} of {change['case']}"
    for name, lines in change["parts"].items():
        yield f"  {name}"
        yield from (f"    {line}" for line in lines)
