"""The streams that only apps send. Each module has a `Reader`, and is named as under `stream`."""
