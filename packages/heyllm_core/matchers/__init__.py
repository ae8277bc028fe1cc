"""The one language in which every kind states its expectations."""
