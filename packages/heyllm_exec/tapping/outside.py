"""What an attempt may do besides asking a model, and what that says about its outcome.

the attempt met                           and                               it is
a WebSocket, or a body that is not read   checks what that may hide         unverified
a service that was down                   passed a check for absence        unverified
a service that gave no answer at all      passed                            unverified
a host that --calls frozen refused        failed, or checks for absence     unverified
"""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, cast

from heyllm_core import wire
from heyllm_core.checks.check import THROUGH_A_TAP
from heyllm_core.checks.service_requests import services_ruled_out
from heyllm_core.errors import Obstacle, Unverified
from heyllm_core.exchange.cassette import CaseCassette
from heyllm_core.exchange.credentials import Masker
from heyllm_core.exchange.likest import LentAnswers, LikestAnswers
from heyllm_core.exchange.service_calls import is_unread, recordings_of
from heyllm_core.matchers.polarity import forbids, sets_a_limit, wants_empty
from heyllm_core.model.cases import may_repeat_anything
from heyllm_core.model.status import Status
from heyllm_core.model.steps import Step, outages_in, service_calls_in, unlisted_hosts_in
from heyllm_core.runtime.network import Network
from heyllm_core.store.personal import patterns_of
from heyllm_core.suite.templates import mentions
from heyllm_core.tap.services import Service, ServiceCarrier
from heyllm_core.text.jsontext import as_text
from heyllm_core.text.origins import origin_of
from heyllm_core.text.unlisted import listing_of
from heyllm_exec import cassettes
from heyllm_exec.context import Context

_NOT_VERIFIED = "nothing was verified"


def carrier_for(
    case_id: str, cassette: CaseCassette | None, network: Network, context: Context
) -> ServiceCarrier:
    """`case_id` may be that of the app's start. May raise Unverified."""
    environment, options = context.environment, context.session.options
    written = environment.filled(environment.restore(context.case.get("services", {})))
    listed = [Service.of(name, settings) for name, settings in written.items()]
    carrier = ServiceCarrier(listed, network, cassette, is_frozen=options.calls == "frozen")
    carrier.masker = Masker(as_text([context.resolved, [s.settings.get("stub") for s in listed]]))
    if not context.is_a_probe:
        return carrier

    env_vars, patterns = environment.env_vars, patterns_of(context.case)
    carrier.may_reach_others = may_repeat_anything(context.case)
    runs = cassettes.answers_to_lend(case_id, context) if listed else []
    # Where nothing may be read either, the likest answer has to do for a read.
    carrier.lent = (LikestAnswers if carrier.is_frozen else LentAnswers)(runs, env_vars, patterns)
    if case_id == cassettes.id_of(context):
        if played := context.given.get("steering", {}).get("services"):
            steps = cast(list[Step], played)
            carrier.played = LikestAnswers([recordings_of(steps)], env_vars, patterns)
        if options.probe and carrier.is_frozen:  # Its cassette would refuse every request.
            carrier.cassette = None
    return carrier


def name_unlisted_hosts(steps: Sequence[Step], context: Context) -> None:
    if may_repeat_anything(context.case) and context.session.options.calls != "frozen":
        consequence, level = "it is not checked or frozen", "info"
    else:
        consequence, level = "it is not checked, frozen or probed", "warning"
    for origin in unlisted_hosts_in(steps):
        fix = f"list it as in `{listing_of(origin)}`"
        context.notice(
            f"the app reached {origin}, which is no service, so {consequence}; {fix}", level
        )


def rules_out_a_call(context: Context) -> bool:
    listed = context.case.get("services", {})
    return any(services_ruled_out(spec, listed) for spec in _checks_on_services(context))


def _checks_on_services(context: Context) -> list[Any]:
    expects = (block.expect for block in context.kind.blocks(context.resolved))
    return [expect["serviceCalls"] for expect in expects if "serviceCalls" in expect]


def doubt(steps: Sequence[Step], status: Status, context: Context) -> Unverified | None:
    expects = [block.expect for block in context.kind.blocks(context.resolved)]
    specs = _checks_on_services(context)
    if unread := _unread(steps, specs, status, context):
        return Unverified(f"{_NOT_VERIFIED} about its calls: the tap cannot read {unread}")
    rests_on_absence = any(map(_asks_for_absence, expects))
    for step in (step for step in steps if step["type"] == "tunnel" and "error" in step):
        if status == Status.FAIL or rests_on_absence:
            fix = f"list it as in `{listing_of(step['origin'])}`, and freeze its calls"
            return Unverified(f"{_NOT_VERIFIED}: {step['error']}; {fix}")
    # A steered probe may put an old result in place of what the service failed to give.
    is_in_doubt = status != Status.FAIL and "steering" not in context.given
    for call in outages_in(steps) if is_in_doubt else ():
        what = f"{call['method']} {call['path']} to {call['service']}: {call['error']}"
        if "status" in call and mentions(specs, b'"status":'):
            continue  # The case knows of it.
        if rests_on_absence or "status" not in call:
            error = Unverified(f"{_NOT_VERIFIED}: {what}")
            error.obstacle = Obstacle.SERVICE
            return error
        context.notice(f"passed, although a service was down: {what}")
    return None


def _asks_for_absence(expect: Mapping[str, Any]) -> bool:
    return (
        forbids(expect) or "notToolCalled" in expect or wants_empty(expect.get("serviceCalls", {}))
    )


def _unread(steps: Sequence[Step], specs: list[Any], status: Status, context: Context) -> str:
    listed = context.case.get("services", {})
    ruled_out = {name for spec in specs for name in services_ruled_out(spec, listed)}
    reads_models = context.kind.places_of_checks(context.resolved, *THROUGH_A_TAP)
    for step in (step for step in steps if step["type"] == "tunnel" and "error" not in step):
        if "provider" in step and reads_models:
            return f"the WebSocket to {step['provider']}"
        if step["origin"] in _vendors() and "service" not in step and reads_models:
            return f"its calls to {step['origin']}; name that provider under `tap`"
        if "service" in step and specs and (step["service"] in ruled_out or status == Status.FAIL):
            return f"the WebSocket to {step['service']}"
    reads_bodies = [s for s in specs if sets_a_limit(s) and mentions(s, b'"json', b'"body":')]
    for call in filter(is_unread, service_calls_in(steps)) if reads_bodies else ():
        if call["service"] in ruled_out:
            return f"the body of {call['method']} {call['path']} to {call['service']}"
    return ""


@functools.cache
def _vendors() -> set[str]:
    """Where an app may ask a model that is not tapped."""
    urls = (wire.of_provider(kind).VENDOR.base_url for kind in wire.BY_PROVIDER_KIND)
    return {origin_of(url) for url in urls if url.startswith("https://")}
