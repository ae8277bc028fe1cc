"""heyllm-compare: says whether one version is worse than another. Private: use the command."""
