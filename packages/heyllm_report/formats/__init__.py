"""Report formats. Each is a function from a finished run to pieces of text."""
