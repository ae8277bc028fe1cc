"""What the other cases of a pool say for or against a drift behind an app."""

from collections.abc import Sequence

from heyllm_triage.apps.investigation import NOT_PUT_BACK, is_put_back
from heyllm_triage.apps.standing import AppStanding
from heyllm_triage.findings import NO_BASELINE, Finding
from heyllm_triage.pooling.participant import Participant

_BRITTLE = "the app now fails the old replies of other cases, so it may be failing new ones too"
_WITH_THE_OTHERS = "the other cases of this app now pass less often with their old requests"


def weigh_drifts(pool: Sequence[Participant]) -> None:
    apps = [each for each in pool if isinstance(each.standing, AppStanding)]
    is_brittle = any(
        isinstance(p.standing, AppStanding) and p.standing.replay.tally[1] for p in apps
    )
    failures = sum(each.runner.patched_failures for each in apps)
    was_put_back = is_put_back(sum(each.runner.unpatched_failures for each in apps), failures)
    for each in apps:
        red = each.red
        if not red or red.verdict != "model-drift":
            continue
        if red.is_shared and not was_put_back:
            red.finding = NOT_PUT_BACK
        elif is_brittle:
            red.finding = Finding(
                "inconclusive", f"it passes less often than it did, but {_BRITTLE}"
            )
    _share_with_those_without_a_baseline(pool, apps)


def _share_with_those_without_a_baseline(
    pool: Sequence[Participant], apps: Sequence[Participant]
) -> None:
    """Alone they cannot rule out the app's code, but the other cases have done that."""
    shared = (each.red for each in apps if each.red and each.red.is_shared)
    if not any(red.verdict == "model-drift" for red in shared):
        return
    for red in (each.red for each in pool if not each.standing.reference):
        if red and red.is_shared and red.verdict == "inconclusive":
            red.finding = Finding("model-drift", _WITH_THE_OTHERS, (NO_BASELINE,))
