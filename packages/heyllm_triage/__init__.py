"""heyllm-triage: says whose fault a red result is. Private: use the command."""

__all__: list[str] = []
