"""The commands that manage a store. None of them calls a model."""

import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from heyllm_core.cli import flags, lifecycle, programs, usage
from heyllm_core.errors import Refusal
from heyllm_core.identity.setup import SETUP
from heyllm_core.model.calls import START_UP
from heyllm_core.model.cases import Case, has_grader, tap_roles
from heyllm_core.suite.finding import test_files
from heyllm_core.text import jsontext
from heyllm_core.text.display import count, excerpt, one_line
from heyllm_core.text.jsontext import as_text
from heyllm_core.text.words import lines_of
from heyllm_snap import diff, locate, review, status
from heyllm_snap.entries import Entry, Store, parts_of_call
from heyllm_snap.own_store import OwnStore

_store = click.option(
    "--store", metavar="PATH", help="A store's folder or file. Default: the project's."
)
_verdict = click.option(
    "--verdict", type=click.Choice(["pass", "fail"]), help="Only such verdicts."
)
_model = click.option("--model", metavar="NAME", help="Only those of exactly this model.")


def say(lines: Iterable[str]) -> None:
    for line in lines:
        click.echo(one_line(line))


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


@dataclass(frozen=True)
class Filters:
    verdict: str | None = None
    model: str | None = None
    criterion: str | None = None
    fingerprint: str | None = None
    live_cases: Mapping[str, Case] | None = None  # given, only what none of them needs matches

    def apply(self, store: Store) -> list[Entry]:
        return sorted(filter(self._admits, store.entries()), key=lambda entry: entry.order)

    def _admits(self, entry: Entry) -> bool:
        return (
            self.verdict in (None, entry.verdict)
            and self.model in (None, entry.model)
            and (not self.criterion or self.criterion.lower() in (entry.criterion or "").lower())
            and entry.fingerprint.startswith(self.fingerprint or "")
            and (self.live_cases is None or not _is_needed(entry, self.live_cases))
        )


def _is_needed(entry: Entry, cases: Mapping[str, Case]) -> bool:
    case = cases.get(entry.case or "")
    if case is None and entry.is_call and (entry.case or "").endswith(f"/{START_UP}"):
        layer = (entry.case or "").removesuffix(f"/{START_UP}")
        return any(each["layer"]["name"] == layer and tap_roles(each) for each in cases.values())
    if case is None:
        return False
    return bool(case.get("providers")) if entry.verdict is None else has_grader(case)


def cases_of_suite(store: Store, config: str | None, profile: str | None) -> dict[str, Case]:
    """The cases of the suite that the store belongs to."""
    if not store.has_cases:
        raise Refusal("a fakellm store does not record its cases, so --stale cannot apply")
    # Test files keep their state in the same store, and their cases are not stale.
    root = store.path.parent
    named = {"config": config or str(root), "profile": profile}
    has_layers = config or any(b"layers" in file.read_bytes() for file in root.glob("heyllm.y*ml"))
    streams = [programs.lint(named)] if has_layers else []
    if any(test_files(root)):
        streams.append(programs.lint({"profile": profile}, ".", cwd=root))
    if not streams or None in streams:
        raise Refusal("--stale needs a valid suite, to know which cases are left")
    return programs.cases_in(b"".join(filter(None, streams)))


@usage.command(f"{flags.SNAP} list", "heyllm-snap list --verdict fail")
@_store
@_verdict
@_model
def list_(store: str | None, verdict: str | None, model: str | None, json: bool) -> None:
    """List frozen verdicts, calls and baselines, with counts."""
    entries = Filters(verdict, model).apply(locate.open_store(store))
    if json:
        click.echo(jsontext.dumps([entry.record for entry in entries]))
    else:
        say([*map(row, entries), totals(entries)])


@usage.command(f"{flags.SNAP} show", "heyllm-snap show tone/apology")
@click.argument("selector")
@_store
def show(selector: str, store: str | None, json: bool) -> int:
    """Show what a case id, a fingerprint prefix or a part of a criterion selects.

    Exits 1 if nothing matches or, without --json, if the selector is ambiguous.
    """
    entries = Filters().apply(locate.open_store(store))
    of_case = [e for e in entries if e.case and selector in (e.case, e.case.partition("/")[2])]
    found = of_case or [
        entry
        for entry in entries
        if entry.fingerprint.startswith(selector)
        or selector.lower() in (entry.criterion or "").lower()
    ]
    if not found:
        lifecycle.say(f"{flags.SNAP}: nothing in the store matches '{selector}'")
    elif json:
        click.echo(jsontext.dumps([entry.record for entry in found]))
    elif len(found) > 1 and not of_case:
        say([*map(row, found), f"{len(found):,} match; narrow the selector, or use --json"])
        return 1
    else:
        say(line for entry in found for line in detail(entry))
    return 0 if found else 1


@usage.command(f"{flags.SNAP} verify", "heyllm-snap verify")
@_store
def verify(store: str | None, json: bool) -> int:
    """Check a store's integrity. Exits 1 for any problem, and 2 if a file cannot be read."""
    opened = locate.open_store(store)
    findings = opened.verify()
    if findings.unreadable:
        raise Refusal("\n".join(findings.problems))
    if json:
        report = {"store": str(opened.path), "count": findings.count, "problems": findings.problems}
        click.echo(jsontext.dumps(report))
    else:
        checked = count(findings.count, "entry", "entries")
        say([*findings.problems, f"{checked} checked, {count(len(findings.problems), 'problem')}"])
    return 1 if findings.problems else 0


