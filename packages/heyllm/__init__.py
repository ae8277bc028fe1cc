"""The heyllm launcher. The names in `__all__` are the whole public Python API."""

from typing import TYPE_CHECKING, Any

from heyllm_core import __version__

if TYPE_CHECKING:
    from heyllm._api import Failure, Report, Result, Triage, Usage, run

__all__ = ["Failure", "Report", "Result", "Triage", "Usage", "__version__", "run"]


def __getattr__(name: str) -> Any:
    """The API loads on first use, since every command and every pytest run imports this file."""
    if name not in __all__:
        raise AttributeError(f"module 'heyllm' has no attribute '{name}'")
    from heyllm import _api

    return getattr(_api, name)
