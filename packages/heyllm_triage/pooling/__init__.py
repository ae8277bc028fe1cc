"""Lets cases that share a provider, an edit or a judge share their evidence."""
