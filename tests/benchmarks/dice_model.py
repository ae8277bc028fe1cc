"""For benchmarks: a project, and a heyllm-mock that passes each case at a rate of its own."""

import contextlib
import json
import subprocess
import sys
import tempfile
import urllib.request
import zlib
from collections.abc import Iterator
from pathlib import Path

BIN = Path(sys.executable).parent


class DiceProject:
    def __init__(self, folder: Path, url: str, cases: int, gate: bool | str) -> None:
        self.folder = folder
        self._url = url
        rows = "".join(f"{number}\n" for number in range(cases))
        (folder / "questions.csv").write_text(f"number\n{rows}")
        case = {
            "name": "c",
            "dataset": "questions.csv",
            "system": "file:prompt.md",
            "prompt": "question {{number}}.",
            "expect": {"text": "right"},
        }
        suite = {
            "providers": {"p": {"kind": "openai-compatible", "baseUrl": url, "model": "m"}},
            "layers": [
                {"name": "bench", "kind": "llm", "provider": "p", "gate": gate, "cases": [case]}
            ],
        }
        (folder / "heyllm.yaml").write_text(json.dumps(suite))
        self.write_prompt("old")

    def write_prompt(self, text: str) -> None:
        (self.folder / "prompt.md").write_text(text)

    def heyllm(self, *arguments: str) -> subprocess.CompletedProcess[bytes]:
        done = subprocess.run([BIN / "heyllm", *arguments], cwd=self.folder, capture_output=True)
        if not done.stdout:
            sys.exit(done.stderr.decode()[-2000:])
        return done

    def switch_to(self, mode: str) -> int:
        """Returns the number of calls that the mock has served."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"{self._url}/_mock/mode", mode.encode()) as response:
            return json.load(response)["calls"]


def rule(rate: float, case: int | None = None, **when: str) -> dict:
    dice = [{"reply": "right", "weight": rate}, {"reply": "wrong", "weight": 1 - rate}]
    return {"when": when if case is None else {"user": f"question {case}.", **when}, "oneOf": dice}


@contextlib.contextmanager
def project(
    rules: list[dict], cases: int, seed: str, gate: bool | str = False
) -> Iterator[DiceProject]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "mock.yaml").write_text(json.dumps({"rules": rules}))
        command = [BIN / "heyllm-mock", "mock.yaml", "--seed", str(zlib.crc32(seed.encode()))]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as mock:
            try:
                yield DiceProject(folder, mock.stdout.readline().strip(), cases, gate)
            finally:
                mock.terminate()
