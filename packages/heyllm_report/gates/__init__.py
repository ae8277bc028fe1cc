"""Eval gates: limits on the figures of a whole run, applied after all cases."""
