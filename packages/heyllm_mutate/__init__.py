"""heyllm-mutate: mutation testing for system prompts. Private: use the command."""
