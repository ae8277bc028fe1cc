"""heyllm-report: results in, a report and an exit code out. Private: use the command."""
