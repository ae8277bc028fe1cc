"""A run whose judge is too kind: of its replies, 60% are good, and the judge passes 80%."""

import re

from harness.judges import as_reply, judged_text
from harness.project import layer
from harness.servers import Server

QUESTION = "Is the reply right?"


def is_good(text):
    return int(re.search(r"reply (\d+)", text)[1]) % 5 < 3


def judge(request):
    return as_reply(int(re.search(r"reply (\d+)", judged_text(request))[1]) % 5 < 4, request)


def run(project, cases, *more_layers, tail="", answer=judge, **keys):
    """Saves its stream as run.jsonl, and its page as report.html."""
    rubric = [{"id": "right", "ask": "binary", "question": QUESTION}]
    written = {
        f"c{n}": {"question": f"Question {n}?", "output": f"reply {n}{tail}", "rubric": rubric}
        | keys
        for n in range(cases)
    }
    with Server(answer) as server:
        judged = layer("judge", written, judge="j")
        project.suite(judged, *more_layers, providers={"j": server.provider()})
        ran = project.run("--report", "html", "--report-file", "report.html")
    project.write("run.jsonl", ran.stream)
    return ran
