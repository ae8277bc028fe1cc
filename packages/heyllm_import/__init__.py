"""heyllm-import: translates a promptfoo config into a suite. Private: use the command."""

__all__: list[str] = []
