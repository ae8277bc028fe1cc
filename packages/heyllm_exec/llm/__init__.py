"""Talking to a model, and checking what it said."""
