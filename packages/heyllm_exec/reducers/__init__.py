"""The user's reducer, as a module or as a command."""
