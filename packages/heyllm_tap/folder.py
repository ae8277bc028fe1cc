"""Recordings in a folder, with a file for each distinct request, so that memory stays flat."""

import threading
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from heyllm_core.cli import lifecycle
from heyllm_core.errors import Refusal, Unverified
from heyllm_core.identity.calls import call_key, stored_call_key
from heyllm_core.model.calls import Recording
from heyllm_core.providers.recordings import masked_recording, unmasked_answer
from heyllm_core.providers.tape import Miss, miss
from heyllm_core.runtime.env_vars import EnvVars
from heyllm_core.store import files
from heyllm_core.store.calls import checked
from heyllm_core.text import secrets


class Folder:
    def __init__(self, path: Path, env_vars: EnvVars, *, is_frozen: bool) -> None:
        self._path, self._env_vars, self._is_frozen = path, env_vars, is_frozen
        self._asked: Counter[int] = Counter()
        self._lock = threading.Lock()

    def play(self, method: str, path: str, request: Any) -> Recording | None:
        path, masked = secrets.mask(path), secrets.mask(request)
        file = self._file(method, path, masked)
        with self._lock:
            stored, number = _read(file), self._asked[hash(file)]
            self._asked[hash(file)] += 1
        if number < len(stored):
            return unmasked_answer(stored[number], request, self._env_vars)
        if not self._is_frozen:
            return None
        fix = f"record it with --record {self._path}"
        if stored:
            raise Miss(f"this request is made more often than it was recorded; {fix}")
        raise miss(path, masked, self._all(), {}, fix)

    def add(self, recording: Recording) -> None:
        if (masked := masked_recording(recording)) is None:
            lifecycle.say(
                "heyllm-tap: a reply was not recorded, since its secret could not be masked"
            )
            return
        file = self._file(masked["method"], masked["path"], masked["request"])
        with self._lock:
            files.write(file, {"calls": [*_read(file), masked]}, sort=False)

    def _file(self, method: str, path: str, request: Any) -> Path:
        key = call_key(method, path, request, {})
        file = self._path / f"{key[:20]}.json"
        return file if file.exists() else self._under_other_names.get(key, file)

    @cached_property
    def _under_other_names(self) -> dict[str, Path]:
        """The files that were named on a machine with other secrets, by their key here."""
        firsts = ((each, file) for file in self._path.glob("*.json") for each in _read(file)[:1])
        keys = ((stored_call_key(each, {}, self._env_vars), file) for each, file in firsts)
        return {key: file for key, file in keys if key[:20] != file.stem}

    def _all(self) -> Iterator[Recording]:
        return (each for file in sorted(self._path.glob("*.json")) for each in _read(file))


def _read(file: Path) -> list[Recording]:
    try:
        return checked(files.read(file, calls=list)["calls"], file) if file.exists() else []
    except Refusal as error:
        raise Unverified(str(error)) from error
