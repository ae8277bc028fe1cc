"""The gate on apps, servers and commands."""

import itertools
import sys

import pytest

from harness.gated import DOWN, World, rulings
from harness.project import layer
from harness.servers import Response
from harness.tapped import PROVIDERS, function

pytestmark = pytest.mark.slow


@pytest.fixture
def app(project, serve):
    made = World(project, serve, cases=6, provider="function", tap="p")
    made.config = {"providers": {"function": PROVIDERS["function"]}}
    made.cases = {n: {"prompt": c["prompt"], "expect": c["expect"]} for n, c in made.cases.items()}
    made.write()
    function(project, "return ask(said)['content']")
    return made


def test_a_tapped_app_is_recorded_frozen_and_weighed(app, project):
    app.script([0], "wrong")
    app.script([1], *["right"] * 15, "wrong", "wrong", then="right")
    assert app.record("--calls", "update").code == 0
    app.clone()
    frozen = app.run("--calls", "frozen")
    assert (frozen.headline, rulings(frozen), frozen.calls) == ("NO REGRESSION", {"q0": "known"}, 0)

    function(project, "return ask(said)['content']  # only a comment")
    before, again = app.committed(), app.record()
    assert (again.code, again.calls, app.committed()) == (0, 0, before)
    function(project, "return '?' if '2' in str(said) and ask(said) else ask(said)['content']")
    frozen = app.run("--calls", "frozen")
    assert (frozen.code, rulings(frozen)["q2"], frozen.calls) == (1, "certain", 0)
    assert rulings(app.run())["q2"] == "fell"
    assert app.record().code == 1


def test_an_app_that_must_not_be_probed_runs_once(app):
    app.config["settings"] = {"triage": {"probeApps": False}}
    app.write()
    assert (app.record().calls, app.run().code) == (6, 0)
    app.script([2], "wrong")
    ran = app.run()
    assert (ran.code, ran.calls, "allow settings.triage.probeApps" in ran.out) == (2, 6, True)


def test_any_layer_may_ask_for_it_and_none_halts_another(project):
    files = {name: {"file": f"{name}.txt", "require": "ok"} for name in ("a", "b", "c")}
    commands = {name: {"command": f"test -e {name}.txt"} for name in ("a", "d")}
    project.suite(layer("static", files, gate="auto"), layer("exec", commands, gate="auto"))
    for name, text in {"a": "ok", "b": "ok", "c": "no"}.items():
        project.write(f"{name}.txt", text)
    assert project.call("heyllm record").code == 0
    assert rulings(project.run()) == {"c": "known", "d": "known"}
    project.write("b.txt", "no")
    ran = project.run()
    assert (ran.code, rulings(ran)) == (1, {"b": "certain", "c": "known", "d": "known"})
    assert project.call("heyllm record").code == 1
    assert project.call("heyllm-snap verify").code == 0


def test_a_server_that_an_earlier_layer_left_running_is_there_for_probes(project):
    server = (
        "import http.server as h, pathlib\n"
        "s = h.HTTPServer(('127.0.0.1', 0), h.SimpleHTTPRequestHandler)\n"
        "pathlib.Path('port').write_text(str(s.server_port))\n"
        "s.serve_forever()\n"
    )
    project.write("server.py", server)
    start = (
        f"rm -f port; {sys.executable} server.py >/dev/null 2>&1 & until test -s port; do :; done"
    )
    fetch = "curl -sf --noproxy '*' http://127.0.0.1:$(cat port)/port"
    cases = {"a": {"command": fetch}, "b": {"command": f"! rm unlucky && {fetch}"}}
    project.suite(
        layer("exec", {"up": {"command": start}}, name="up"), layer("exec", cases, gate="auto")
    )
    assert "100% pass" in project.sh("heyllm record").out
    project.write("unlucky", "")
    assert rulings(project.run(pipes=True)) == {"b": "chance"}


def test_an_app_that_fails_after_errors_of_its_provider_has_not_fallen(app, project):
    body = """
try:
    return ask(said)["content"]
except OSError:
    return ask(said) and "Sorry."
"""
    function(project, body)
    app.record()
    app.script([2], DOWN, "right")
    app.layer_keys["concurrency"] = 1
    app.write()
    ran = app.run(command="triage")
    assert (ran.code, rulings(ran), "the provider is down" in ran.out) == (2, {"q2": "open"}, True)
    assert ran.results["q2"]["triage"]["verdict"] == "inconclusive"


class Tickets:
    """An app whose tickets can each be closed once."""

    def __init__(self):
        self.open, self.numbers, self.answers = set(), itertools.count(), iter(())

    def __call__(self, request):
        if request.path == "/open":
            self.open.add(token := f"ticket-token-{next(self.numbers):012}")
            return {"token": token}
        token = request.headers["authorization"].split()[1]
        is_open = token in self.open
        self.open.discard(token)
        return next(self.answers, "closed") if is_open else Response("no such ticket", 404)


def test_a_case_that_needs_a_saved_value_gets_a_new_one_for_each_probe(project, serve):
    app = serve(tickets := Tickets())
    closing = {"url": f"{app.url}/close", "headers": {"Authorization": "Bearer {{token}}"}}
    cases = {
        "open": {"request": {"url": f"{app.url}/open"}, "save": {"token": "json.token"}},
        "close": {"request": closing, "expect": {"text": "closed"}},
    }
    project.suite(layer("http", cases, gate="auto"))
    recorded = project.call("heyllm record")
    assert "100% pass" in recorded.out, recorded.out + recorded.err
    tickets.answers = iter(["later"])
    assert rulings(project.run()) == {"close": "chance"}
    tickets.answers = itertools.repeat("later")
    assert rulings(project.run()) == {"close": "fell"}
    tickets.answers = itertools.repeat(DOWN)
    assert (project.run().code, project.call("heyllm record --accept").code) == (2, 2)


def test_a_case_that_passes_only_in_its_place_is_not_recorded_as_a_known_red(project):
    cases = {"make": {"command": "true"}, "use": {"command": "mkdir once"}}
    project.suite(layer("exec", cases, gate="auto"))
    ran = project.call("heyllm record")
    assert (ran.code, "exec/use: it passed after the cases before it" in ran.out) == (2, True)
