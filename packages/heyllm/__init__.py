"""The heyllm launcher. The names in `__all__` are the whole public Python API."""

from heyllm_core import __version__

__all__ = ["__version__"]
