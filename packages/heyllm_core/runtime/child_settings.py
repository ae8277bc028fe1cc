"""Where and how the user's code runs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from heyllm_core.text.jsontext import as_text


class ChildSettings(NamedTuple):
    root: Path
    env: Mapping[str, str]
    python: str | None = None  # settings.python
    alone: bool = False  # calls come one at a time, so they can run on the main thread
    served_at: str = ""  # the URL of the layer's `serve`
    fixed: frozenset[str] = frozenset()  # The app would go around the tap without these of `env`.

    def env_with(self, own: Mapping[str, Any]) -> dict[str, str]:
        """`own` is an `env` that the suite gives the child."""
        return {**self.env, **{k: as_text(v) for k, v in own.items() if k not in self.fixed}}

    @property
    def interpreter(self) -> str | None:
        # Not resolved: a venv's python is a symlink, and following it would leave the venv.
        return str(self.root / self.python) if self.python and "/" in self.python else self.python
