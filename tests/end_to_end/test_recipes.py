"""The commands in docs/recipes.md pass on a good model, and fail on a bad one."""

import re

import pytest
import yaml

from harness.project import REPOSITORY, layer
from harness.repos import commit, git
from harness.servers import chat
from harness.system import need

pytestmark = pytest.mark.slow

BLOCKS = re.findall(
    r"(?ms)^```(\w+)\n(.*?)^```", (REPOSITORY / "docs/recipes.md").read_text("utf-8")
)


def blocks(language):
    return [text for name, text in BLOCKS if name == language]


def heyllm_commands(text):
    jobs = (document := yaml.safe_load(text)).get("jobs", document)
    steps = [
        step
        for job in jobs.values()
        for step in job.get("script") or [s.get("run", "") for s in job["steps"]]
    ]
    first, *rest = (step for step in steps if step.startswith("heyllm"))
    if "--shard" in first:
        return f"for SHARD in 1 2 3 4; do {first} & done; wait; {rest[0]}"
    return "; ".join([first, "code=$?", *rest, "exit $code"])


@pytest.fixture
def ask(project, serve):
    server = serve(
        lambda request: chat(
            request.json["messages"][0]["content"] if "messages" in request.json else ""
        )
    )
    project.env["ALERT_URL"] = server.url

    def write(prompt):
        case = {"prompt": prompt, "expect": {"text": "good"}}
        project.suite(
            layer("llm", {"a": case}, provider="p", gate=None), providers={"p": server.provider()}
        )

    return write


@pytest.mark.parametrize("text", blocks("yaml"), ids=["github", "matrix", "gitlab", "nightly"])
def test_ci_jobs(project, ask, text):
    ask("good")
    assert project.call("heyllm record").code == 0
    commit(project)
    git(project, "update-ref refs/remotes/origin/main HEAD", "checkout -b branch")
    project.env |= {"BASE": "origin/main", "GITHUB_STEP_SUMMARY": "summary.md"}
    for prompt, code in (("good", 0), ("bad", 1)):
        ask(prompt)
        assert project.sh(heyllm_commands(text)).code == code
    if "--against" in text:
        assert project.call("heyllm record --accept").code == 0
        ran = project.sh(heyllm_commands(text))
        assert (ran.code, "This branch has accepted a fall" in ran.out) == (1, True)
    if "--markdown" in text:
        assert "### Worse: 1" in (project.path / "summary.md").read_text()


def test_the_makefile_leaves_no_target_after_a_red_run(project, ask):
    need("make")
    project.write("Makefile", *blocks("make"))
    for prompt in ("bad", "good"):
        ask(prompt)
        assert (
            (project.sh("make").code == 0)
            == (project.path / "junit.xml").exists()
            == (prompt == "good")
        )


def test_the_filter(project, ask):
    ask("good")
    (source,), (line,) = blocks("python"), blocks("sh")
    for limit, code in (("5000", 0), ("-1", 1), ("oops", 2)):
        project.write("slow.py", source.replace("5000", limit))
        assert project.sh(line.replace("slow.py", "slow.py 2>/dev/null")).code == code
