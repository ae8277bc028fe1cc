"""Measures the record as a team meets it: its size, an edit, a merge, and a run among many."""

import contextlib
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from harness.project import Project
from harness.recorded import record_files
from harness.repos import commit, git
from harness.servers import Server, chat
from harness.team import Team

LONG_AGENT = """
import os
from client import ask

def answer(request):
    history = [request["messages"][-1]]
    for step in range(int(os.environ["STEPS"])):
        page = f"Page {step:03}: " + f"word{step:03} " * 200
        history += [ask(history), {"role": "user", "content": page}]
    return "shipped"
"""
TIMED_RUNS = 9


@contextlib.contextmanager
def team_of(cases: int) -> Iterator[Team]:
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        yield Team(Project(Path(folder)), lambda answer: stack.enter_context(Server(answer)), cases)


def heyllm(team: Team, command: str) -> str:
    """Without the time limit of a test."""
    with team.project.start(f"heyllm {command}") as child:
        out, err = child.communicate()
    if child.returncode:
        sys.exit(f"heyllm {command}: exit {child.returncode}\n{(out + err)[-2000:].decode()}")
    return out.decode()


def size_of(team: Team) -> int:
    return sum(map(len, record_files(team.project).values()))


def calls_of(team: Team, command: str) -> int:
    before = len(team.server.requests)
    heyllm(team, command)
    return len(team.server.requests) - before


def branches() -> Iterator[tuple[str, str]]:
    with team_of(200) as team:
        project = team.project
        commit(project)
        heyllm(team, "record --calls update")
        commit(project)
        lines = sum(data.count(b"\n") for data in record_files(project).values())
        yield "200 cases, for each", f"{lines / 200:.1f} lines, {size_of(team) / 200:,.0f} bytes"
        team.edit("agent.py", "import json, os", "import json, os  # for the tool")
        team.clone()
        calls = calls_of(team, "record")
        yield "A comment", f"{len(git(project, 'status -s .heyllm').split())} files, {calls} calls"
        commit(project)
        for name, old, new in (("one", "kind", "warm"), ("two", "brief", "short")):
            git(project, f"checkout -b {name} main")
            team.edit("prompt.md", old, new)
            heyllm(team, "record")
            commit(project)
        review = heyllm(team, "snap diff main .").splitlines()
        yield "A one-word edit", f"{len(team.changed())} file, reviewed in {len(review)} lines"
        git(project, "merge --no-edit one")
        yield "Two such branches merge", heyllm(team, "run").splitlines()[-1]
        heyllm(team, "record")
        yield "Recorded again, on frozen calls", heyllm(team, "run --calls frozen").splitlines()[-1]


def long_agent() -> Iterator[tuple[str, str]]:
    for steps in (10, 100):
        with team_of(1) as team:
            team.project.write("agent.py", LONG_AGENT)
            team.project.env["STEPS"] = str(steps)
            team.server.answer = lambda request: chat(f"Read {len(request.json['messages'])}.")
            heyllm(team, "record --calls update")
            yield f"One case of {steps} calls", f"{size_of(team):,} bytes"


def one_among_many(in_a_dataset: bool) -> Iterator[tuple[str, str]]:
    with team_of(10) as few, team_of(10_000) as many:
        for team in (few, many):
            if in_a_dataset:
                rows = "".join(f"{name},{case['prompt']}\n" for name, case in team.cases.items())
                team.project.write("rows.csv", f"id,question\n{rows}")
                team.cases = {
                    "c": team.cases["c0"] | {"prompt": "{{question}}", "dataset": "rows.csv"}
                }
                team.write()
            commit(team.project)
            heyllm(team, "run --calls update --update-baseline")
            commit(team.project)
        if in_a_dataset:
            yield from timed(few, many, "c[c7]", "rows of a dataset")
            return
        for among, check in (
            ("a plain text", str),
            ("a matcher", lambda text: {"$contains": text}),
        ):
            for team in (few, many):
                for number, case in enumerate(team.cases.values()):
                    case["expect"] = {"text": check(f"order {number} is shipped")}
                team.write()
            yield from timed(few, many, "c7", f"written cases, each expecting {among} of its own")


def timed(few: Team, many: Team, case: str, among: str) -> Iterator[tuple[str, str]]:
    figures = []
    for name, flags in (("live", ""), ("frozen", "--calls frozen")):
        times: list[list[float]] = [[], []]
        for _ in range(TIMED_RUNS):
            for own, team in zip(times, (few, many), strict=True):
                began = time.monotonic()
                heyllm(team, f"run --id '{case}' {flags}")
                own.append(time.monotonic() - began)
        low, high = map(statistics.median, times)
        figures.append(f"{name} {low:.2f} s and {high:.2f} s ({high / low:.2f} times)")
    yield f"One case among 10 and 10,000 {among}", "; ".join(figures)


def main() -> None:
    os.environ["NO_COLOR"] = "1"
    for rows in (branches(), long_agent(), one_among_many(True), one_among_many(False)):
        for title, figure in rows:
            print(f"| {title} | {figure} |", flush=True)


if __name__ == "__main__":
    main()
