"""What the other cases of a pool say against a drift behind an app."""

from collections.abc import Sequence

from heyllm_triage.apps.investigation import NOT_PUT_BACK, is_put_back
from heyllm_triage.apps.standing import AppStanding
from heyllm_triage.findings import Finding
from heyllm_triage.pooling.participant import Participant

_BRITTLE = "the app now fails the old replies of other cases, so it may be failing new ones too"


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
