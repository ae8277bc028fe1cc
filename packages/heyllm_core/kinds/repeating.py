"""Which cases may be run more often than the suite says."""

from heyllm_core import kinds
from heyllm_core.kinds.unseen import is_an_app
from heyllm_core.model.cases import Case, is_auto, is_tapped, may_run_apps_again, subject_of


def may_probe(case: Case) -> bool:
    runs_an_app = kinds.of(case).may_hide_a_model or is_an_app(subject_of(case) or {})
    return may_run_apps_again(case) or not runs_an_app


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
