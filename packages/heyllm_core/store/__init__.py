"""What heyllm keeps under .heyllm/."""
