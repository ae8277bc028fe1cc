"""A layer's lanes. Each is a line of the tap with the app processes that call it.

A lane serves one attempt at a time, and that is how each call is known to be that attempt's. A
command starts afresh for each attempt, and so gets a line that no other has had.
"""

import contextlib
import os
import threading
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from heyllm_core.cli.flags import EXEC
from heyllm_core.errors import Unverified
from heyllm_core.exchange.steering import OldReplies, Patches
from heyllm_core.hosts import services
from heyllm_core.hosts.services import Service
from heyllm_core.kinds.kind import NOT_SENT
from heyllm_core.model.cases import MOVED, subject_of, tap_roles
from heyllm_core.model.chat import text_in
from heyllm_core.model.records import Notice, notice
from heyllm_core.model.status import Status
from heyllm_core.model.steps import service_calls_in
from heyllm_core.model.values import Spec
from heyllm_core.providers import python
from heyllm_core.providers.model import Model
from heyllm_core.runtime.network import Network
from heyllm_core.store.personal import patterns_of
from heyllm_core.suite.templates import mentions, strings
from heyllm_core.tap.carrier import Call, Carrier
from heyllm_core.tap.faults import Faults
from heyllm_core.tap.line import Line
from heyllm_core.tap.upstreams import Upstreams
from heyllm_core.text.jsontext import as_text
from heyllm_exec import cassettes
from heyllm_exec.context import Context
from heyllm_exec.serving import Server, start_server
from heyllm_exec.tapping import learning, outside
from heyllm_exec.tapping.attempt import LATE, NOT_ABOUT_CALLS, TappedAttempt
from heyllm_exec.tapping.carry_over import Asked, History, times_quoted

_SETTLING_SECONDS = 2.0
_QUIET_SECONDS = 0.25  # in which a server may still send what it did not wait for
_MOST_RETIRED = 64  # lines that stay open, to tell of a late call
_MOST_REMEMBERED = 8  # earlier cases of a lane


class Earlier(NamedTuple):
    """A case that a lane has served."""

    id: str
    marks: set[str]
    rests_on_calls: bool  # it is gated, and checks its calls, tokens or cost


@dataclass(eq=False)
class Lane:
    late: dict[str, Earlier]  # the cases that made a late call, by id
    port: int = 0
    server: Server | None = None
    started_by: TappedAttempt | None = None
    probed_at: float = 0  # when its server last served a probe
    hosts: set[Service] = field(default_factory=set)
    earlier: deque[Earlier] = field(default_factory=partial(deque, maxlen=_MOST_REMEMBERED))

    def __post_init__(self) -> None:
        self.line = Line(self.port, self._on_stray)

    def _on_stray(self) -> str:
        self.late.update((case.id, case) for case in list(self.earlier)[-1:])
        return LATE

    def disowns(self, marks: set[str], call: Call) -> str | None:
        """A server does not say whose call it is, but one may quote only an earlier case."""
        said = "\n".join(m["content"] for m in call.view["messages"]) if call.view else ""
        for case in list(self.earlier):
            only_ours = marks - case.marks
            only_theirs = (
                t for t in case.marks if not any(times_quoted(ours, t) for ours in marks)
            )
            is_ours = not only_ours or any(times_quoted(said, text) for text in only_ours)
            if not is_ours and any(times_quoted(said, text) for text in only_theirs):
                return (
                    f"a call quotes the case {case.id} and not this one, so it may be a late call "
                    "of that case, and was refused. Have the app finish its calls before it "
                    "answers; or reword that case, if your prompt holds its text as an example"
                )
        return None

    def close(self) -> None:
        if self.server:
            self.server.stop()
        for host in self.hosts:
            services.close(host)
        self.line.close()


