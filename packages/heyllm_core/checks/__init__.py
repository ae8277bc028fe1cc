"""Every check on an observation. Each module in `keys` defines some, and `evaluate` runs them."""
