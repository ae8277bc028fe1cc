"""heyllm-mutate: mutation testing for system prompts. Private: use the command."""

__all__: list[str] = []
