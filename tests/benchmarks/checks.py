"""Times 10,000 cases with a `$check`, against the same cases with `$contains`.

Usage: scripts/bench checks
"""

import json
import sys
import time
from statistics import median

from benchmarks import dice_model

CASES, RUNS, MOST = 10_000, 3, 1.5
SPECS = {
    "$contains": {"$contains": "right"},
    "Python": {"$check": "checks.py:right"},
    "JavaScript": {"$check": "checks.mjs:right"},
}


def seconds_for(spec: dict) -> float:
    with dice_model.project([{"reply": "right"}], CASES, "checks") as project:
        folder = project.folder
        (folder / "checks.py").write_text("def right(value, context): return 'right' in value")
        (folder / "checks.mjs").write_text("export const right = (v) => v.includes('right');")
        suite = json.loads((folder / "heyllm.yaml").read_text())
        suite["layers"][0] |= {"concurrency": 64, "gate": True}
        suite["layers"][0]["cases"][0]["expect"] = {"text": spec}
        (folder / "heyllm.yaml").write_text(json.dumps(suite))
        started = time.monotonic()
        project.heyllm("run").check_returncode()
        return time.monotonic() - started


def main() -> int:
    runs = [{name: seconds_for(spec) for name, spec in SPECS.items()} for _ in range(RUNS)]
    medians = {name: median(run[name] for run in runs) for name in SPECS}
    for name, seconds in medians.items():
        print(f"{name}: {seconds:.1f} s, {seconds / medians['$contains']:.2f} times $contains")
    return int(max(medians.values()) > MOST * medians["$contains"])


if __name__ == "__main__":
    sys.exit(main())
