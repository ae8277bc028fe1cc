"""Builds commands that look alike: each has `--version`, `-h` and an example."""

import os
import sys
from collections.abc import Callable, Iterable
from typing import Any

import click

from heyllm_core import __version__
from heyllm_core.cli.flags import options_for

CONTEXT = {"help_option_names": ["-h", "--help"], "max_content_width": 100}

_version = click.version_option(__version__, message="%(prog)s %(version)s")


def command(name: str, example: str, **settings: Any) -> Callable[[Callable[..., Any]], Any]:
    """A click command with the flags of the tool `name`."""

    def decorate(function: Callable[..., Any]) -> Any:
        return click.command(
            name,
            params=options_for(name),
            epilog=example_text(example),
            context_settings=CONTEXT,
            **settings,
        )(_version(function))

    return decorate


def group(name: str, commands: dict[str, click.Command], about: str, example: str) -> click.Command:
    made = click.Group(
        name, commands, help=about, epilog=example_text(example), context_settings=CONTEXT
    )
    return _version(made)


def example_text(example: str) -> str:
    return "\b\nExample:\n" + "\n".join(f"  {line}" for line in example.splitlines())


def require_input(files: Iterable[str]) -> None:
    """A filter that would sit waiting on a terminal shows its usage."""
    if not tuple(files) and os.isatty(0):
        click.echo(click.get_current_context().get_help(), file=sys.stderr)
        raise click.exceptions.Exit(2)
