"""A loopback model that serves the sample apps, and sometimes slips."""

import json
import random
import re
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USUAL = 0.95**0.5  # A case makes two calls, and so passes 95% of the time.
OPENINGS = ("", "Sure. ", "I checked. ", "Here it is. ")


class Model(ThreadingHTTPServer):
    """`harm` multiplies the rate of a call that has drifted, or that lacks an instruction."""

    request_queue_size = 128

    def __init__(self, seed: str, harm: float) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.drifted_call: int | None = None
        self._seed, self._harm = seed, harm
        self._asked: Counter[tuple[str, int]] = Counter()
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    @property
    def calls(self) -> int:
        return self._asked.total()

    def reply_to(self, body: dict) -> dict:
        system, last = body["messages"][0]["content"], body["messages"][-1]
        item = re.findall(r"Where is (\S+)\?", body["messages"][1]["content"])[0]
        call = 2 if last["role"] == "tool" or last["content"].startswith("Documents") else 1
        # Each case has dice of its own, so that the order of the requests does not matter.
        with self._lock:
            self._asked[item, call] += 1
            dice = random.Random(f"{self._seed} {item} {call} {self._asked[item, call]}")
        has_tools = "tools" in body
        if call == 1:
            is_told = "Always look" in system and (not has_tools or "Finds" in str(body["tools"]))
        else:
            is_told = has_tools or "Quote the documents" in system
        is_harmed = not is_told or call == self.drifted_call or body["model"] != "large"
        is_right = dice.random() < USUAL * (self._harm if is_harmed else 1)
        if call == 1:
            return _first_reply(item, dice, is_right=is_right, has_tools=has_tools)
        shelves = re.findall(r"shelf \w+", last["content"])
        said = f"It is on {shelves[0]}." if shelves and is_right else "I cannot find it."
        return {"content": f"Answer: {dice.choice(OPENINGS)}{said}"}


def _first_reply(item: str, dice: random.Random, *, is_right: bool, has_tools: bool) -> dict:
    """It slips in two ways: it searches for the wrong thing, or it does not search."""
    wanted = item if is_right else "something"
    if not has_tools:
        return {"content": dice.choice(["", "location of ", "shelf for "]) + wanted}
    if not is_right and dice.random() < 0.5:
        return {"content": "Answer: It must be somewhere."}
    function = {"name": "find", "arguments": json.dumps({"item": wanted})}
    call = {"index": 0, "id": f"call_{dice.getrandbits(64):x}", "type": "function"}
    return {"content": None, "tool_calls": [call | {"function": function}]}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        reply = {"role": "assistant"} | self.server.reply_to(body)
        end = {"index": 0, "finish_reason": "tool_calls" if "tool_calls" in reply else "stop"}
        if body.get("stream"):
            words = re.findall(r"\S+ ?", reply["content"] or "")
            choices = [{"index": 0, "delta": {"content": word}} for word in words]
            choices = [*(choices or [{"index": 0, "delta": reply}]), end | {"delta": {}}]
            events = [*(json.dumps({"choices": [choice]}) for choice in choices), "[DONE]"]
            kind, text = "text/event-stream", "".join(f"data: {event}\n\n" for event in events)
        else:
            kind, text = "application/json", json.dumps({"choices": [end | {"message": reply}]})
        self.send_response(200)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_: object) -> None:
        pass
