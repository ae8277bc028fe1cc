"""Times `heyllm ingest --dedup near` on seeded complaints, and counts the duplicates that it finds.

Each text has 8 to 30 words, drawn by Zipf's law from 5,000 made-up ones. One row in five is an
earlier text with one word changed.
"""

import json
import random
import re
import subprocess
import sys
import tempfile
import time
from itertools import accumulate
from pathlib import Path

HEYLLM = Path(sys.executable).with_name("heyllm")
THRESHOLD = 0.8


def similarity(*texts: str) -> float:
    left, right = ({f" {t} "[i : i + 3] for i in range(len(t))} for t in texts)
    return len(left & right) / len(left | right)


def complaints(count: int) -> tuple[list[str], int]:
    """The texts, and how many of them were planted at or above the threshold."""
    dice = random.Random(1)
    words = [
        "".join(dice.choices("etaoinshrdlucmwfgypb", range(20, 0, -1), k=dice.randint(2, 9)))
        for _ in range(5000)
    ]
    weights = list(accumulate(1 / rank for rank in range(1, 5001)))
    originals: list[str] = []
    texts, planted = [], 0
    for number in range(count):
        if number % 5 == 4:
            parts = (original := originals.pop(dice.randrange(len(originals)))).split()
            parts[dice.randrange(len(parts))] = dice.choice(words)
            texts.append(" ".join(parts))
            planted += similarity(original, texts[-1]) >= THRESHOLD
        else:
            texts.append(" ".join(dice.choices(words, cum_weights=weights, k=dice.randint(8, 30))))
            originals.append(texts[-1])
    return texts, planted


def main() -> None:
    print("| Rows | Seconds | Planted near-duplicates | Merged |\n|---|---|---|---|")
    for count in map(int, sys.argv[1:] or (5_000, 10_000, 20_000, 40_000)):
        texts, planted = complaints(count)
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run([HEYLLM, "init"], cwd=folder, check=True, capture_output=True)
            rows = "".join(json.dumps({"input": text}) + "\n" for text in texts)
            command = [HEYLLM, "ingest", "-", "--dedup", "near"]
            started = time.monotonic()
            said = subprocess.check_output(command, cwd=folder, input=rows, text=True)
            seconds = time.monotonic() - started
        merged = re.findall(r"([\d,]+) duplicate", said)[0]
        print(f"| {count:,} | {seconds:.1f} | {planted:,} | {merged} |", flush=True)


if __name__ == "__main__":
    main()
