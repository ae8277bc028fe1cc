"""Runs the code of users in child processes, where it cannot crash, hang or write to a tool."""
