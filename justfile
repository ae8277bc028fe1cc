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

# Time whole runs, beside any peers in $PEERS
bench *work:
    scripts/bench "$@"

# Measure how often triage is right
bench-triage:
    scripts/venv
    .venv/bin/python scripts/triage_bench.py

# Measure how often triage is right inside tapped apps
bench-apps:
    scripts/venv
    .venv/bin/python scripts/app_bench.py

# Measure how often compare is right, and in how many calls
bench-compare:
    scripts/venv
    .venv/bin/python scripts/compare_bench.py

# Measure how often bisect and mutate are right
bench-prompts:
    scripts/venv
    .venv/bin/python scripts/prompt_bench.py

# Time the search for near-duplicates
bench-dedup:
    scripts/venv
    .venv/bin/python scripts/dedup_bench.py

# Regenerate docs/commands.md
docs:
    scripts/venv dev
    .venv/bin/python scripts/command_help.py > docs/commands.md

# Move the development pins to the newest versions
pin:
    scripts/pin
