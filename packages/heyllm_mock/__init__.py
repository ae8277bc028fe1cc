"""heyllm-mock: a scripted model server. Private: use the command."""
