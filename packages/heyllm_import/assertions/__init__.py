"""Translates the assertions of a test."""
