"""Each module here describes the kind of its name in `KIND`, and is found without being listed."""
