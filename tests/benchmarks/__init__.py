"""The benchmarks behind the figures in the docs. `scripts/bench` lists and runs them."""
