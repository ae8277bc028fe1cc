"""Calls the functions that a promptfoo config named, in Python or in JavaScript."""

from __future__ import annotations

import asyncio
import functools
import importlib.util
import inspect
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from types import ModuleType
from typing import Any

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def prompt_of(messages: list[dict[str, Any]]) -> str:
    """promptfoo hands code one text, which is JSON for a chat."""
    if len(messages) == 1 and messages[0]["role"] == "user":
        return as_text(messages[0]["content"])
    return json.dumps(messages, ensure_ascii=False, indent=2)


def python_function(file: str, name: str) -> Any:
    return functools.reduce(getattr, name.split("."), _module(file))


def awaited(result: Any) -> Any:
    return asyncio.run(result) if inspect.iscoroutine(result) else result


def node(module: str, name: str, *arguments: Any) -> Any:
    """Calls a function that a module in this folder exports."""
    with tempfile.TemporaryDirectory() as folder:
        # The result goes to a file, since the function may print what it likes.
        answer = Path(folder, "answer.json")
        command = ["node", str(HERE / "support.cjs"), module, name, str(answer)]
        sent = json.dumps(arguments).encode()
        done = subprocess.run(command, input=sent, cwd=ROOT, capture_output=True)
        if not answer.exists():
            raise RuntimeError(f"{module}:{name}: {done.stderr.decode(errors='replace')[-1000:]}")
        return json.loads(answer.read_bytes())


@functools.cache
def _module(file: str) -> ModuleType:
    path = ROOT / file
    sys.path.insert(0, str(path.parent))  # It may import the files beside it.
    spec = importlib.util.spec_from_file_location(f"imported_{len(sys.modules)}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
