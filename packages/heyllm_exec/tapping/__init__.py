"""Runs an attempt's app behind the tap."""
