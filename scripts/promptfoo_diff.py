"""Records what promptfoo does with the configs of tests/importer, for the tests to compare with.

npm install --prefix FOLDER promptfoo@0.126.0   # needs Node.js 22.22 or newer
.venv/bin/python scripts/promptfoo_diff.py FOLDER/node_modules/.bin/promptfoo [CONFIG...]
scripts/test tests/importer/test_differential.py
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from harness import promptfoo
from harness.servers import Server

_OFF = ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION", "REDTEAM_REMOTE_GENERATION")


def verdicts_of(results: list[dict[str, Any]]) -> dict[str, list[bool]]:
    """For each description, in the order of vars, prompts and providers. Repeats count as one."""
    prompts = list(
        dict.fromkeys(r["promptId"] for r in sorted(results, key=lambda r: r["promptIdx"]))
    )
    results.sort(key=lambda r: (r["testIdx"], prompts.index(r["promptId"]), r["promptIdx"]))
    cells: dict[str, dict[str, bool]] = {}
    for result in results:
        own = cells.setdefault(result["testCase"]["description"], {})
        values = {k: v for k, v in result["vars"].items() if not k.startswith("__")}
        cell = json.dumps([values, result["promptIdx"]])
        own[cell] = own.get(cell, True) and result["success"]
    return {description: list(own.values()) for description, own in cells.items()}


def record(program: str, name: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch, Server(promptfoo.answer) as server:
        folder = Path(scratch, "project")
        promptfoo.copy(name, folder, server.url)
        env = {"PATH": os.environ["PATH"], "HOME": scratch, "PROMPTFOO_PYTHON": sys.executable}
        env |= promptfoo.KEYS | {f"PROMPTFOO_DISABLE_{each}": "1" for each in _OFF}
        # Whatever is not meant for the mock goes there all the same, and never leaves the machine.
        env |= dict.fromkeys(["OPENAI_BASE_URL", "HTTP_PROXY", "HTTPS_PROXY"], server.url)
        env["NO_PROXY"] = "127.0.0.1"
        command = [program, "eval", "--no-cache", "--no-write", "--no-table", "-o", "out.json"]
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
        if not (folder / "out.json").exists():
            raise SystemExit(f"{name}: {done.stdout}{done.stderr}")
        results = json.loads((folder / "out.json").read_text())["results"]["results"]
        return {"verdicts": verdicts_of(results), "asked": promptfoo.asked(server.requests)}


def main() -> None:
    program, *names = sys.argv[1:]
    recorded = json.loads(promptfoo.RECORDED.read_text()) if names else {}
    for name in names or promptfoo.CONFIGS:
        recorded[name] = record(program, name)
        print(name, recorded[name]["verdicts"], flush=True)
        text = json.dumps(recorded, indent=1, sort_keys=True, ensure_ascii=False)
        promptfoo.RECORDED.write_text(text + "\n")


if __name__ == "__main__":
    main()
