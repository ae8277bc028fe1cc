set positional-arguments

# List the recipes
default:
    @just --list

# Run the tests; arguments go to pytest
test *args:
    scripts/test "$@"

# Lint, format, types and import rules
check:
    scripts/check

# Format the code and apply safe lint fixes
fix:
    scripts/venv dev
    .venv/bin/ruff check --fix-only .
    .venv/bin/ruff format .

# All that CI runs
ci:
    bash .ci/run

# Run the example project against the mock model
demo:
    scripts/demo

# Run against a small real model on this machine
live:
    scripts/live

# Run a benchmark; without a name, list them
bench *arguments:
    scripts/bench "$@"

# Regenerate docs/commands.md
docs:
    scripts/venv dev
    .venv/bin/python scripts/command_help.py > docs/commands.md

# Move the development pins to the newest versions
pin:
    scripts/pin
