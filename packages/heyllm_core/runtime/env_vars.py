"""Variables from the real environment and from a project's env files. Real ones win."""

import contextlib
import io
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from heyllm_core.errors import Refusal
from heyllm_core.runtime import env_secrets, project_tree
from heyllm_core.text import encoding

if TYPE_CHECKING:
    from dotenv.parser import Binding

_LARGEST = 256 * 1024  # A larger file is no env file, whatever its name.


class EnvVars:
    def __init__(self, root: Path, files: Sequence[str]) -> None:
        self._from_files: dict[str, str] = {}
        self._root = root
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

    def register_secrets(self, by_place: Iterable[str]) -> None:
        """Those in the whole environment and in every env file, which a child may all read.

        `by_place` names the variables that the suite uses as credentials.
        """
        names = set(by_place)
        # Those come first, since a value is masked under the first name that it is found under.
        listed = [(name, self.get(name) or "") for name in sorted(names)]
        for name, value in [*listed, *sorted(os.environ.items()), *self._from_files.items()]:
            env_secrets.register(name, value, self._root, by_place=name in names)
        self.register_files(project_tree.env_files(self._root))

    def register_files(self, paths: Iterable[Path]) -> None:
        """These files are an app's and not ours, so what cannot be read in them is passed over."""
        for path in paths:
            with contextlib.suppress(OSError):
                data = path.read_bytes() if path.stat().st_size <= _LARGEST else b""
                for binding in _bindings(encoding.decode(data, strict=False)):
                    if binding.key and binding.value:
                        env_secrets.register(binding.key, binding.value, self._root)


def _bindings(text: str) -> Iterator["Binding"]:
    from dotenv.parser import parse_stream

    return parse_stream(io.StringIO(text))


def _read(path: Path, name: str) -> dict[str, str]:
    try:
        text = encoding.decode(path.read_bytes())
    except (FileNotFoundError, IsADirectoryError):  # .env is also a common name for a venv
        return {}
    except OSError as error:
        raise Refusal(f"{name}: cannot read it: {error.strerror}") from error
    except encoding.NotText as error:
        raise Refusal(f"{name}:{error.line}:1: {error}") from error

    values = {}
    for binding in _bindings(text):
        if binding.error:
            # The line is not quoted, since it may hold a key.
            source = binding.original.string
            line = binding.original.line + source[: len(source) - len(source.lstrip())].count("\n")
            raise Refusal(f"{name}:{line}:1: write this line as NAME=value, and close its quotes")
        if binding.key and binding.value is not None:
            values[binding.key] = binding.value
    return values
