"""A proxy on loopback between an app and its providers, which notes each call."""
