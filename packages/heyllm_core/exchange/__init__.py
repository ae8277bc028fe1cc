"""Every call to a model, whoever makes it: one `Exchange`, passed down one stack of handlers."""
