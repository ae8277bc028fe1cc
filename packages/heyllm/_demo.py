"""Runs the bundled example against heyllm-mock, and checks that it went as the text says."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import click

from heyllm_core.cli import lifecycle, programs
from heyllm_core.errors import Refusal

_PROJECT = Path(__file__).with_name("demo_project")


def run(keep: str | None) -> int:
    folder = _copy_project(keep)
    mock = subprocess.Popen(
        [programs.require("heyllm-mock"), "mock.yaml"],
        cwd=folder,
        stdout=subprocess.PIPE,
        text=True,
    )
    lifecycle.at_exit(mock.terminate)
    url = mock.stdout.readline().strip() if mock.stdout else ""
    if not url:
        raise Refusal("heyllm-mock did not start")
    env = {**os.environ, "MOCK_URL": url, "HEYLLM_PROFILE": "", "no_proxy": "127.0.0.1"}

    def scene(story: str, mode: str, exit_code: int) -> None:
        click.secho(f"\n== {story}\n$ heyllm run", bold=True)
        _switch(folder / "mock.yaml", mode)
        child = subprocess.Popen([programs.require("heyllm"), "run"], cwd=folder, env=env)
        lifecycle.at_exit(child.terminate)
        if (code := child.wait()) != exit_code:
            raise Refusal(f"the demo expected exit {exit_code} here, but got {code}")
        click.secho(f"(exit {code})", dim=True)

    scene("A support bot, tested from its prompt file up to its conversations.", "healthy", 0)
    scene("The model forgets earlier turns. That is a real failure.", "forgetful", 1)
    scene("The provider sends empty replies. They break no rule, and prove none.", "mute", 2)
    _switch(folder / "mock.yaml", "healthy")
    click.echo(
        "\nThe demo went as expected. "
        + (f"Its project is in {keep}." if keep else "--keep DIR leaves a copy of its project.")
    )
    return 0


def _copy_project(keep: str | None) -> Path:
    if keep and os.path.exists(keep) and (not os.path.isdir(keep) or os.listdir(keep)):
        raise Refusal(f"--keep {keep} already exists; name a new or empty folder")
    folder = Path(keep or tempfile.mkdtemp(prefix="heyllm-demo-"))
    if not keep:
        lifecycle.at_exit(lambda: shutil.rmtree(folder))
    # copyfile, because an installed package may be read-only and the copy is edited.
    shutil.copytree(_PROJECT, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    return folder


def _switch(script: Path, mode: str) -> None:
    """The mock rereads its script when that changes."""
    lines = script.read_text("utf-8").splitlines(keepends=True)
    edited = (f"mode: {mode}\n" if line.startswith("mode:") else line for line in lines)
    script.write_text("".join(edited), "utf-8")
