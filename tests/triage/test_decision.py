"""Each row of the decision, from evidence alone."""

import pytest

from heyllm_core.experiments.requests import Difference
from heyllm_core.experiments.sequential import Cause
from heyllm_core.experiments.services import Pair
from heyllm_core.kinds.repeating import FORBIDDEN
from heyllm_triage.decision import DOUBTS, TABLE, Doubt, decide
from heyllm_triage.evidence import Evidence, FailedBy, Files, PoolFinding
from heyllm_triage.wording import reason_in_words

FELL, EDIT, CHANCE = ({"cause": cause} for cause in (Cause.DRIFT, Cause.EDIT, Cause.CHANCE))
EDITED, NO_BASELINE = {"edits": ["system"]}, {"reference": ""}
RED_APP = {"is_app": True, "is_red_on_old_replies": True}
FAILS_OLD_CHECKS = {"old_checks": FailedBy.CHECKS}
NEW_MODEL = {"new_providers": ["subject"]}

# In the order of the table: the evidence, the verdict, and words from its reason.
RESULT = Difference(2, "tool result: find", "shipped", "lost")
UPGRADED = {"has_changed_itself": False, "new_packages": {"kit": ("1.0", "2.0")}}


def answered(status):
    call = {"service": "orders", "method": "GET", "path": "/7", "status": 200}
    return {"guilty_answers": [Pair(call, call | {"status": status}, [], {})]}


ROWS = [
    ({"ruling": "chance", "outage": "orders"}, "service-changed", "while the service orders was"),
    ({"ruling": "chance", "gate_said": "as usual", "problem": "down"}, "flaky", "as usual"),
    (FELL | {"ruling": "known", "gate_said": "it failed then"}, "no-snapshot", "failed then"),
    (EDIT | {"problem": "the provider is down"}, "inconclusive", "is down"),
    (FELL | {"old_answer_holds": False}, "your-change", "the context changed"),
    (NEW_MODEL, "config-changed", "the model or its settings changed"),
    (RED_APP | {"is_repeatable": False}, "inconclusive", "may keep state"),
    (RED_APP | answered(401), "inconclusive", "its key may have run out"),
    (
        RED_APP | answered(404),
        "service-changed",
        "orders now answers GET /7 with HTTP 404, not 200",
    ),
    (RED_APP, "your-change", "the code after the model"),
    (RED_APP | UPGRADED, "your-change", "kit from 1.0 to 2.0"),
    (RED_APP | {"has_changed_itself": False}, "inconclusive", "no file of the project changed"),
    ({"why_forbidden": FORBIDDEN}, "inconclusive", "probeApps"),
    (FAILS_OLD_CHECKS | {"has_new_tooling": True}, "your-change", "or a price"),
    (FAILS_OLD_CHECKS | {"has_unchanged_check_function": True}, "inconclusive", "deterministic"),
    (FAILS_OLD_CHECKS, "your-change", "the reducer changed"),
    ({"fails_new_checks": True, "edited_checks": ["expect"]}, "your-change", "changed: expect"),
    (NO_BASELINE | {"sees_the_model": False}, "no-snapshot", "there is no baseline"),
    ({"is_judge_untrusted": True}, "inconclusive", "heyllm doctor"),
    ({"sees_the_model": False, "has_frozen_answer": True}, "inconclusive", "from outside"),
    ({"sees_the_model": False}, "no-snapshot", "holds no answer"),
    ({"pool": PoolFinding.NEW_PROVIDER}, "config-changed", "since a provider changed"),
    ({"pool": PoolFinding.UNEXPLAINED}, "inconclusive", "did not show whose fault"),
    (FELL | {"pool": PoolFinding.MODEL_OR_JUDGE}, "inconclusive", "the model or the judge"),
    (CHANCE | EDITED | {"cause_on_new_turns": Cause.EDIT}, "your-change", "only the old version"),
    (
        CHANCE | {"cause_on_new_turns": Cause.DRIFT, "has_new_simulator": True},
        "config-changed",
        "the simulated user changed",
    ),
    (CHANCE | {"cause_on_new_turns": Cause.DRIFT}, "inconclusive", "said something new"),
    (CHANCE | {"ruling": "leak", "gate_said": "a leak"}, "inconclusive", "a leak; but it passes"),
    (CHANCE | {"outage": "orders"}, "service-changed", "and passes now"),
    (CHANCE | {"rate": (0.5, 0.2, 0.8)}, "flaky", "passed 50%"),
    (EDIT | {"has_new_judged_text": True}, "inconclusive", "the judged text changed"),
    (EDIT | UPGRADED, "your-change", "it comes from the packages"),
    (EDIT | {"old_code_does_the_same": True}, "inconclusive", "now does the same"),
    (EDIT | EDITED, "your-change", "still passes"),
    (FELL | NO_BASELINE, "no-snapshot", "nothing to compare with"),
    (FELL | EDITED | {"can_run_old_version": False}, "inconclusive", "own code changed"),
    (FELL | {"has_new_check_code": True}, "inconclusive", "a reducer or a $check"),
    (FELL | EDITED | {"may_never_have_passed": True}, "no-snapshot", "nothing records a pass"),
    (
        FELL | NO_BASELINE | {"is_shared": True, "others_drifted": True},
        "model-drift",
        "other cases",
    ),
    (FELL | {"may_have_run_todays_code": True}, "inconclusive", "pip install -e"),
    (FELL | {"is_unwatched_endpoint": True}, "inconclusive", "the endpoint"),
    (FELL | {"was_put_back": False}, "inconclusive", "could not always be put back"),
    (FELL | {"leftovers": ["call 1 is now streamed"]}, "inconclusive", "is now streamed"),
    (FELL | {"cannot_send_old_case": True}, "inconclusive", "cannot be sent again"),
    (FELL | {"met_provider_errors": True}, "inconclusive", "with an error"),
    (FELL | {"has_new_masked_setting": True}, "config-changed", "a masked value"),
    (FELL | {"subject_files": Files.CHANGED}, "inconclusive", "have changed since"),
    ({"old_checks": FailedBy.JUDGE, "grader_files": Files.UNKNOWN}, "inconclusive", "nothing rec"),
    ({"old_checks": FailedBy.JUDGE}, "judge-drift", "under the same rubric"),
    (FELL | {"lacks_frozen_turns": True}, "inconclusive", "no earlier turns"),
    (FELL | {"others_fail_old_replies": True}, "inconclusive", "old replies of other cases"),
    (FELL, "model-drift", "now fail, unchanged"),
]
DOUBTFUL = {
    Doubt.STALE: FELL | {"is_stale": True},
    Doubt.ALSO_EDITED: NEW_MODEL | EDITED,
    Doubt.SAME_MODEL: NEW_MODEL | {"keeps_its_model": True},
    Doubt.NO_FALL: NEW_MODEL | {"others_held_steady": True},
    Doubt.NEW_CREDENTIAL: FELL | {"has_new_masked_setting": True},
    Doubt.OLD_CONTEXT: {"old_answer_holds": False},
    Doubt.JUDGE_FELL: {"fails_new_checks": True, "judge_fell_on_others": True},
    Doubt.MAY_HAVE_FALLEN: CHANCE | {"others_may_have_fallen": True},
    Doubt.UNKNOWN_RATE: CHANCE | {"lacks_usual_rate": True},
    Doubt.UNWATCHED_CODE: FELL | {"is_own_code": True},
    Doubt.NO_OLD_CHECKS: FELL | {"lacks_old_checks": True},
    Doubt.JUDGE_UNTESTED: FELL | {"lacks_frozen_output": True},
    Doubt.NO_OLD_LAYOUT: FELL | {"lacks_old_layout": True, "has_new_files": True},
    Doubt.NO_BASELINE: EDIT | {"is_shared": True},
    Doubt.FLATTERING_PAST: FELL | {"is_shared": True, "past_may_flatter": True},
    Doubt.UNKNOWN_CODE: EDIT
    | {"lacks_old_files": True, "edits": ["call 2"], "edited_parts": [RESULT]},
    Doubt.MAY_BE_CHANCE: CHANCE | {"outage": "orders"},
    Doubt.SERVICE_TOO: RED_APP | {"may_be_a_service": True},
    Doubt.UNLISTED_HOST: {
        "why_forbidden": "no",
        "got_the_old_replies": True,
        "has_unlisted_hosts": True,
    },
    Doubt.NEW_SERVICES: answered(200) | {"is_started_otherwise": True},
    Doubt.OWN_WRITE: answered(409),
    Doubt.MAY_BE_DATA: EDIT | UPGRADED | {"edited_parts": [RESULT]},
    Doubt.STAND_INS: {"fails_new_checks": True, "edited_checks": ["expect"], "has_stand_ins": True},
    Doubt.OTHER_CONTEXT: FELL | {"old_answer_holds": True},
}


