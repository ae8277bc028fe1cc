"""The heyllm-import command."""

from pathlib import Path

import click

from heyllm_core.cli import flags, lifecycle, usage


@usage.command(flags.IMPORT, "heyllm import promptfooconfig.yaml\nheyllm run")
@click.argument("config", default="promptfooconfig.yaml")
def translate(config: str, into: str | None) -> int:
    """Translate a promptfoo CONFIG into a gated suite. It overwrites nothing, and calls nothing.

    \b
    0  all of it was carried over
    1  something was not; each such test is a skipped stub
    2  CONFIG cannot be read, or a file is in the way
    """
    from heyllm_import import importing

    return importing.run(Path(config), Path(into) if into else Path(config).parent)


def main() -> None:
    lifecycle.serve(translate)
