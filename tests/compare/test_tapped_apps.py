"""heyllm compare, for apps that call the model themselves."""

import contextlib
import json
import sys
import time
import urllib.request

import pytest

from harness.apps import order_model, write_agent
from harness.project import layer
from harness.repos import commit
from harness.servers import chat
from harness.system import free_port
from harness.tapped import LAYERS, suite

pytestmark = pytest.mark.slow

LOOK_UP, GUESS = "Look each order up.", "Guess where it is."


def obedient(request):
    return order_model(request) if LOOK_UP in request.text else chat("No idea.")


def compare(project):
    return json.loads(project.call("heyllm compare main --json --seed 1").out)


def lenient(case):
    """Its checks must hold for the old side too, and so cannot quote today's prompt."""
    return json.loads(json.dumps(case).replace(f'"system": "{LOOK_UP}", ', ""))


@pytest.mark.parametrize("way", ["function", "app", "serve", "exec"])
def test_the_old_app_runs_from_the_checkout(project, serve, way):
    kind, case, keys = LAYERS[way]
    write_agent(project)
    suite(project, serve(obedient), layer(kind, {"a": lenient(case)}, tap="model", **keys))
    commit(project)
    assert compare(project)["answer"] == "same"
    write_agent(project, LOOK_UP, GUESS)
    found = compare(project)
    assert (found["answer"], found["metrics"]["pass_rate"]["old"]) == ("worse", 1)


@contextlib.contextmanager
def running(project, port, tap_port):
    env = {"PORT": str(port), "OPENAI_BASE_URL": f"http://127.0.0.1:{tap_port}/v1"}
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with project.start([sys.executable, "agent.py"], env, stderr=None, stdout=None) as app:
        try:
            for _ in range(500):
                with contextlib.suppress(OSError), opener.open(f"http://127.0.0.1:{port}"):
                    break
                time.sleep(0.02)
            yield
        finally:
            app.terminate()


def test_a_running_app_gets_the_parts_of_the_refs_baseline(project, serve):
    port, tap_port = free_port(), free_port()
    request = {"url": f"http://127.0.0.1:{port}/chat", "json": {"message": "A1"}}
    case = {"request": request, "expect": {"text": "shipped"}}
    write_agent(project)
    tap = {"provider": "model", "port": tap_port}
    suite(project, serve(obedient), layer("http", {"a": case}, tap=tap))
    commit(project)
    assert compare(project)["cases"]["notCompared"] == ["http/a"]
    with running(project, port, tap_port):
        project.run("--update-baseline")
        commit(project)
        assert compare(project)["answer"] == "same"
    # The requests are the same, but only today's code after the model can be run.
    write_agent(project, '["content"].strip()', '["content"] + " Go away."')
    with running(project, port, tap_port):
        found = compare(project)
    assert (found["answer"], found["exitCode"]) == ("undecided", 2)
    assert "but files do, and http/a may run them" in found["reason"]
    write_agent(project, LOOK_UP, GUESS)
    with running(project, port, tap_port):
        found = compare(project)
    assert (found["answer"], found["cases"]["putBack"]) == ("worse", ["http/a"])
    write_agent(project, '["content"].strip()', '["content"][:4]')
    with running(project, port, tap_port):
        found = compare(project)
    assert found["exitCode"] == 2
    assert "it fails on the old replies" in found["problems"]["http/a"]
