"""heyllm-gate: weighs reds against the record, and makes that record."""
