"""Finds which of many edits turned a case red."""