@usage.command(f"{flags.SNAP} prune", "heyllm-snap prune --stale --yes")
@_store
@_verdict
@_model
@click.option("--criterion", metavar="TEXT", help="Only those whose criterion holds this.")
@click.option("--fingerprint", metavar="PREFIX", help="Only those whose fingerprint starts so.")
@click.option("--stale", is_flag=True, help="Only what no case needs any more, and stale files.")
@click.option("--yes", is_flag=True, help="Really remove them.")
def prune(store: str | None, stale: bool, yes: bool, **options: Any) -> None:
    """Remove what matches every filter. Without --yes, only show it.

    Use --stale on the main branch, in a commit of its own, since two prunings may conflict.
    """
    config, profile = options.pop("config"), options.pop("profile")
    if not stale and not any(options.values()):
        raise Refusal("prune needs a filter, such as --stale or --verdict fail")
    opened = locate.open_store(store)
    live = cases_of_suite(opened, config, profile) if stale else None
    matches = Filters(**options, live_cases=live).apply(opened)
    doomed = [entry for entry in matches if not entry.record.get("npm")]  # never ours to change
    reds: list[str] = []
    unused: list[Path] = []
    if live is not None and isinstance(opened, OwnStore):
        reds = [] if any(options.values()) else opened.reds_without_a_case(live)
        unused = opened.stale_files({*reds, *(e.case or "" for e in doomed if e.is_baseline)})
    if yes and isinstance(opened, OwnStore):
        opened.record.migrate(live or {})  # The files of an earlier release are never edited.
    if yes and doomed:
        opened.remove(doomed)
    if yes and stale and isinstance(opened, OwnStore):
        opened.prune(reds)
    total = totals(doomed) + (f", {count(len(reds), 'red')}" if reds else "")
    total += f", {count(len(unused), 'stale file')}" if unused else ""
    say([*map(row, doomed), f"Removed {total}" if yes else f"Would remove {total}; add --yes"])


@usage.command(f"{flags.SNAP} diff", "heyllm-snap diff main .")
@click.argument("a")
@click.argument("b")
@click.option("--store", metavar="PATH", help="Where the store is within a git ref.")
@click.option("--replies", is_flag=True, help="Show how each reply changed, word by word.")
@click.option("--markdown", is_flag=True, help="Print Markdown, for a pull request.")
def diff_(a: str, b: str, store: str | None, json: bool, replies: bool, markdown: bool) -> int:
    """Review how the record B differs from A. Each is a path or a git ref.

    If B is `.`, a ref counts as its merge base with HEAD.

    It gives each edit once, then the cases that got worse, and those that got better. Exits 1 if a
    judge's verdict flipped.
    """
    if json and markdown:
        raise Refusal("give --json or --markdown, and not both")
    with locate.open_side(a, store, is_a_base=b == ".") as old, locate.open_side(b, store) as new:
        found = diff.compare(old, new)
    if json:
        click.echo(jsontext.dumps(found))
    else:
        sections = review.sections(found, with_replies=replies)
        say(review.as_markdown(sections) if markdown else review.as_text(sections))
    return 1 if found["flipped"] else 0


@usage.command(f"{flags.SNAP} init", "heyllm-snap init --fakellm")
@click.option("--root", metavar="DIR", help="The project. Default: this one.")
@click.option(
    "--fakellm", is_flag=True, help="Make a fakellm store, and a conftest.py for its judge."
)
@click.option("--no-conftest", is_flag=True, help="Leave conftest.py out.")
@click.option("--force", is_flag=True, help="Replace an existing conftest.py.")
def init(root: str | None, fakellm: bool, no_conftest: bool, force: bool) -> None:
    """Make an empty store. Without --force, it overwrites nothing."""
    fakellm = fakellm or no_conftest or force  # as fakellm-cli spells it
    folder = Path(root) if root else Path() if fakellm else locate.project_root()
    say(locate.create(folder, fakellm=fakellm, conftest=not no_conftest, force=force))


@usage.command(flags.STATUS, "heyllm pipelines --watch")
@click.argument("targets", nargs=-1)
def status_(targets: tuple[str, ...], watch: bool, verbose: bool, **options: Any) -> int:
    """Show each layer's last results from the local history."""
    listed = programs.lint({**options, "json": True}, *flags.operands(targets))
    if listed is None:
        return lifecycle.NOT_VERIFIED
    if watch:
        lifecycle.on_signals(lambda *_: os._exit(0))  # being stopped is how watching ends
    shown = None
    while shown is None or watch:
        time.sleep(0 if shown is None else 1)
        found = status.status(jsontext.loads(listed))
        state = [layer["cases"] for layer in found["layers"]]
        if options["json"] and state != shown:
            click.echo(jsontext.dumps(found))
        elif not options["json"] and (state != shown or os.isatty(1)):
            if watch:
                click.clear()
            say(status.lines(found, verbose=verbose))
        shown = state
    return 0


COMMANDS = {
    "status": status_,
    "list": list_,
    "show": show,
    "verify": verify,
    "prune": prune,
    "diff": diff_,
    "init": init,
}