def evidence_of(fields):
    return Evidence(**{"reference": "the baseline", **fields})


@pytest.mark.parametrize("row", range(len(TABLE)), ids=lambda row: TABLE[row][1].name)
def test_each_row_decides_where_none_before_it_holds(row):
    fields, blame, words = ROWS[row]
    evidence = evidence_of(fields)
    assert next(n for n, (holds, _, _) in enumerate(TABLE) if holds(evidence)) == row
    verdict = decide(evidence)
    assert verdict.blame == blame
    assert words in reason_in_words(verdict, evidence)


@pytest.mark.parametrize("doubt", dict.fromkeys(doubt for doubt, _, _ in DOUBTS))
def test_each_doubt_is_said_and_lowers_the_confidence(doubt):
    evidence = evidence_of(DOUBTFUL[doubt])
    verdict = decide(evidence)
    assert (verdict.doubts, verdict.confidence) == ((doubt,), "low")
    assert len(reason_in_words(verdict, evidence)) > len(
        reason_in_words(verdict._replace(doubts=()), evidence)
    )


def test_nothing_is_decided_before_an_experiment():
    assert decide(evidence_of(EDITED)) is None


def test_old_replies_to_other_requests_show_nothing():
    edited = {"edited_parts": [Difference(1, "system", "old", "new")]}
    assert decide(evidence_of(RED_APP | edited)) is None


@pytest.mark.parametrize(
    ("fields", "confidence"),
    [
        ({}, "high"),
        ({"probability": 0.95}, "medium"),
        ({"probability": 0.95, "is_shared": True}, "high"),
        ({"is_certain": False}, "medium"),
        ({"has_new_files": True}, "medium"),
    ],
)
def test_confidence(fields, confidence):
    assert decide(evidence_of(FELL | fields)).confidence == confidence


@pytest.mark.parametrize(
    ("part", "confidence"), [("tools", "medium"), ("system", "low"), ("user message", "low")]
)
def test_an_upgrade_is_in_doubt_where_data_could_be_the_cause(part, confidence):
    edited = {"edited_parts": [Difference(1, part, "old", "new")]}
    assert decide(evidence_of(EDIT | UPGRADED | edited)).confidence == confidence
