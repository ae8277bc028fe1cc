"""The management commands' output for people."""

from collections import Counter
from collections.abc import Iterable, Iterator

import click

from heyllm_core.identity.setup import SETUP
from heyllm_core.model.values import JsonObject
from heyllm_core.store import snapshots
from heyllm_core.text.display import count, excerpt, printable
from heyllm_core.text.jsontext import as_text
from heyllm_snap.entries import Entry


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
    return f"{label:<8}  {entry.fingerprint[:12]}  {'  '.join(filter(None, about))}"


def totals(entries: list[Entry]) -> str:
    counts = Counter(entry.verdict for entry in entries)
    verdicts = count(len(entries) - counts[None], "verdict")
    baselines = f", {count(counts[None], 'baseline')}" if counts[None] else ""
    return f"{verdicts} ({counts['pass']:,} pass, {counts['fail']:,} fail){baselines}"


def detail(entry: Entry) -> Iterator[str]:
    yield row(entry)
    fields = {k: v for k, v in entry.record.items() if k not in ("type", "case", "id")}
    for part in SETUP if entry.verdict is None else ():
        fields |= {f"{part}.{key}": value for key, value in fields.pop(part, {}).items()}
    for name, value in fields.items():
        if len(text := as_text(value)) <= 80 and "\n" not in text:
            yield f"  {name}: {text}"
        else:
            yield f"  {name}:"
            yield from (f"    | {line}" for line in snapshots.lines_of(value))


def changes(found: JsonObject) -> Iterator[str]:
    for label, key in (("FLIPPED", "flipped"), ("added", "added"), ("removed", "removed")):
        for change in found[key]:
            about = "  ".join(change[part] for part in ("case", "criterion") if part in change)
            flip = f": {change['from']} -> {change['to']}" if key == "flipped" else ""
            yield f"{label:<8}  {about}  ({change['model']}){flip}"
    for baseline in found.get("baselines", ()):
        yield f"{baseline['change']:<8}  baseline of {baseline['case']}"
        for name, lines in baseline["parts"].items():
            yield f"  {name}"
            yield from (f"    {line}" for line in lines)
    summary = ", ".join(f"{len(found[key]):,} {key}" for key in ("flipped", "added", "removed"))
    yield summary + (
        f"; {count(len(found['baselines']), 'baseline')} differ" if found.get("baselines") else ""
    )
