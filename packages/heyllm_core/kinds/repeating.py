"""Which cases may be run more often than the suite says."""

from collections.abc import Sequence

from heyllm_core import kinds
from heyllm_core.kinds.unseen import is_an_app
from heyllm_core.model.attempts import Attempt
from heyllm_core.model.cases import (
    Case,
    Ran,
    is_auto,
    is_tapped,
    may_repeat_anything,
    may_run_apps_again,
    subject_of,
)
from heyllm_core.model.steps import service_calls_in, unlisted_hosts_in
from heyllm_core.text.unlisted import NOT_PROBED, why_not_probed

FORBIDDEN = f"{NOT_PROBED}, which settings.triage.probeApps forbids"


def runs_an_app(case: Case) -> bool:
    return kinds.of(case).may_hide_a_model or is_an_app(subject_of(case) or {})


def why_forbidden(case: Case) -> str:
    """Empty if it may be probed. Only a case from `as_it_ran` tells of the hosts that it met."""
    if not may_run_apps_again(case):
        return FORBIDDEN if runs_an_app(case) else ""
    hosts = case["ran"]["hosts"] if "ran" in case else []
    return why_not_probed(hosts) if hosts and not may_repeat_anything(case) else ""


def may_probe(case: Case) -> bool:
    return not why_forbidden(case)


def as_it_ran(case: Case, attempts: Sequence[Attempt]) -> Case:
    """With what these attempts met outside, which its probes must not repeat."""
    steps = [step for attempt in attempts for step in attempt.get("steps", ())]
    ran: Ran = {"services": service_calls_in(steps), "hosts": unlisted_hosts_in(steps)}
    return case | {"ran": ran} if any(ran.values()) else case


def is_recordable(case: Case) -> bool:
    return is_auto(case) or bool(case.get("providers", {}).keys() - {"simulator"})


def may_vary(case: Case) -> bool:
    """False if neither a model nor a program that may ask one has a part in it."""
    return bool(case.get("providers")) or kinds.of(case).may_hide_a_model


def is_sampled(case: Case) -> bool:
    """Whether `heyllm record` asks it many times. A bare request or command must opt in."""
    has_opted_in = is_auto(case) or is_tapped(case) or not kinds.of(case).may_hide_a_model
    return is_recordable(case) and may_vary(case) and may_probe(case) and has_opted_in


def is_left_to_probes(case: Case) -> bool:
    """Whether `heyllm record` can do without its run, which other cases may be tied to."""
    kind = kinds.of(case)
    is_tied = "needs" in case or saves_values(case)
    return is_sampled(case) and not is_tied and (is_tapped(case) or not kind.may_hide_a_model)


def saves_values(case: Case) -> bool:
    return "spec" in case and bool(kinds.of(case).saved_names(case["spec"]))
