"""heyllm-snap: history, baselines and frozen judgments. Private: use the command."""
