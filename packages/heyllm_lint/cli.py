"""The heyllm-lint command."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from heyllm_core.cli import flags, lifecycle, report_files, usage
from heyllm_core.errors import Refusal, suggest
from heyllm_core.runtime.env_vars import EnvVars
from heyllm_core.stream import writer
from heyllm_core.suite.finding import find_config
from heyllm_core.text import jsontext, secrets
from heyllm_core.text.display import count, one_line
from heyllm_lint import checks, config, discovery, files, listing, records, selection
from heyllm_lint.model import Subject, Suite
from heyllm_lint.problems import Problems, explained
from heyllm_lint.providers import in_a_provider, secret_names
from heyllm_lint.schema import whole_schema
from heyllm_lint.services import settings_of

_MOST_EXPLAINED = 20


@usage.command(flags.LINT, "heyllm-lint --tags smoke | heyllm-exec | heyllm-gate | heyllm-report")
@click.argument("targets", nargs=-1)
def lint(targets: tuple[str, ...], **options: Any) -> None:
    """Validate a suite and write its cases as JSON Lines.

    Runs nothing and calls nothing. Unless the whole suite is valid, it lists every problem on
    stderr, writes no case and exits 2.

    The suite is heyllm.yaml or, given TARGETS, the *_test and *-test files under them.
    """
    running = not any(options[view] for view in ("check", "schema", "list", "json", "providers"))
    lifecycle.writes_stream(running)
    if options["schema"]:
        click.echo(json.dumps(whole_schema(), indent=2))
        return
    problems = Problems()
    profile = options["profile"] or os.environ.get("HEYLLM_PROFILE") or None
    if options["providers"]:
        _print_providers(find_config(options["config"]), profile, problems)
        return
    if options["in_place_of"] and not options["subject"]:
        raise click.UsageError("--in-place-of needs --subject, to name what takes that place")
    subject = Subject(options["subject"], options["in_place_of"]) if options["subject"] else None
    if targets:
        suites = discovery.load(targets, options["config"], profile, problems, subject)
    else:
        suites = [config.load(find_config(options["config"]), profile, problems, subject)]
    known = {name for suite in suites for name in suite.providers.active}
    for name in filter(None, subject or ()):
        if name not in known and not problems.errors:
            raise Refusal(f"the suite has no provider '{name}'; {suggest(name, known)}")
    for suite in suites:
        checks.check_suite(suite, problems)
    _check_gates(suites, running=running)
    try:
        for suite in suites:
            env_vars = EnvVars(suite.root, suite.env_files)
            suite.secrets = secret_names(suite)
            env_vars.register_secrets(suite.secrets)
        selected, scope, warnings = selection.choose(suites, options)
    except Refusal:
        _refuse_if_invalid(problems)
        raise
    checks.check_runnable(selected, problems, running=running)
    _refuse_if_invalid(problems)
    warnings += map(str, sorted(problems.warnings))
    if running:
        writer.stdout.write_all(
            records.stream(suites, selected, warnings, scope, options["writes"], options["against"])
        )
    elif options["json"]:
        click.echo(jsontext.dumps(secrets.mask(listing.catalog(selected))))
    elif options["list"]:
        _print(listing.lines(listing.catalog(selected)))
    else:
        for warning in warnings:
            lifecycle.say(f"warning: {warning}")
        _print(listing.summary_lines(sum(len(suite.cases) for suite in suites), selected))


def _print_providers(file: Path, profile: str | None, problems: Problems) -> None:
    suite = Suite(file.parent, file.name, profile)
    if place := files.read(file, problems):
        config.load_settings(suite, place, None, problems, needs_layers=False)
    _refuse_if_invalid(problems)
    used = {name for each in suite.providers.active.values() for name in in_a_provider(each)}
    found = {
        "root": str(suite.root),
        "envFile": suite.env_files,
        "secrets": sorted(used | suite.providers.secrets),
        "redact": suite.settings.get("redact", []),
        "providers": suite.providers.active,
        "services": settings_of(suite),
    }
    click.echo(jsontext.dumps(found))


def _check_gates(suites: list[Suite], *, running: bool) -> None:
    if not running or not suites:
        return
    if len({jsontext.digest(suite.settings.get("gates")) for suite in suites}) > 1:
        raise Refusal("these files' configs have different settings.gates; test them one at a time")
    gates = suites[0].settings.get("gates", {})
    paths = (
        str(suites[0].root / gates[k]) if k in gates else None for k in ("baseline", "evalLog")
    )
    report_files.check_kept_files(*paths)


def _print(lines: Iterable[str]) -> None:
    click.echo("\n".join(one_line(secrets.mask(line)) for line in lines))


def _refuse_if_invalid(problems: Problems) -> None:
    if problems.errors:
        found = sorted(problems.errors)
        found[:_MOST_EXPLAINED] = map(explained, found[:_MOST_EXPLAINED])
        lifecycle.say("\n".join(str(problem).replace("\n", "\\n") for problem in found))
        raise Refusal(f"the suite is invalid: {count(len(problems.errors), 'problem')}")


def main() -> None:
    lifecycle.serve(lint, stream=True)