class Lanes:
    def __init__(self, port: int) -> None:
        """With a fixed `port` there is only one."""
        self.late: dict[str, Earlier] = {}
        self._port = port
        self._history = History()
        self._idle: deque[Lane] = deque()
        self._retired: deque[Lane] = deque()
        self._upstreams: dict[str, Upstreams] = {}
        self._failures: dict[str, Unverified] = {}
        self._one_at_a_time = threading.Lock()
        self._saving = threading.Lock()

    @contextlib.contextmanager
    def hold(self, spec: Spec, context: Context) -> Iterator[TappedAttempt]:
        is_used_once = not self._port and context.given.get("startsAfresh", False)
        is_lasting = self._port or not (is_used_once or _starts_afresh(context))
        with self._one_at_a_time if self._port else contextlib.nullcontext():
            lane = self._next_lane() if is_lasting else Lane(self.late)
            try:
                with self._attempt_on(lane, spec, context) as attempt:
                    yield attempt
            finally:
                if is_used_once:
                    lane.close()
                else:
                    (self._idle if is_lasting else self._retired).append(lane)
                while len(self._retired) > _MOST_RETIRED:
                    self._retired.popleft().close()

    def close(self) -> None:
        """Side by side, since each server may take its time."""
        closing = [threading.Thread(target=lane.close) for lane in (*self._idle, *self._retired)]
        for thread in closing:
            thread.start()
        for thread in closing:
            thread.join()

    def _next_lane(self) -> Lane:
        """The one that has rested longest."""
        try:
            return self._idle.popleft()
        except IndexError:
            return Lane(self.late, self._port)

    @contextlib.contextmanager
    def _attempt_on(self, lane: Lane, spec: Spec, context: Context) -> Iterator[TappedAttempt]:
        upstreams, case_id = self._upstreams_of(context), context.case["id"]
        given = context.environment.child_settings.env
        network, marks = _network_of(spec, context), _marks_of(spec, context)
        carrier = Carrier(upstreams, context.meter, context.cassette, network=network)
        carrier.faults = Faults(spec.get("faults", ()))
        if MOVED in context.case["providers"]:
            carrier.instead = Model.of(context.environment, MOVED)
        to_services = outside.carrier_for(
            cassettes.id_of(context), context.cassette, network, context
        )
        is_timed = mentions(spec, b'"latencyMs":', b'"firstTokenMs":')
        carrier.keeps_time = to_services.keeps_time = is_timed
        if "steering" in context.given:
            steering = context.environment.restore(context.given["steering"])
            carrier.patches = Patches(steering)
            if "play" in steering:
                env_vars, patterns = context.environment.env_vars, patterns_of(context.case)
                carrier.old_replies = OldReplies(
                    steering, env_vars, patterns, has_faults="faults" in spec
                )
        attempt = context.tap = TappedAttempt(
            context, carrier, to_services, partial(lane.disowns, marks)
        )
        attempt.variables = lane.line.prepare_for(attempt, (os.environ | given).get)
        attempt.fixed_variables = lane.line.proxy_variables
        rests_on_calls = attempt.counts_calls and context.case["layer"].get("gate", True)
        host = None
        if not context.is_a_probe:  # A probe's late write would be sent as this attempt's.
            time.sleep(max(0, lane.probed_at + _QUIET_SECONDS - time.time()))
        try:
            host = self._started(lane, context, carrier)
            if lane.started_by:
                attempt.note_start(lane.started_by)
            lane.line.holder = attempt
            yield attempt
        finally:
            lane.earlier.append(Earlier(case_id, marks, rests_on_calls))
            lane.line.holder = context.tap = None
            if lane.server and attempt.has_broken_down:
                lane.server.stop()  # It may be stuck, or go on with this case during the next.
            elif host:
                host.settle(_SETTLING_SECONDS)
            elif lane.server and to_services.listed and context.is_a_probe:
                lane.probed_at = time.time()
            elif lane.server and outside.rules_out_a_call(context):
                time.sleep(_QUIET_SECONDS)
            attempt.release()
            if _starts_a_conversation(context):
                questions = [text_in(each).strip() for each in context.kind.questions(spec)]
                asked = Asked(context.case.get("probeOf", case_id), questions, marks)
                attempt.carry_over = self._history.carried_into(asked, attempt.calls)
            attempt.has_late_calls |= self.late.pop(case_id, None) is not None

    def _upstreams_of(self, context: Context) -> Upstreams:
        key = as_text([context.case["layer"], str(context.root), context.case["providers"]["tap"]])
        if key not in self._upstreams:
            roles = (role for role in tap_roles(context.case) if role != MOVED)
            providers = [Model.of(context.environment, role) for role in roles]
            self._upstreams.setdefault(key, Upstreams(providers, adds_keys=not self._port))
        return self._upstreams[key]

    def _started(self, lane: Lane, context: Context, carrier: Carrier) -> Service | None:
        """Starts the lane's app if need be. The calls that it makes meanwhile are no case's."""
        assert context.tap
        host = _host_of(context)
        needs_a_server = "serve" in context.case["layer"] and not (
            lane.server and lane.server.is_alive
        )
        if needs_a_server or (host and not host.is_running):
            name, network = cassettes.start_up_id(context), carrier.network
            cassette = cassettes.load(name, context)
            starting = lane.started_by = lane.line.holder = TappedAttempt(
                context,
                Carrier(carrier.upstreams, context.meter, cassette, network=network),
                outside.carrier_for(name, cassette, network, context),
            )
            try:
                if needs_a_server:
                    dead, lane.server = lane.server, None
                    lane.server = start_server(
                        dead, context.environment, context.app_settings, self._failures
                    )
                if host:
                    lane.hosts.add(host)
                    host.start()
            finally:
                for call in service_calls_in(starting.take()):
                    context.session.unseen_services.note_call_to(call["service"])
                starting.require_answers()
            learning.mark([(each, each["request"]) for each in cassette.used])
            with self._saving:
                cassettes.save(cassette, name, context, Status.PASS)
        context.server = lane.server
        lane.line.app_url = context.served_at
        return host


