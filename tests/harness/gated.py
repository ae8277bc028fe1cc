"""A suite under `gate: auto`, and a model whose every answer the test scripts."""

import itertools
import re
import shutil
import threading
from collections import defaultdict

from harness.dice import questions
from harness.project import layer
from harness.recorded import record_files
from harness.servers import Response, chat

DOWN = Response("overloaded", 503)


class Commands:
    """For a class with a `project` and a `server`. Each result has the `calls` that it took."""

    def record(self, *flags):
        return self._counted(lambda: self.project.call(["heyllm", "record", *flags]))

    def run(self, *flags, **options):
        return self._counted(lambda: self.project.run(*flags, **options))

    def _counted(self, command):
        before = len(self.server.requests)
        ran = command()
        ran.calls = len(self.server.requests) - before
        return ran

    def clone(self):
        """Leaves what git would."""
        shutil.rmtree(self.project.path / ".heyllm/local", ignore_errors=True)

    def committed(self):
        return record_files(self.project)


class World(Commands):
    """Each question is answered "right", unless `script` has other answers for it."""

    def __init__(self, project, serve, cases=12, **layer_keys):
        self.project, self.server = project, serve(self._answer)
        self.cases = questions(cases, system="file:prompt.md")
        self.layer_keys, self.config = layer_keys, {}
        self._turns = defaultdict(lambda: itertools.repeat("right"))
        self._lock = threading.Lock()
        project.write("prompt.md", "Be kind.\n")
        self.write()

    def write(self):
        keys = {"provider": "p", "gate": None, **self.layer_keys}
        providers = {"p": self.server.provider(), **self.config.get("providers", {})}
        self.project.suite(
            layer("llm", self.cases, **keys), **self.config | {"providers": providers}
        )

    def script(self, numbers, *answers, then=None):
        """These answers over and over; or once, and `then` that one."""
        for number in numbers:
            rest = itertools.repeat(then) if then else itertools.cycle(answers)
            self._turns[number] = itertools.chain(answers, rest)

    def _answer(self, request):
        with self._lock:
            answer = next(self._turns[int(re.search(r"question (\d+)", request.text)[1])])
        answer = answer(request) if callable(answer) else answer
        return chat(answer) if isinstance(answer, str) else answer


def rulings(ran):
    return {name: r["weighed"]["ruling"] for name, r in ran.results.items() if "weighed" in r}
