"""Translates the providers of a config."""
