"""Talking to a model under test."""
