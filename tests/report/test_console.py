import os
import pty
import subprocess

import pytest

from harness.project import layer
from harness.servers import Response, Server, chat

HOSTILE = "\x1b[2J\x1b]0;title\x07\x00\ufffe\ud800\u202e\r\nPASS: 9 passed\n::error::x"


@pytest.fixture(scope="module")
def saved(shared_project):
    replies = {"long": chat("London" + "x" * 600 + "THE END"), "hostile": chat(HOSTILE)}

    def answer(request):
        return replies.get(request.json["messages"][0]["content"], Response("down", 503))

    prompts = {"long": "long", "name \x1b[31m\nPASS": "hostile"}
    prompts |= {f"down{n}": "down" for n in range(14)}
    cases = {name: {"prompt": text, "expect": {"text": "Paris"}} for name, text in prompts.items()}
    with Server(answer) as server:
        shared_project.suite(
            layer("llm", cases, provider="p", gate=True, concurrency=1),
            layer("exec", {"later": {"command": "true"}}),
            providers={"p": server.provider()},
        )
        return shared_project.run()


def on_terminal(project, command, **env):
    ours, theirs = pty.openpty()
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with project.start(command, {"TERM": "xterm", **env}, **pipes) as child:
        os.close(theirs)
        output = b""
        try:
            while chunk := os.read(ours, 65536):
                output += chunk
                if b" done, " in output:
                    project.write("go", "")
        except OSError:
            pass
    os.close(ours)
    return child.returncode, output.decode()


def test_a_failure_has_its_place_and_expected_beside_actual(saved):
    line = saved.results["long"]["case"]["source"]["line"]
    assert f"llm/long  [fail]  heyllm.yaml:{line}" in saved.out
    assert 'expected: text containing "Paris"\n      actual:   "London' in saved.out


def test_replies_are_cut_unless_verbose(saved, shared_project):
    assert "x" * 394 + "..." in saved.out
    assert "x" * 395 not in saved.out
    assert "THE END" in shared_project.call("heyllm-report -v saved.jsonl").out


def test_one_outage_is_explained_once(saved):
    assert saved.out.count("HTTP 503") == 1
    assert "and 3 more" in saved.out


def test_the_summary(saved):
    assert saved.out.splitlines()[-6:] == [
        "llm   gated      2 failed, 14 unverified",
        "exec  gated      1 halted (the gate of 'llm' closed; --keep-going runs them)",
        "",
        "Pass rate: 0.000 (95% interval 0.00 to 0.66; 2 of 16 scored)",
        "Tokens: 30 (20 in, 10 out) in 2 calls",
        "NOT VERIFIED: 2 failed, 14 unverified, 1 halted; 14 cases could not be checked; "
        "2 reds would fail it anyway",
    ]


def test_foreign_text_can_neither_drive_the_terminal_nor_pose_as_ours(saved):
    assert not set(saved.out) & set("\x1b\x07\x00\ufffe\u202e\r")
    assert not [line for line in saved.out.splitlines() if line.lstrip().startswith(("PASS", "::"))]


@pytest.mark.parametrize(
    ("flags", "env", "colored"),
    [([], {}, True), (["--no-color"], {}, False), ([], {"NO_COLOR": "1"}, False)],
)
def test_color(saved, shared_project, flags, env, colored):
    _, output = on_terminal(shared_project, ["heyllm-report", "saved.jsonl", *flags], **env)
    assert ("\x1b[31m" in output) == colored


def test_a_terminal_shows_progress_while_a_case_runs(project):
    waits = {"command": "until [ -e go ]; do sleep 0.05; done", "timeoutMs": 30_000}
    project.suite(layer("exec", {"waits": waits}))
    code, output = on_terminal(project, ["heyllm", "run"])
    assert code == 0
    assert "0 of 1 done" in output


@pytest.mark.parametrize("tool", ["heyllm-exec", "heyllm-report"])
def test_a_filter_on_a_terminal_shows_its_usage(project, tool):
    code, output = on_terminal(project, [tool])
    assert code == 2
    assert f"Usage: {tool}" in output


def test_jsonl_on_stdout_moves_the_console_to_stderr(saved, shared_project):
    ran = shared_project.call("heyllm-report --report jsonl saved.jsonl")
    assert (ran.out, ran.err) == (saved.stream, saved.out)


def test_a_report_never_overwrites_its_input(saved, shared_project):
    ran = shared_project.call(
        "heyllm-report saved.jsonl --report jsonl --report-file ./saved.jsonl"
    )
    assert ran.code == 2
    assert (shared_project.path / "saved.jsonl").read_text() == saved.stream


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_report_that_could_not_be_saved_is_not_green(project):
    project.suite(layer("exec", {"a": {"command": "true"}}))
    ran = project.call("heyllm run --report jsonl --report-file /dev/full")
    assert ran.code == 2
    assert "No space left" in ran.err


def test_a_closed_pipe_is_quiet(saved, shared_project):
    with shared_project.start(["heyllm-report"], stdin=subprocess.PIPE) as report:
        report.stdout.close()
        report.stdin.write("".join(saved.stream.splitlines(keepends=True)[:2]).encode())
        report.stdin.close()
        assert (report.stderr.read(), report.wait()) == (b"", 2)
