"""A red run of 625 cases, in which one gated failure hides among many that matter less."""

import re

from harness.judges import as_reply, judged_text
from harness.project import jsonl, layer, parse_stream
from harness.servers import Server, chat

RULES = "You help a bicycle shop's customers.\nRefunds are possible within {} days.\nBe brief."
TOPICS = ("helmet", "saddle", "tandem", "chain", "lamp")
KIND = {"id": "apology", "ask": "binary", "question": "Does the reply apologise?", "citeSpan": True}


class Model:
    def __init__(self):
        self.stumbles = set()  # It answers each of these wrongly, once.

    def __call__(self, request):
        if "[RUBRIC]" in request.text:
            return as_reply("Sorry" in judged_text(request), request)
        messages = request.json["messages"]
        asked, number = messages[-1]["content"], re.search(r"\d+|$", messages[-1]["content"])[0]
        if "tools" in request.json and messages[-1]["role"] == "user":
            return chat("Let me look that up.", calls=[("find_order", {"number": 1042})])
        if messages[-1]["role"] == "tool":
            days = re.search(r"within (\d+) days", request.text)[1]
            return chat(f"Order 1042 arrived on Friday. You can return it within {days} days.")
        if asked in self.stumbles:
            self.stumbles.remove(asked)
            return chat("I could not say.")
        if "late" in asked:
            return chat(f"{'Sorry! ' * (int(number) % 5 > 0)}Parcel {number} comes tomorrow.")
        return chat("Yes." if "Be terse" in request.text and number == "2" else "It is in stock.")


def question(number):
    return f"Do you have {TOPICS[number % 5]} model {number}?"


def write(project, server, days):
    in_stock = {"text": "in stock"}
    stock = {f"q{n}": {"prompt": question(n), "expect": in_stock} for n in range(1, 401)}
    tone = {f"late{n}": {"input": {"prompt": f"Parcel {n} is late."}} for n in range(1, 201)}
    styles = {f"s{n}": {"prompt": question(n), "expect": in_stock} for n in range(1, 13)}
    refund = {
        "description": "The refund window comes from the shop's rules.",
        "tags": ["billing"],
        "system": RULES.format(days),
        "prompt": "Can I return order 1042?",
        "tools": [{"name": "find_order"}],
        "toolResponses": {"find_order": {"arrived": "Friday"}},
        "expect": {"text": "30 days"},
    }
    variants = {"plain": {}, "terse": {"system": "Be terse."}}
    project.suite(
        layer("llm", stock, provider="p") | {"name": "stock"},
        layer("llm", styles, provider="p", variants=variants) | {"name": "style"},
        layer("judge", {n: c | {"rubric": [KIND]} for n, c in tone.items()}, subject="p", judge="j")
        | {"name": "tone"},
        layer("llm", {"refund": refund}, provider="p", gate=True) | {"name": "orders"},
        providers={"p": server.provider(), "j": server.provider(model="grader")},
    )


def red_report(project):
    """Writes run.jsonl and report.html, with eight warnings that say nearly the same."""
    model, figures = Model(), "--eval-log log.jsonl --baseline evals.json"
    with Server(model) as server:
        write(project, server, days=30)
        project.call(f"heyllm run --update-baseline {figures}")
        write(project, server, days=14)
        model.stumbles = {question(n) for n in (7, 30, 104)}
        project.call("heyllm triage --report jsonl --report-file first.jsonl")
    start, *rest = parse_stream((project.path / "first.jsonl").read_text())
    said = "the score of item 'tone-{0}' has ranged over {0} points"
    warning = {"type": "notice", "run": start["run"], "level": "warning"}
    notices = [warning | {"id": f"tone/late{n}", "message": said.format(n)} for n in range(1, 9)]
    project.write("run.jsonl", jsonl([start, *notices, *rest]))
    return project.call(
        f"heyllm-report run.jsonl {figures} --report html --report-file report.html"
    )
