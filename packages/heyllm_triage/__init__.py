"""heyllm-triage: says whose fault a red result is. Private: use the command."""
