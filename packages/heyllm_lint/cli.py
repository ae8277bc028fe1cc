"""The heyllm-lint command."""

import os
from typing import Any

import click

from heyllm_core.cli import flags, lifecycle
from heyllm_core.errors import Refusal
from heyllm_core.runtime.environment import Environment
from heyllm_core.stream import writer
from heyllm_core.suite.config_file import find_config
from heyllm_core.text import secrets
from heyllm_core.text.display import count, printable
from heyllm_lint import checks, config, records, schema, summary
from heyllm_lint.problems import Problems
from heyllm_lint.selection import Selection

# A short dummy key such as "test" occurs in a suite by chance; a long one was pasted there.
_SHORTEST_PASTED_SECRET = 12


@flags.command(flags.LINT, "heyllm-lint --tags smoke | heyllm-exec | heyllm-report")
def lint(**options: Any) -> None:
    """Validate a suite and write its cases as JSON Lines.

    Runs nothing and calls nothing. Unless the whole suite is valid, it lists every problem on
    stderr, writes no case and exits 2.
    """
    lifecycle.writes_stream(not options["check"] and not options["schema"])
    if options["schema"]:
        click.echo(schema.FILE.read_bytes(), nl=False)
        return
    problems = Problems()
    profile = options["profile"] or os.environ.get("HEYLLM_PROFILE") or None
    suite = config.load(find_config(options["config"]), profile, problems)
    checks.check_suite(suite, problems)
    selection = Selection(
        *(options[key] for key in ("only", "grep", "id", "tags", "exclude_tag", "always"))
    )
    try:
        environment = Environment(suite.root, suite.env_files)
        environment.register_secrets(records.secret_names(suite), _SHORTEST_PASTED_SECRET)
        selected, warnings = selection.apply(suite)
    except Refusal:
        _refuse_if_invalid(problems)
        raise
    checks.check_runnable(suite, selected, problems, running=not options["check"])
    _refuse_if_invalid(problems)
    warnings += map(str, sorted(problems.warnings))
    if options["check"]:
        for warning in warnings:
            lifecycle.say(f"warning: {warning}")
        click.echo(printable(secrets.mask("\n".join(summary.lines(suite, selected)))))
    else:
        for record in records.stream(suite, selected, warnings):
            writer.stdout.write(record)


def _refuse_if_invalid(problems: Problems) -> None:
    if problems.errors:
        lifecycle.say(
            "\n".join(str(problem).replace("\n", "\\n") for problem in sorted(problems.errors))
        )
        raise Refusal(f"the suite is invalid: {count(len(problems.errors), 'problem')}")


def main() -> None:
    lifecycle.serve(lint, stream=True)
