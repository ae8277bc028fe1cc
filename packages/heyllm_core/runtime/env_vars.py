"""Variables from the real environment and from a project's env files. Real ones win."""

import io
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from heyllm_core.errors import Refusal
from heyllm_core.text import encoding, secrets


class EnvVars:
    def __init__(self, root: Path, files: Sequence[str]) -> None:
        self._from_files: dict[str, str] = {}
        self._looked_at: set[str] = set()
        for name in reversed(files):
            self._from_files |= _read(root / name, name)

    def get(self, name: str) -> str | None:
        """The value, or None if it is unset or blank: CI passes a missing secret as ""."""
        value = os.environ.get(name) or self._from_files.get(name, "")
        return value.rstrip("\r\n") if value.strip() else None

    def why_missing(self, name: str) -> str:
        if name in self._from_files:
            return f"{name} is empty in its env file, which counts as not set; give it a value"
        if name in os.environ:
            return f"{name} is empty, which counts as not set; give it a value"
        return f"{name} is not set; export it, or put it in .env"

    def for_child(self, declared: Iterable[str]) -> dict[str, str]:
        """What a child gets beyond the real environment: only what its layer declares."""
        return {
            name: self._from_files[name]
            for name in declared
            if name in self._from_files and not os.environ.get(name)
        }

    def register_secrets(self, names: Iterable[str], shortest: int = secrets.SHORTEST) -> None:
        for name in [*names, *filter(secrets.looks_secret, self._from_files)]:
            for value in (os.environ.get(name, ""), self._from_files.get(name, "")):
                if len(value) >= shortest:
                    secrets.add(name, value)

    def register_urls(self, names: Iterable[str]) -> None:
        for name in (name for name in names if name not in self._looked_at):
            self._looked_at.add(name)
            secrets.add_if_in_url(name, self.get(name) or "")


def _read(path: Path, name: str) -> dict[str, str]:
    try:
        text = encoding.decode(path.read_bytes())
    except (FileNotFoundError, IsADirectoryError):  # .env is also a common name for a venv
        return {}
    except OSError as error:
        raise Refusal(f"{name}: cannot read it: {error.strerror}") from error
    except encoding.NotText as error:
        raise Refusal(f"{name}:{error.line}:1: {error}") from error

    from dotenv.parser import parse_stream

    values = {}
    for binding in parse_stream(io.StringIO(text)):
        if binding.error:
            # The line is not quoted, since it may hold a key.
            source = binding.original.string
            line = binding.original.line + source[: len(source) - len(source.lstrip())].count("\n")
            raise Refusal(f"{name}:{line}:1: write this line as NAME=value, and close its quotes")
        if binding.key and binding.value is not None:
            values[binding.key] = binding.value
    return values
