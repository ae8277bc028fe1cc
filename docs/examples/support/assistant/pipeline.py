"""Finds an article, then words the answer. `python -m assistant.pipeline STAGE` runs one stage."""

import json
import sys
from pathlib import Path

ARTICLES = json.loads(Path(__file__).with_name("articles.json").read_text("utf-8"))


def retrieve(request):
    question = request["question"].lower()
    found = [name for name, a in ARTICLES.items() if any(word in question for word in a["words"])]
    return {"article": found[0] if found else None}


def compose(found):
    article = ARTICLES.get(found["article"])
    return {"reply": article["text"] if article else "I don't know, but a person can help."}


if __name__ == "__main__":
    stage = {"retrieve": retrieve, "compose": compose}[sys.argv[1]]
    json.dump(stage(json.load(sys.stdin)), sys.stdout)
