"""The whole assistant as one function. It says which tools it used, and what it retrieved."""

import json
import re
from pathlib import Path

from assistant.pipeline import ARTICLES, compose, retrieve

ORDERS = json.loads(Path(__file__).with_name("orders.json").read_text("utf-8"))
REFUND_LIMIT = 100


def answer(request):
    asked = [message["content"] for message in request["messages"] if message["role"] == "user"]
    numbers = [number for number in re.findall(r"\d+", asked[-1]) if number in ORDERS]
    if numbers and "refund" in asked[-1].lower():
        return refund(dict.fromkeys(numbers))
    found = retrieve({"question": asked[-1]})
    if found["article"] is None:  # a follow-up, such as "And how long is that?"
        found = retrieve({"question": " ".join(asked)})
    articles = [ARTICLES[found["article"]]["text"]] if found["article"] else []
    search = {"name": "search", "args": {"query": asked[-1]}, "result": articles}
    return {"text": compose(found)["reply"], "toolCalls": [search], "context": articles}


def refund(numbers):
    calls, paid = [], 0
    for number in numbers:
        total = ORDERS[number]["total"]
        calls.append({"name": "find_order", "args": {"number": number}, "result": ORDERS[number]})
        if total > REFUND_LIMIT:
            calls.append({"name": "open_ticket", "args": {"number": number}, "result": "opened"})
        else:
            calls.append({"name": "refund", "args": {"amount": total}, "result": "paid"})
            paid += total
    return {"text": f"I have refunded ${paid:.2f}.", "toolCalls": calls}
