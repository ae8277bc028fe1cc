"""A model that is right at a rate that the test sets, and a suite of questions for it."""

import random
import re
import threading
from collections import Counter

from harness.project import layer
from harness.servers import chat

PROMPT = "You help customers.\nBe brief.\nBe kind.\nUse English.\n"
HARMLESS = PROMPT.replace("brief", "short")
HARMFUL = HARMLESS.replace("kind", "rude").replace("English", "plain English")


class Dice:
    """A reply depends on the request and on how often it came, so threads change no result."""

    def __init__(self, rate):
        self.rate = rate  # takes the number of the question, and the whole request as text
        self._asked = Counter()
        self._lock = threading.Lock()

    def __call__(self, request):
        return chat("right" if self.passes(request.text) else "wrong")

    def passes(self, text):
        number = int(re.search(r"question (\d+)", text)[1])
        with self._lock:
            self._asked[text] += 1
            throw = random.Random(f"{text} {self._asked[text]}").random()
        return throw < self.rate(number, text)


def hurt_by_rudeness(usual=0.95, harmed=0.55):
    return Dice(lambda _, text: harmed if "rude" in text else usual)


def questions(count, **keys):
    return {
        f"q{n}": {"prompt": f"question {n}.", "expect": {"text": "right"}, **keys}
        for n in range(count)
    }


def write_suite(project, server, count, **keys):
    project.write("prompt.md", PROMPT)
    cases = questions(count, system="file:prompt.md", **keys)
    project.suite(layer("llm", cases, provider="p", gate=True), providers={"p": server.provider()})
