"""heyllm-exec: case records in, results out. Private: use the command."""
