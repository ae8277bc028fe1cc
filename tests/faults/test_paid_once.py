"""`--resume` goes on with what is unfinished, pays for nothing twice, and replays no old green."""

import os
import resource
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.judges import last_message
from harness.project import layer
from harness.servers import Response, chat
from harness.system import wait_until
from heyllm_core.store import local
from heyllm_core.store.local import LocalStore, StoreError

WORDS = ["a", "b", "c"]


@pytest.fixture
def model(project, serve):
    """It repeats the prompt, unless that is among `down` or `wrong`."""

    def answer(request):
        word = last_message(request)
        return (
            Response("", 500)
            if word in server.down
            else chat("?" if word in server.wrong else word)
        )

    server = serve(answer)
    server.down, server.wrong = [], []
    cases = {word: {"prompt": word, "expect": {"text": word}} for word in WORDS}
    project.suite(layer("llm", cases, provider="p", gate=True), providers={"p": server.provider()})
    return server


def asked(model):
    words = sorted(map(last_message, model.requests))
    model.requests.clear()
    return words


def stop_before_the_last(project, model, *flags):
    model.down = ["c"]
    assert project.run(*flags).code == 2
    model.down = []
    asked(model)


@pytest.mark.parametrize("wrong", [[], ["b"]])
def test_after_a_finished_run_it_runs_afresh(project, model, wrong):
    stop_before_the_last(project, model)
    model.wrong = wrong
    project.run()
    model.wrong = ["a"]
    ran = project.run("--resume")
    assert ran.statuses == {"a": "fail", "b": "pass", "c": "pass"}
    assert "nothing is left to resume" in ran.out


def test_a_pipe_without_snap_knows_that_it_has_finished(project, model):
    for _ in range(2):
        project.call("heyllm-lint --resume | heyllm-exec --resume")
        assert asked(model) == WORDS


def test_a_small_run_in_between_does_not_hide_the_stopped_one(project, model):
    stop_before_the_last(project, model)
    project.run("--id", "a")
    asked(model)
    assert (len(project.run("--resume").results), asked(model)) == (3, ["c"])
    assert "nothing is left to resume" in project.run("--resume").out


def test_a_full_store_keeps_the_unfinished_run(project, model, monkeypatch):
    stop_before_the_last(project, model)
    monkeypatch.setattr(local, "_MAX_BYTES", 0)
    monkeypatch.setattr(local.time, "time", lambda now=local.time.time: now() + 7200)
    project.run("--resume")
    assert asked(model) == ["c"]


def test_what_was_taken_over_is_frozen_too(project, model):
    stop_before_the_last(project, model)
    ran = project.run("--resume", "--update-baseline")
    assert ("3 baselines written" in ran.out, asked(model)) == (True, ["c"])


def test_probes_before_a_kill_are_not_paid_for_again(project, model):
    project.run("--update-baseline")
    model.wrong = ["a"]
    asked(model)
    project.run(command="triage")
    in_all = len(asked(model))

    answer, over = model.answer, threading.Event()

    def hang_on_the_last(request):
        if len(model.requests) == in_all:
            over.wait()
        return answer(request)

    model.answer = hang_on_the_last
    for name in (project.path / ".heyllm/local").glob("store*"):
        name.unlink()
    project.run("--id", "b")
    asked(model)
    with project.start("exec heyllm triage --concurrency 1", start_new_session=True) as child:
        wait_until(lambda: len(model.requests) == in_all)
        os.killpg(child.pid, signal.SIGKILL)
    model.answer = answer
    over.set()
    asked(model)
    ran = project.run("--resume", command="triage")
    assert ran.results["a"]["triage"]["verdict"] == "model-drift"
    assert 1 <= len(asked(model)) <= 2


def test_a_red_that_could_not_be_stored_still_ends_the_old_green(project, model):
    def fill_the_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    project.run()
    model.wrong = ["a"]
    ran = project.sh("heyllm-lint | heyllm-exec", preexec_fn=fill_the_disk)
    assert (ran.statuses["a"], "the cache is off" in ran.says("a")) == ("fail", True)
    assert project.run("--changed-only").statuses["a"] == "fail"
    assert project.run("--changed-only").results["b"]["cached"]


def test_every_thread_learns_that_a_shared_write_failed(tmp_path):
    store = LocalStore(tmp_path)
    with ThreadPoolExecutor() as pool:
        with store._writing:  # Both rows join one transaction while it waits.
            writes = [pool.submit(store.write, "INSERT INTO nowhere VALUES (?)", [1]) for _ in "ab"]
            wait_until(lambda: len(store._batch.rows) == 2)
        assert [type(write.exception()) for write in writes] == [StoreError] * 2
