"""Fills in `{{NAME}}`, once, and fetches what `file:` and `exec:` refs yield.

The suite's author wrote `vars` and `env`, so those go in as they are. A saved value or a dataset's
cell came from elsewhere, so it stays text wherever it lands: percent-encoded in a URL, escaped in a
pattern, and in a shell command passed as an environment variable, which the shell never parses.
"""

import contextlib
import os
import re
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

from heyllm_core.errors import CaseError, Failed, Unverified
from heyllm_core.matchers.subject import scalar_of
from heyllm_core.runtime import processes
from heyllm_core.suite import shell
from heyllm_core.suite.templates import LENIENT, PLACEHOLDER, Ref, Role, Yields, split_at
from heyllm_core.text import encoding, jsontext
from heyllm_core.text.encoding import encode
from heyllm_core.text.jsontext import as_text, loads

SHELL_VALUE = "HEYLLM_VALUE_"  # begins the name of each variable that carries one


@dataclass
class Scope:
    trusted: Mapping[str, str] = field(default_factory=dict)
    foreign: Mapping[str, Any] = field(default_factory=dict)
    shell_values: dict[str, str] = field(default_factory=dict)  # for the command's environment

    def fill(self, text: str, role: Role) -> Any:
        if "{{" not in text:
            return text
        if role is Role.SHELL:
            return self._script(text)
        whole = PLACEHOLDER.fullmatch(text)
        if whole and whole[1] in self.foreign:
            value = self.foreign[whole[1]]
            if role in (Role.DATA, Role.NUMBER):
                return scalar_of(value) if role is Role.NUMBER and isinstance(value, str) else value
            if role is Role.PATTERN:
                return as_text(value)
        if role is Role.NUMBER and whole and whole[1] in self.trusted:
            with contextlib.suppress(ValueError):
                return loads(self.trusted[whole[1]])
        filled, position = "", 0
        for found in PLACEHOLDER.finditer(text):
            filled += text[position : found.start()]
            filled += self._value(found, role, filled)
            position = found.end()
        return filled + text[position:]

    def _value(self, found: re.Match[str], role: Role, before: str) -> str:
        name = found[1]
        if name not in self.foreign:
            if name not in self.trusted and role not in LENIENT:
                raise Unverified(f"{found[0]} is not defined")
            return self.trusted.get(name, found[0])
        value = as_text(self.foreign[name])
        if role is Role.URL and before:
            # A client would resolve ".." against the path before it.
            return quote(encode(value), safe="") if value.strip(".") else "%2E" * len(value)
        if role is Role.PATTERN:
            return re.sub(r"[][\\^$.*+?(){}|/-]", r"\\\g<0>", value)
        return value

    def _script(self, text: str) -> str:
        pieces, names = split_at(text, self.foreign)
        pieces = [
            PLACEHOLDER.sub(lambda found: self._value(found, Role.SHELL, ""), piece)
            for piece in pieces
        ]
        variables = [f"{SHELL_VALUE}{len(self.shell_values) + n}" for n in range(len(names))]
        for variable, name in zip(variables, names, strict=True):
            self.shell_values[variable] = as_text(self.foreign[name])
        try:
            return shell.script_of(pieces, variables)
        except shell.NoPlace as error:
            raise Unverified(f"{{{{{names[error.gap]}}}}} {error}") from error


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
