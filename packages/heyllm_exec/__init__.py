"""heyllm-exec: case records in, results out. Private: use the command."""

__all__: list[str] = []
