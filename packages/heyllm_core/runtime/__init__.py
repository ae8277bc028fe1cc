"""The outside world: child processes, HTTP, environment variables and threads."""
