"""heyllm-tap: shows the calls that a command makes to a model. Private: use the command."""
