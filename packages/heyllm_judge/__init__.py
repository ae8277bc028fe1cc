"""heyllm-judge: settles pending results, and measures the judge. Private: use the command."""

__all__: list[str] = []
