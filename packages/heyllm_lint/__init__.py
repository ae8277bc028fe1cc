"""heyllm-lint: YAML in, validated case records out. Private: use the command."""
