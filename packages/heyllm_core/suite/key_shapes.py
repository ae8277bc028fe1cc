"""Recognises an API key that was pasted into a suite."""

import re

# The shapes of well-known vendors' keys.
KEY_SHAPE = re.compile(r"\b(?:sk-[\w-]{16,}|AIza[\w-]{30,}|(?:gsk|hf|xai|r8)[-_][A-Za-z0-9]{24,})")
KEY_IN_YAML = "looks like an API key; keep it in the environment"
