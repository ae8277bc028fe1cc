"""A support assistant, small enough to read in a minute."""
