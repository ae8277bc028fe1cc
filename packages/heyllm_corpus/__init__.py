"""heyllm-corpus: starts a suite, and grows it from complaints. Private: use the command."""
