import os
import signal
import threading

import pytest

from harness.judges import by_word, last_message
from harness.project import layer
from harness.repos import commit, git
from harness.servers import Reset, Response, echo
from harness.system import is_running, pid_in, wait_until

pytestmark = pytest.mark.slow


def ask(word, **more):
    return {"prompt": word, "expect": {"text": word}, **more}


def asked(server):
    words = sorted(last_message(request) for request in server.requests)
    server.requests.clear()
    return words


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_only_calls_that_were_in_flight_are_repeated(project, serve, number):
    """Each of these hangs at its second call, as does the judge."""
    over, judge = threading.Event(), serve(None)

    def hanging(server, answer, word):
        def respond(request):
            if len(server.seen(word(request))) > 1 and not over.is_set():
                over.wait()
            return answer(request)

        server.answer = respond

    subject = serve(None)
    hanging(subject, echo, lambda request: request.json["messages"][0]["content"])
    hanging(judge, by_word, lambda _: "sorry")
    cases = {
        "done": ask("alpha"),
        "red": ask("beta", expect={"text": "other"}),
        "repeated": ask("gamma", repeat=3),
        "talk": {
            "conversation": [{"user": "delta"}, {"user": "omega"}],
            "expect": {"text": "omega"},
        },
        "judged": ask("sorry", expect={"satisfies": "is sorry"}),
        "unselected": ask("never", tags=["slow"]),
    }
    project.suite(
        layer("exec", {"build": {"command": "echo >>built"}}),
        layer("llm", cases, provider="p", judge="j", votes=3),
        providers={"p": subject.provider(), "j": judge.provider()},
    )
    with project.start("exec heyllm run --exclude-tag slow", start_new_session=True) as child:
        shown = b""
        while b"done" not in shown or b"red" not in shown:
            shown += child.stdout.readline()
        wait_until(lambda: (len(subject.requests), len(judge.requests)) == (7, 2))
        os.killpg(child.pid, number)
        child.communicate()
    over.set()
    asked(subject), asked(judge)

    ran = project.run("--resume")
    assert (asked(subject), len(asked(judge))) == (["gamma", "gamma", "omega"], 2)
    assert [name for name, status in ran.statuses.items() if status != "pass"] == ["red"]
    assert (len(ran.statuses), (project.path / "built").read_text()) == (6, "\n")


def test_after_an_outage_it_asks_what_is_unverified_or_changed(project, serve):
    server = serve(echo)

    def write(**cases):
        project.suite(layer("llm", cases, provider="p"), providers={"p": server.provider()})

    write(a=ask("a"), b=ask("b"), c=ask("c"))
    assert "no run to resume" in project.run("--resume").out
    server.answer = lambda r: Response("", 503) if last_message(r) == "b" else echo(r)
    assert project.run().code == 2
    server.answer = echo
    asked(server)
    write(a=ask("a"), b=ask("b"), c=ask("edited"))
    assert (project.run("--resume").headline, asked(server)) == ("PASS", ["b", "edited"])
    assert (project.run("--resume").headline, asked(server)) == ("PASS", ["a", "b", "edited"]), (
        "nothing was left"
    )

    # Replies from before the last run do not count.
    server.answer = lambda r: Response("", 503) if last_message(r) == "b" else echo(r)
    project.run("--id", "a", "--id", "b")
    server.answer = echo
    asked(server)
    assert (project.run("--resume", "--only", "llm").code, asked(server)) == (0, ["b", "edited"])


def test_a_saved_value_is_fetched_again_only_for_a_case_that_needs_it(project, serve):
    broken = {"/cut"}

    def app(request):
        is_cut = request.path.partition("?")[0] in broken
        return Response("{", headers={"content-length": "9"}) if is_cut else {"v": "sesame-42"}

    server = serve(app)

    def call(path, **more):
        return {"request": {"url": server.url + path}, "expect": {"status": 200}, **more}

    cases = {
        "login": call("/login", save={"token": "json.v"}),
        "other": call("/other", save={"thing": "json.v"}),
        "done": call("/done?{{token}}&{{thing}}"),
        "cut": call("/cut?{{token}}"),
    }
    project.suite(layer("http", cases))
    assert project.run().statuses["cut"] == "unverified"
    broken.clear(), server.requests.clear()
    ran = project.run("--resume")
    assert [request.path for request in server.requests] == ["/login", "/cut?sesame-42"]
    assert (ran.headline, ran.results["done"]["cached"]) == ("PASS", True)
    stored = b"".join(path.read_bytes() for path in project.path.glob(".heyllm/local/*"))
    assert b"sesame-42" not in stored

    server.answer = lambda r: Response("", 404) if "done" in r.path else app(r)
    project.run()
    assert project.run("--failed").statuses == {"login": "pass", "other": "pass", "done": "fail"}


