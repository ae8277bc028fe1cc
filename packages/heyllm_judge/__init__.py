"""heyllm-judge: settles pending results, and measures the judge. Private: use the command."""
