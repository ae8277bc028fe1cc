"""The commands that manage a store. None of them calls a model."""

import os
import time
from pathlib import Path
from typing import Any

import click

from heyllm_core.cli import flags, lifecycle, programs, usage
from heyllm_core.errors import Refusal
from heyllm_core.text import jsontext
from heyllm_core.text.display import count
from heyllm_snap import diff, locate, pruning, status, views
from heyllm_snap.own_store import OwnStore

_store = click.option(
    "--store", metavar="PATH", help="A store's folder or file. Default: the project's."
)
_verdict = click.option(
    "--verdict", type=click.Choice(["pass", "fail"]), help="Only such verdicts."
)
_model = click.option("--model", metavar="NAME", help="Only those of exactly this model.")


@usage.command(f"{flags.SNAP} list", "heyllm-snap list --verdict fail")
@_store
@_verdict
@_model
def list_(store: str | None, verdict: str | None, model: str | None, json: bool) -> None:
    """List frozen verdicts, calls and baselines, with counts."""
    entries = pruning.Filters(verdict, model).apply(locate.open_store(store))
    if json:
        click.echo(jsontext.dumps([entry.record for entry in entries]))
    else:
        views.say([*map(views.row, entries), views.totals(entries)])


@usage.command(f"{flags.SNAP} show", "heyllm-snap show tone/apology")
@click.argument("selector")
@_store
def show(selector: str, store: str | None, json: bool) -> int:
    """Show what a case id, a fingerprint prefix or a part of a criterion selects.

    Exits 1 if nothing matches or, without --json, if the selector is ambiguous.
    """
    entries = pruning.Filters().apply(locate.open_store(store))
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
        views.say(
            [*map(views.row, found), f"{len(found):,} match; narrow the selector, or use --json"]
        )
        return 1
    else:
        views.say(line for entry in found for line in views.detail(entry))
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
        views.say(
            [*findings.problems, f"{checked} checked, {count(len(findings.problems), 'problem')}"]
        )
    return 1 if findings.problems else 0


@usage.command(f"{flags.SNAP} prune", "heyllm-snap prune --stale --yes")
@_store
@_verdict
@_model
@click.option("--criterion", metavar="TEXT", help="Only those whose criterion holds this.")
@click.option("--fingerprint", metavar="PREFIX", help="Only those whose fingerprint starts so.")
@click.option("--stale", is_flag=True, help="Only those of cases that the suite no longer has.")
@click.option("--yes", is_flag=True, help="Really remove them.")
def prune(store: str | None, stale: bool, yes: bool, **options: Any) -> None:
    """Remove what matches every filter. Without --yes, only show it."""
    config, profile = options.pop("config"), options.pop("profile")
    if not stale and not any(options.values()):
        raise Refusal("prune needs a filter, such as --stale or --verdict fail")
    opened = locate.open_store(store)
    live = pruning.cases_of_suite(opened, config, profile) if stale else None
    matches = pruning.Filters(**options, live_cases=live).apply(opened)
    doomed = [entry for entry in matches if not entry.record.get("npm")]  # never ours to change
    unused = opened.unused_shared_files(doomed) if stale and isinstance(opened, OwnStore) else []
    is_only_stale = live is not None and not any(options.values())
    misses = (
        opened.stale_misses(live or ()) if is_only_stale and isinstance(opened, OwnStore) else []
    )
    if yes and doomed:
        opened.remove(doomed)
    for path in [*unused, *misses] if yes else ():
        path.unlink(missing_ok=True)
    total = views.totals(doomed) + (f", {count(len(unused), 'shared text')}" if unused else "")
    total += f", {count(len(misses), 'miss', 'misses')}" if misses else ""
    views.say(
        [*map(views.row, doomed), f"Removed {total}" if yes else f"Would remove {total}; add --yes"]
    )


@usage.command(f"{flags.SNAP} diff", "heyllm-snap diff main .")
@click.argument("a")
@click.argument("b")
@click.option("--store", metavar="PATH", help="Where the store is within a git ref.")
def diff_(a: str, b: str, store: str | None, json: bool) -> int:
    """Compare two stores, each a path or a git ref. Exits 1 if a verdict flipped."""
    found = diff.compare(locate.open_side(a, store), locate.open_side(b, store))
    if json:
        click.echo(jsontext.dumps(found))
    else:
        views.say(views.changes(found))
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
    views.say(locate.create(folder, fakellm=fakellm, conftest=not no_conftest, force=force))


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
            views.say(status.lines(found, verbose=verbose))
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