def test_failed_never_passes_on_nothing(project):
    project.suite(layer("exec", {"a": {"command": "true"}}))
    assert "no run is on record" in project.run("--failed").err
    project.run()
    ran = project.run("--failed")
    assert (ran.code, "had no red case" in ran.err) == (2, True)


@pytest.mark.parametrize("victim", ["$PPID", "$LAUNCHER"])
def test_a_kill_leaves_no_orphan(project, victim):
    command = f"sleep 99 & echo $! >pid; sleep 0.2; kill -KILL {victim}; wait"
    project.suite(layer("exec", {"a": {"command": command}}))
    assert project.sh("LAUNCHER=$$ exec heyllm run").code in (2, -signal.SIGKILL)
    pid = pid_in(project.path / "pid")
    wait_until(lambda: not is_running(pid))


def test_an_edited_build_or_a_503_is_not_covered_by_an_old_result(project, serve):
    server = serve(lambda _: Response("", 503))
    web = layer(
        "http", {"up": {"request": {"url": server.url}, "expect": {"status": 200}}}, gate=False
    )

    def resumed(word):
        build = layer("exec", {"build": {"command": f"echo {word} >out"}}, "build")
        project.suite(web, build, layer("exec", {"test": {"command": "grep good out"}}))
        return list(project.run("--resume").statuses.values())

    assert resumed("good") == ["fail", "pass", "pass"]
    server.answer = lambda _: "fine"
    assert resumed("bad") == ["pass", "pass", "fail"]


def test_it_keeps_changed_only_and_masks_a_secret_that_is_only_echoed(project, serve):
    model, app = serve(echo), serve(lambda r: {"v": "sesame-42"} if r.path == "/login" else Reset)
    web = {
        "login": {"request": {"url": f"{app.url}/login"}, "save": {"token": "json.v"}},
        "me": {"request": {"url": app.url}, "expect": {"text": "other"}},
    }
    llm = layer("llm", {"a": ask("a")}, provider="p")
    project.suite(llm, layer("http", web), providers={"p": model.provider()})
    project.run("--only", "llm")
    assert project.run("--changed-only").statuses["me"] == "unverified"
    app.answer = lambda _: {"v": "sesame-42"}
    ran = project.run("--resume")
    assert (ran.statuses["me"], "sesame" in ran.stream, len(model.requests)) == ("fail", False, 1)


def test_commands_that_a_signal_cut_short_run_again(project):
    cases = {f"c{n}": {"command": "test -e go || { echo >>began; sleep 99; }"} for n in range(4)}
    project.suite(layer("exec", {"red": {"command": "false"}, **cases}, concurrency=5))
    began = project.write("began", "")
    with project.start("exec heyllm run") as child:
        wait_until(lambda: b"red" in child.stdout.readline())
        wait_until(lambda: len(began.read_text()) == 4)
        child.terminate()
        child.communicate()
    project.write("go", "")
    assert project.run("--resume").statuses == {"red": "fail", **dict.fromkeys(cases, "pass")}


@pytest.mark.parametrize(
    ("name", "status"),
    [
        ("check.sh", "fail"),
        ("lib.sh", "fail"),
        ("new.sh", "fail"),
        ("local.sh", "fail"),
        ("up", "pass"),
    ],
)
def test_a_command_runs_again_if_a_file_has_changed(project, name, status):
    project.write("check.sh", ". ./lib.sh; test ! -e new.sh -a ! -e local.sh")
    project.write("lib.sh", "true")
    project.suite(
        layer("exec", {"unit": {"command": "sh check.sh"}}, "first"),
        layer("exec", {"live": {"command": "test -e up || exit 97"}}),
    )
    commit(project)
    project.write(".git/info/exclude", "up\nlib.sh\nlocal.sh\n")
    git(project, "rm --cached lib.sh")
    assert project.run().statuses == {"unit": "pass", "live": "unverified"}
    project.write(name, "" if name == "up" else "exit 1")
    result = project.run("--resume").results["unit"]
    assert (result["status"], result["cached"]) == (status, status == "pass")


def test_votes_that_were_not_yet_frozen_are_not_paid_for_again(project, serve):
    over = threading.Event()
    judge = serve(lambda request: (len(judge.requests) == 2 and over.wait(30), by_word(request))[1])
    turns = [{"user": f"sorry {n}", "expect": {"satisfies": "is sorry"}} for n in range(2)]
    providers = {"p": serve(echo).provider(), "j": judge.provider()}
    project.suite(
        layer("llm", {"a": {"conversation": turns}}, provider="p", judge="j"), providers=providers
    )
    with project.start("exec heyllm run --judgments update", start_new_session=True) as child:
        wait_until(lambda: len(judge.requests) == 2)
        os.killpg(child.pid, signal.SIGKILL)
    over.set()
    assert (project.run("--judgments", "update", "--resume").code, len(judge.requests)) == (0, 3)
    assert project.run("--judgments", "frozen").code == 0
