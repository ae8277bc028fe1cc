"""The values that the tools pass around. Nothing here does I/O."""
