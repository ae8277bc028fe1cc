"""The heyllm-mock command."""

import os
import time
from pathlib import Path
from typing import IO

import click

from heyllm_core.cli import lifecycle, usage
from heyllm_core.errors import Refusal
from heyllm_core.runtime.listener import Listener
from heyllm_mock.script import Responder
from heyllm_mock.server import Server


@usage.command("heyllm-mock", "heyllm-mock mock.yaml --port 8099")
@click.argument("script", type=click.Path(path_type=Path))
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="Default: any free port."
)
@click.option("--seed", type=int, metavar="N", help="Use this seed in place of the script's.")
@click.option("--log", type=click.File("ab"), metavar="FILE", help="Append each request, as JSON.")
def mock(script: Path, port: int, seed: int | None, log: IO[bytes] | None) -> None:
    """Serve a scripted model on 127.0.0.1, in each format that a provider speaks.

    Prints its URL once it is ready, and rereads SCRIPT whenever that changes.
    """
    server = Server(Responder(script, seed), log)
    lifecycle.on_signals(lambda *_: os._exit(0))  # being stopped is how a server ends well
    try:
        click.echo(Listener(port, server.handle).url)
    except OSError as error:
        raise Refusal(f"cannot listen on port {port}; is it in use? Try --port 0") from error
    while True:
        time.sleep(0.2)  # A signal that another thread took would not end one long wait.


def main() -> None:
    lifecycle.serve(mock)
