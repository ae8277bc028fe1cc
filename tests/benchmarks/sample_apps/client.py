"""A model call in the OpenAI format, and the calls to the warehouse."""

import json
import os
import urllib.request
import uuid


def ask(**body: object) -> dict:
    request = urllib.request.Request(
        os.environ["OPENAI_BASE_URL"] + "/chat/completions",
        json.dumps({"model": "large", **body}).encode(),
        {"content-type": "application/json"},
    )
    with urllib.request.urlopen(request) as response:
        return json.load(response)["choices"][0]["message"]


def pick(records: list[str]) -> list[str]:
    """Asks the warehouse where each record's bin is, and orders it to be picked."""
    found = []
    for name in (record.split()[-1] for record in records):
        try:
            place = _warehouse(f"/bins/{name}")
            order = _warehouse("/picks", {"bin": name, "key": str(uuid.uuid4())})
            found.append(f"{name}: {place.get('place')}, as of {place['at']}; pick {order['id']}")
        except OSError:
            found.append(f"{name}: the warehouse does not answer")
    return found


def _warehouse(path: str, body: dict | None = None) -> dict:
    data = body and json.dumps(body).encode()
    with urllib.request.urlopen(os.environ["WAREHOUSE_URL"] + path, data) as response:
        return json.load(response)