def _network_of(spec: Spec, context: Context) -> Network:
    """An app may read an env file by itself, and our variables would then win over that."""
    environment, role = context.environment, context.kind.model_role
    serve = environment.filled(environment.restore(context.case["layer"].get("serve", {})))
    given = dict(environment.child_settings.env)
    for holder in (serve, environment.provider(role) if role else {}, spec):
        given |= {name: as_text(value) for name, value in holder.get("env", {}).items()}
    return Network.of_an_app(lambda name: given.get(name) or environment.env_vars.get(name))


def _starts_afresh(context: Context) -> bool:
    subject = subject_of(context.case)
    return subject["kind"] == "command" if subject else not context.kind.calls_server


def _starts_a_conversation(context: Context) -> bool:
    """A plain request or command, or a case that uses a saved value, may go on from another.

    The requests of a steered probe are partly ours, and so say nothing of the app.
    """
    is_a_chat = context.kind.model_role or context.kind.turns_key
    is_steered = "steering" in context.given or context.is_running_again
    return bool(is_a_chat) and "needs" not in context.case and not is_steered


def _host_of(context: Context) -> Service | None:
    layer, role = context.case["layer"], context.kind.model_role
    subject = context.environment.provider(role) if role else {}
    if subject.get("kind") == "python":
        return python.host_of(subject, context.app_settings)
    if "app" in (subject if role else layer):
        return services.service("app", layer["app"], context.app_settings)
    return None


def _marks_of(spec: Spec, context: Context) -> set[str]:
    """The texts that a case sends. What a simulated user will say is not known."""
    if context.kind.simulation(spec):
        return set()
    sent = {key: value for key, value in context.kind.split(spec)[0].items() if key not in NOT_SENT}
    texts = (text.strip() for _, text in strings(sent))
    return {text for text in texts if any(map(str.isalnum, text))}


class Surroundings:
    """Probes of several layers, and of two checkouts, may run at once."""

    def __init__(self) -> None:
        self._lanes: dict[object, Lanes] = {}
        self._servers: dict[object, Server] = {}  # Without a tap, one serves a whole layer.
        self._failures: dict[str, Unverified] = {}
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def around(self, spec: Spec, context: Context) -> Iterator[TappedAttempt | None]:
        layer = context.case["layer"]
        key = context.root, layer["name"]
        if not context.is_tapped:
            subject = subject_of(context.case)
            if context.kind.calls_server or (subject and "serve" in subject):
                context.server = self._server(key, context)
            yield None
            return
        port = layer["tap"].get("port", 0)
        with self._lock:
            lanes = self._lanes.setdefault(port or key, Lanes(port))
        with lanes.hold(spec, context) as attempt:
            yield attempt

    def _server(self, key: object, context: Context) -> Server:
        with self._lock:
            server = self._servers.get(key)
            if server is None or not server.is_alive:
                self._servers.pop(key, None)
                server = self._servers[key] = start_server(
                    server, context.environment, context.app_settings, self._failures
                )
            return server

    def close(self) -> list[Notice]:
        """Tells of the calls that came after their case had got its result."""
        for server in self._servers.values():
            server.stop()
        for lanes in self._lanes.values():
            lanes.close()
        late = {case.id: case for lanes in self._lanes.values() for case in lanes.late.values()}
        return [
            notice("error", f"{NOT_ABOUT_CALLS}: {LATE}", EXEC, case_id)
            if late[case_id].rests_on_calls
            else notice("warning", LATE, EXEC, case_id)
            for case_id in sorted(late)
        ]
