"""Where and how the user's code runs."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple


class ChildSettings(NamedTuple):
    root: Path
    env: Mapping[str, str]
    python: str | None = None  # settings.python
    alone: bool = False  # calls come one at a time, so they can run on the main thread
    served_at: str = ""  # the URL of the layer's `serve`

    @property
    def interpreter(self) -> str | None:
        # Not resolved: a venv's python is a symlink, and following it would leave the venv.
        return str(self.root / self.python) if self.python and "/" in self.python else self.python
