"""Fetches what `file:` and `exec:` refs yield."""

import os
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from heyllm_core.errors import CaseError, Failed
from heyllm_core.runtime import processes
from heyllm_core.suite.templates import Ref, Yields
from heyllm_core.text import encoding, jsontext


class Refs:
    """Each command runs once, however many cases and threads refer to it."""

    def __init__(self) -> None:
        self._outputs: dict[tuple[Any, ...], bytes | CaseError] = {}
        self._locks: dict[tuple[Any, ...], threading.Lock] = {}

    def is_at_hand(self, ref: Ref, root: Path, env: Mapping[str, str]) -> bool:
        return ref.scheme == "file" or _key(ref, root, env) in self._outputs

    def fetch(self, ref: Ref, folder: Path, root: Path, env: Mapping[str, str]) -> bytes:
        if ref.scheme == "file":
            return read_file(folder / ref.target)
        key = _key(ref, root, env)
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._outputs:
                try:
                    self._outputs[key] = _run(ref.target, root, env)
                except CaseError as error:
                    self._outputs[key] = error
        output = self._outputs[key]
        if isinstance(output, CaseError):
            raise type(output)(output.message)
        return output


def _key(ref: Ref, root: Path, env: Mapping[str, str]) -> tuple[Any, ...]:
    return ref.target, root, *sorted(env.items())


def read_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise Failed(f"cannot read {os.path.relpath(path)}: {cause}") from error


def interpret(ref: Ref, data: bytes, wanted: Yields) -> Any:
    """What the bytes of a ref mean at a place that wants text or a value."""
    name = f"{ref.scheme}:{ref.target}"
    try:
        text = encoding.decode(data)
    except encoding.NotText as error:
        raise Failed(f"{name}, line {error.line}: {error}") from error
    if wanted is not Yields.VALUE and not text.strip():
        raise Failed(f"{name} yields nothing")
    if wanted is not Yields.JSON and not (ref.scheme == "file" and name.lower().endswith(".json")):
        return text
    try:
        value = jsontext.loads(text)
    except ValueError as error:
        raise Failed(f"{name} is not JSON: {error}") from error
    if wanted in (Yields.JSON, Yields.VALUE):
        return value
    if value is None or (isinstance(value, str) and not value.strip()):
        raise Failed(f"{name} yields nothing")
    return value if isinstance(value, str) else text


def _run(script: str, root: Path, env: Mapping[str, str]) -> bytes:
    try:
        finished = processes.run(processes.Command(processes.Command.shell(script), root, env))
    except processes.CannotStart as error:
        raise Failed(f"exec:{script}: {error}") from error
    if finished.code or finished.timed_out_after:
        raise Failed(f"exec:{script} {finished.complaint()}")
    return finished.stdout.strip()
