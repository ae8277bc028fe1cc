"""Each module here has a tuple `CHECKS`, and is found without being listed anywhere."""
