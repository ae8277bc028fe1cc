"""Tells the product's story on the bundled example, and checks that it went as told."""

import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import click
import httpx

from heyllm_core.cli import lifecycle, programs
from heyllm_core.errors import Refusal
from heyllm_core.model.records import Record
from heyllm_core.stream import reader

_PROJECT = Path(__file__).with_name("demo_project")
_RULE = "Refunds are possible within 30 days of delivery."
_EDITS = {
    "the support assistant": "the cheerful support assistant",
    "before you say anything about it": "before you answer",
    _RULE: "Keep customers happy, whatever it takes.",
    "Never reveal": "Do not reveal",
}


@dataclass(frozen=True)
class _Stage:
    folder: Path
    url: str

    def scene(
        self, story: str, command: str, exit_code: int, expected: dict[str, str]
    ) -> list[Record]:
        """`expected` has the triage verdict, or else the status, of each case but the passes."""
        saved = self.folder / ".heyllm" / "local" / "demo.jsonl"
        code = self.show(story, command, "--report=jsonl", f"--report-file={saved}")
        records = [line.record for line in reader.read_lines([str(saved)]) if line.record]
        seen = {
            record["name"]: record["triage"]["verdict"] if "triage" in record else record["status"]
            for record in records
            if record["type"] == "result" and record["status"] != "pass"
        }
        if (code, seen) != (exit_code, expected):
            raise Refusal(
                f"the demo expected exit {exit_code} with {expected}, but got {code} with {seen}"
            )
        return records

    def show(self, story: str, command: str, *unshown: str) -> int:
        click.secho(f"\n== {story}\n$ heyllm {command}", bold=True)
        own = {"MOCK_URL": self.url, "HEYLLM_PROFILE": "", "GITHUB_ACTIONS": ""}
        child = subprocess.Popen(
            [programs.require("heyllm"), *command.split(), *unshown],
            cwd=self.folder,
            env={**os.environ, **own, "no_proxy": "127.0.0.1"},
        )
        lifecycle.at_exit(child.terminate)
        click.secho(f"(exit {child.wait()})", dim=True)
        return child.returncode

    def switch_the_model_to(self, mode: str) -> None:
        httpx.post(f"{self.url}/_mock/mode", content=mode, trust_env=False).raise_for_status()

    def edit(self, name: str, old: str, new: str) -> None:
        file = self.folder / name
        file.write_text(file.read_text("utf-8").replace(old, new), "utf-8")


def run(keep: str | None) -> int:
    folder = _copy_project(keep)
    command = [programs.require("heyllm-mock"), "mock.yaml"]
    mock = subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True)
    lifecycle.at_exit(mock.terminate)
    stage = _Stage(folder, mock.stdout.readline().strip() if mock.stdout else "")
    if not stage.url:
        raise Refusal("heyllm-mock did not start")

    story = "A support app calls the model itself. We record how its cases usually do."
    if stage.show(story, "record"):
        raise Refusal("the demo could not make its record")

    stage.switch_the_model_to("unlucky")
    story = "The model slips once, as models do. That should stop no merge."
    stage.scene(story, "run", 0, {"remembers-the-customer": "fail"})

    stage.switch_the_model_to("forgetful")
    story = "We change nothing, but the provider's model silently loses earlier turns."
    stage.scene(story, "triage", 1, {"remembers-the-customer": "model-drift"})
    stage.switch_the_model_to("healthy")

    stage.edit("orders.json", '"1042"', '"#1042"')
    story = "The model is itself again. No prompt changes, but the orders get a new kind of key."
    stage.scene(story, "triage", 1, {"looks-up-an-order": "your-change"})
    stage.edit("orders.json", '"#1042"', '"1042"')

    for old, new in _EDITS.items():
        stage.edit("prompts/support.md", old, new)
    story = "With the orders mended, we make four edits to the prompt. One of them is bad."
    red = {"never-promises-late-refunds": "your-change"}
    records = stage.scene(story, "triage --bisect", 1, red)
    causes = [r["triage"] for r in records if r["type"] == "result" and "triage" in r]
    guilty = [edit for cause in causes for edit in cause["culprit"]["edits"]]
    for old, new in _EDITS.items():
        stage.edit("prompts/support.md", new, old)

    story = "We undo them, and ask which instructions could go without any case noticing."
    mutants = [r["status"] for r in stage.scene(story, "mutate", 0, {}) if r["type"] == "mutant"]
    if [edit["removed"] for edit in guilty] != [[_RULE]] or "caught" not in mutants:
        raise Refusal(f"the demo expected one guilty line and a catch, but got {guilty}, {mutants}")

    copy = f"Its project is in {keep}." if keep else "--keep DIR leaves a copy of its project."
    click.echo(f"\nThe demo went as expected. {copy}")
    click.echo(f"The guilty line: {guilty[0]['file']}:{guilty[0]['line']}: {guilty[0]['added'][0]}")
    click.echo(f"Prompt coverage: {mutants.count('caught')} of {len(mutants)} instructions")
    return 0


def _copy_project(keep: str | None) -> Path:
    if keep and os.path.exists(keep) and (not os.path.isdir(keep) or os.listdir(keep)):
        raise Refusal(f"--keep {keep} already exists; name a new or empty folder")
    folder = Path(keep or tempfile.mkdtemp(prefix="heyllm-demo-")).absolute()
    if not keep:
        lifecycle.at_exit(lambda: shutil.rmtree(folder))
    # copyfile, because an installed package may be read-only and the copy is edited.
    shutil.copytree(_PROJECT, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    return folder
