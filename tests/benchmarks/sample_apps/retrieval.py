"""A chain that has the model write a query, searches, and has it answer from what was found."""

import json
from pathlib import Path

import shelfkit
from client import ask, pick

QUERY = "Write a search query.\nBe brief.\nAlways look the item up."
ANSWER = "You work in a warehouse.\nQuote the documents."


def say(system: str, user: str) -> str:
    messages = [{"role": "system", "content": system}, {"role": "user", "content": user}]
    return ask(messages=messages)["content"]


def answer(request: dict) -> str:
    question = request["messages"][-1]["content"]
    item = say(shelfkit.prompt(QUERY), question).split()[-1]
    records = json.loads(Path("data.json").read_text())
    found = "\n".join(pick([record for record in records if record.startswith(f"{item} ")]))
    said = say(ANSWER, f"Documents:\n{found}\n\nQuestion: {question}")
    return shelfkit.tidy(said.removeprefix("Answer: "))
