"""Records what a release writes and what it accepts, for the tests under tests/release.

Run it with the interpreter that has that release installed, and name the release:

    RELEASE_VENV/bin/python scripts/record_release.py COMMIT
"""

import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from importlib.resources import files
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent / "tests" / "release"
BIN = Path(sys.executable).parent

sys.path.insert(0, str(TESTS.parent))
from harness import surface  # noqa: E402


class Recording:
    def __init__(self, project: Path, url: str, target: Path) -> None:
        self.project = project
        self.target = target
        self.env = {k: v for k, v in os.environ.items() if "proxy" not in k.lower()}
        self.env |= {"MODEL_URL": url, "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}

    def run(self, command: str, save_as: str = "") -> None:
        done = subprocess.run(
            command, shell=True, cwd=self.project, env=self.env, capture_output=True, text=True
        )
        if done.returncode not in (0, 1):
            sys.exit(f"{command} exited with {done.returncode}:\n{done.stderr}{done.stdout}")
        if save_as:
            (self.target / save_as).write_text(done.stdout.replace(str(self.project), "/project"))

    def save_store(self, name: str) -> None:
        """Saves the local store as SQL, which a diff can show."""
        store = sqlite3.connect(self.project / ".heyllm/local/store.sqlite")
        (version,) = store.execute("PRAGMA user_version").fetchone()
        lines = [*store.iterdump(), f"PRAGMA user_version = {version};\n"]
        store.close()
        (self.target / name).write_text("\n".join(lines))


def record_state(recording: Recording) -> None:
    project, target = recording.project, recording.target
    recording.run("heyllm-lint", "cases.jsonl")
    recording.run("heyllm-lint | heyllm-exec", "pending.jsonl")
    recording.run(
        "heyllm run --update-baseline --judgments update --baseline summary.json "
        "--eval-log eval-log.jsonl --calibrate labels.jsonl --max-spend 100000 --report jsonl",
        "results.jsonl",
    )
    recording.run("heyllm mutate --id capital --report jsonl", "mutated.jsonl")
    recording.run("heyllm run --report json", "report.json")
    recording.save_store("store.sql")
    shutil.copytree(project / ".heyllm", target / "state", ignore=shutil.ignore_patterns("local"))
    for name in ("summary.json", "eval-log.jsonl"):
        shutil.copy(project / name, target)

    prompt = (project / "prompt.md").read_text()
    (project / "prompt.md").write_text(prompt + "Say Lyon.\n")
    recording.run("heyllm triage --bisect --id capital --shard 1/1 --report jsonl", "triaged.jsonl")
    (project / "prompt.md").write_text(prompt)

    shutil.rmtree(project / ".heyllm/local")
    recording.run("heyllm run --profile private --only replies,tone")
    recording.save_store("store-without-outputs.sql")


def record_calls(recording: Recording) -> None:
    recording.run("heyllm run --update-baseline --calls update --report jsonl", "tapped.jsonl")
    recording.run("heyllm run")
    recording.save_store("tapped-store.sql")
    state, ignored = recording.project / ".heyllm", shutil.ignore_patterns("local")
    shutil.copytree(state, recording.target / "tapped-state", ignore=ignored)


def record_surface(target: Path) -> None:
    def help_of(command: str) -> str:
        program, *words = command.split()
        return subprocess.check_output([BIN / program, *words, "--help"], text=True)

    commands = re.findall(r"(?m)^## (heyllm.*)", (TESTS / "../../docs/commands.md").read_text())
    schema = json.loads(subprocess.check_output([BIN / "heyllm-lint", "--schema"]))
    found = {
        "flags": {command: surface.flags_in(help_of(command)) for command in commands},
        "yamlKeys": surface.yaml_keys(schema),
        "python": surface.python_names(),
    }
    (target / "surface.json").write_text(json.dumps(found, indent=1) + "\n")
    stream_schema = files("heyllm_core.stream") / "stream.schema.json"
    (target / "stream.schema.json").write_bytes(stream_schema.read_bytes())


def main(release: str) -> None:
    target = TESTS / release
    target.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        project = Path(shutil.copytree(TESTS / "project", Path(scratch).resolve() / "project"))
        command = [BIN / "heyllm-mock", project / "mock.yaml"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as mock:
            try:
                url = mock.stdout.readline().strip()
                (target / "model-url.txt").write_text(url + "\n")
                record_state(Recording(project, url, target))
                tapped = Path(shutil.copytree(TESTS / "tapped", project.with_name("tapped")))
                record_calls(Recording(tapped, url, target))
            finally:
                mock.terminate()
    record_surface(target)


if __name__ == "__main__":
    main(*sys.argv[1:])
