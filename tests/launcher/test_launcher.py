import os
import signal

import pytest

from harness.project import BIN, layer, parse_stream
from harness.system import is_running, pid_in, wait_until
from heyllm_core.cli.flags import FLAGS

pytestmark = pytest.mark.slow

HANGS = {
    "command": "trap '' TERM INT; sleep 300 & echo $PPID > exec.pid; echo $! > child.pid; wait"
}


def is_for_run(flag):
    return not flag.alone and any(" " not in tool for tool in flag.tools)  # not a subcommand's


def test_help_lists_every_flag_and_each_is_declared_once(project):
    text = project.sh("for name in run mutate compare tap import; do heyllm $name --help; done").out
    names = [name for flag in FLAGS for name in flag.names]
    assert len(names) == len(set(names))
    assert not [
        name for flag in FLAGS if is_for_run(flag) for name in flag.names if name not in text
    ]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["rnu"], "No such command"),
        ([], "Usage"),
        (["run", "--kep-going"], "--keep-going"),
        (["run", "--report", "pdf"], "pdf"),
        (["run", "--concurrency", "0"], "--concurrency"),
        (["run", "--report", "jsonl", "--report-file", "heyllm.yaml"], "may be an input"),
        (["run", "--report-file", "x"], "has no format"),
        (["run", "--report", "jsonl", "--report-file", "heyllm.yaml/x"], "cannot write"),
    ],
)
def test_bad_usage_is_refused_before_anything_runs(project, arguments, words):
    project.suite(layer("exec", {"a": {"command": "touch ran"}}))
    ran = project.sh(["heyllm", *arguments])
    assert ran.code == 2
    assert words in ran.err
    assert not (project.path / "ran").exists()


def test_siblings_are_found_in_a_venv_that_is_not_activated(project):
    project.suite(layer("exec", {"a": {"command": "true"}}))
    bare = {"PATH": "/usr/bin:/bin"}
    assert project.sh([BIN / "heyllm", "run"], env=bare).code == 0
    line = project.sh([BIN / "heyllm", "run", "--print-pipeline"], env=bare).out
    assert project.sh(line, env=bare).code == 0


def test_any_other_command_runs_a_program_from_path(project):
    project.write("bin/heyllm-hello", '#!/bin/sh\necho "hello $*"; exit 7').chmod(0o755)
    ran = project.sh(
        [BIN / "heyllm", "hello", "--help", "x"], env={"PATH": str(project.path / "bin")}
    )
    assert (ran.code, ran.out) == (7, "hello --help x\n")


def test_a_stage_that_dies_after_a_whole_stream_is_not_green(project):
    project.suite(layer("exec", {"a": {"command": "true"}}))
    launcher = project.write("bin/heyllm", (BIN / "heyllm").read_bytes())
    stage = project.write("bin/heyllm-exec", f'#!/bin/sh\n"{BIN}/heyllm-exec" "$@"; exit 3')
    for file in (launcher, stage):
        file.chmod(0o755)
    ran = project.sh([launcher, "run"])
    assert ran.code == 2
    assert "NOT VERIFIED: heyllm-exec exited with 3" in ran.err


@pytest.mark.parametrize(
    ("send", "number"),
    [
        (os.kill, signal.SIGINT),
        (os.kill, signal.SIGTERM),
        (os.killpg, signal.SIGINT),
        (os.killpg, signal.SIGQUIT),
    ],
)
def test_a_signal_ends_every_process_and_keeps_finished_results(project, send, number):
    project.suite(layer("exec", {"done": {"command": "true"}, "hangs": HANGS}))
    command = ["heyllm", "run", "--report", "jsonl", "--report-file", "out/saved.jsonl"]
    with project.start(command, start_new_session=True) as run:
        child, stage = (pid_in(project.path / f"{name}.pid") for name in ("child", "exec"))
        saved = project.path / "out/saved.jsonl"
        wait_until(lambda: saved.exists() and '"result"' in saved.read_text())
        assert os.getpgid(stage) == run.pid
        send(run.pid, number)
        out, err = run.communicate(timeout=60)
    assert (run.returncode, err) == (2, b"")
    assert b"NOT VERIFIED: 1 passed; heyllm-exec: interrupted" in out
    assert [r["name"] for r in parse_stream(saved.read_text()) if r["type"] == "result"] == ["done"]
    assert wait_until(lambda: not is_running(child) and not is_running(stage))


def test_each_stage_is_a_process_that_ps_shows_under_its_own_name(project):
    code = "import psutil, sys; print(*psutil.Process(int(sys.argv[1])).cmdline())"
    project.suite(layer("exec", {"a": {"command": f'"{BIN}/python" -c "{code}" $PPID > seen'}}))
    assert project.run("--concurrency", "3", pipes=True).code == 0
    assert "heyllm-exec --concurrency 3" in (project.path / "seen").read_text()


@pytest.mark.parametrize(
    "line", ["{} <&-", "{} <heyllm.yaml >out", "{} 2>&-", "trap '' CHLD; exec {}"]
)
def test_the_verdict_does_not_depend_on_how_the_launcher_was_started(project, line):
    project.suite(layer("exec", {"a": {"command": "true"}, "b": {"command": "false"}}))
    assert project.sh(line.format("heyllm run --id a")).code == 0
    assert project.sh(line.format("heyllm run --id b")).code == 1


def test_the_report_is_written_in_the_encoding_that_the_user_has_set(project):
    project.suite(layer("exec", {"café": {"command": "true"}}))
    ran = project.run(env={"PYTHONIOENCODING": "ascii"}, pipes=True)
    assert "caf\\xe9" in ran.out
    assert ran.out.isascii()


def test_a_killed_stage_is_not_green(project):
    project.suite(layer("exec", {"a": {"command": "true"}, "kills": {"command": "kill -9 $PPID"}}))
    ran = project.run(pipes=True)
    assert (ran.code, ran.headline) == (2, "NOT VERIFIED")
    assert "heyllm-exec was killed by signal 9" in ran.err
