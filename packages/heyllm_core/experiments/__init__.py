"""Asks cases again under a change, until a rule says stop. Triage, mutate and compare use it."""
