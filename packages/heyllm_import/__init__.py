"""heyllm-import: translates a promptfoo config into a suite. Private: use the command."""
