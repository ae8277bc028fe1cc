"""heyllm-mock: a scripted model server. Private: use the command."""

__all__: list[str] = []
