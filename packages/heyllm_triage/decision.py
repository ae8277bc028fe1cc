"""Turns the evidence about one red into a verdict. It is pure: the first row that holds decides."""

import enum
from collections.abc import Callable, Collection
from typing import NamedTuple

from heyllm_core.experiments.sequential import SURE, Cause
from heyllm_core.model.weighing import BLOCKING, Ruling
from heyllm_triage.evidence import Evidence, FailedBy, Files, PoolFinding


class Blame(enum.StrEnum):
    """A verdict, as the stream has it."""

    FLAKY = "flaky"
    YOUR_CHANGE = "your-change"
    MODEL_DRIFT = "model-drift"
    JUDGE_DRIFT = "judge-drift"
    SERVICE_CHANGED = "service-changed"
    CONFIG_CHANGED = "config-changed"
    NO_SNAPSHOT = "no-snapshot"
    INCONCLUSIVE = "inconclusive"


class Reason(enum.Enum):
    """Which row decided. `wording` has a sentence for each."""

    EXCUSED = enum.auto()
    KNOWN = enum.auto()
    UNFINISHED = enum.auto()
    NEW_CONTEXT = enum.auto()
    NEW_PROVIDER = enum.auto()
    UNREPEATABLE = enum.auto()
    WAS_DOWN = enum.auto()
    REFUSED = enum.auto()
    SERVICE = enum.auto()
    APP_CODE = enum.auto()
    PACKAGES = enum.auto()
    OUTSIDE = enum.auto()
    FORBIDDEN = enum.auto()
    NEW_TOOLING = enum.auto()
    UNSTEADY_CHECK = enum.auto()
    NEW_REDUCER = enum.auto()
    NEW_CHECKS = enum.auto()
    NO_REFERENCE = enum.auto()
    UNTRUSTED_JUDGE = enum.auto()
    BEHIND_A_SERVER = enum.auto()
    NO_ANSWER = enum.auto()
    SINCE_PROVIDER = enum.auto()
    UNEXPLAINED = enum.auto()
    MODEL_OR_JUDGE = enum.auto()
    EDIT_ON_TURNS = enum.auto()
    NEW_SIMULATOR = enum.auto()
    NEW_TURNS = enum.auto()
    BLOCKED = enum.auto()
    CHANCE = enum.auto()
    NEW_JUDGED_TEXT = enum.auto()
    EDIT = enum.auto()
    NO_OLD_CODE = enum.auto()
    NO_OLD_CHECKS = enum.auto()
    WITH_THE_OTHERS = enum.auto()
    TODAYS_CODE = enum.auto()
    ENDPOINT = enum.auto()
    NOT_PUT_BACK = enum.auto()
    LEFTOVERS = enum.auto()
    NO_OLD_REQUEST = enum.auto()
    OUTAGE = enum.auto()
    MASKED_SETTING = enum.auto()
    NEW_FILES = enum.auto()
    UNKNOWN_FILES = enum.auto()
    JUDGE_DRIFT = enum.auto()
    NO_OLD_TURNS = enum.auto()
    BRITTLE_APP = enum.auto()
    MODEL_DRIFT = enum.auto()


class Doubt(enum.Enum):
    """What the evidence could not rule out. Any of them makes the confidence low."""

    STALE = enum.auto()
    ALSO_EDITED = enum.auto()
    SAME_MODEL = enum.auto()
    NO_FALL = enum.auto()
    NEW_CREDENTIAL = enum.auto()
    OLD_CONTEXT = enum.auto()
    JUDGE_FELL = enum.auto()
    MAY_HAVE_FALLEN = enum.auto()
    UNKNOWN_RATE = enum.auto()
    UNWATCHED_CODE = enum.auto()
    NO_OLD_CHECKS = enum.auto()
    JUDGE_UNTESTED = enum.auto()
    NO_OLD_LAYOUT = enum.auto()
    NO_BASELINE = enum.auto()
    FLATTERING_PAST = enum.auto()
    UNKNOWN_CODE = enum.auto()
    STAND_INS = enum.auto()
    OTHER_CONTEXT = enum.auto()
    MAY_BE_CHANCE = enum.auto()
    SERVICE_TOO = enum.auto()
    UNLISTED_HOST = enum.auto()
    NEW_SERVICES = enum.auto()
    OWN_WRITE = enum.auto()
    MAY_BE_DATA = enum.auto()


class Verdict(NamedTuple):
    blame: Blame
    reason: Reason
    doubts: tuple[Doubt, ...]
    confidence: str


Holds = Callable[[Evidence], object]


def _edit(e: Evidence) -> bool:
    """Only today's version has fallen."""
    return e.cause is Cause.EDIT


def _fell(e: Evidence) -> bool:
    """Today's version has fallen, and so has the old one if that could be asked."""
    return e.cause is Cause.DRIFT and e.pool is None


def _judge_fell(e: Evidence) -> bool:
    is_shown = e.old_checks is FailedBy.JUDGE or e.pool is PoolFinding.JUDGE
    return is_shown or (_fell(e) and e.is_only_judged)


def _fell_with_a_reference(e: Evidence) -> bool:
    """A pool can also show a drift for a case that has no pass of its own."""
    return _fell(e) and (e.has_known_pass or not e.is_shared)


def _never_passed(e: Evidence) -> bool:
    return _fell(e) and not e.is_shared and not e.has_known_pass


R, B = Reason, Blame
# fmt: off
TABLE: list[tuple[Holds, Reason, Blame]] = [
    (lambda e: e.ruling == Ruling.CHANCE and e.outage,      R.WAS_DOWN,        B.SERVICE_CHANGED),
    (lambda e: e.ruling == Ruling.CHANCE,                   R.EXCUSED,         B.FLAKY),
    (lambda e: e.ruling == Ruling.KNOWN,                    R.KNOWN,           B.NO_SNAPSHOT),
    (lambda e: e.problem,                                   R.UNFINISHED,      B.INCONCLUSIVE),
    (lambda e: e.old_answer_holds is False,                 R.NEW_CONTEXT,     B.YOUR_CHANGE),

    # Evidence that takes no call to the model.
    (lambda e: e.new_providers,                             R.NEW_PROVIDER,    B.CONFIG_CHANGED),
    (lambda e: not e.is_repeatable,                         R.UNREPEATABLE,    B.INCONCLUSIVE),
    (lambda e: e.is_refused,                                R.REFUSED,         B.INCONCLUSIVE),
    (lambda e: e.guilty_answers,                            R.SERVICE,         B.SERVICE_CHANGED),
    (lambda e: e.fails_without_the_model and e.is_the_users, R.APP_CODE,       B.YOUR_CHANGE),
    (lambda e: e.fails_without_the_model and e.is_the_packages,
                                                            R.PACKAGES,        B.YOUR_CHANGE),
    (lambda e: e.fails_without_the_model,                   R.OUTSIDE,         B.INCONCLUSIVE),
    (lambda e: not e.may_run_again,                         R.FORBIDDEN,       B.INCONCLUSIVE),
    (lambda e: e.old_checks is FailedBy.CHECKS and e.has_new_tooling,
                                                            R.NEW_TOOLING,     B.YOUR_CHANGE),
    (lambda e: e.old_checks is FailedBy.CHECKS and e.has_unchanged_check_function,
                                                            R.UNSTEADY_CHECK,  B.INCONCLUSIVE),
    (lambda e: e.old_checks is FailedBy.CHECKS,             R.NEW_REDUCER,     B.YOUR_CHANGE),
    (lambda e: e.fails_new_checks,                          R.NEW_CHECKS,      B.YOUR_CHANGE),
    (lambda e: not e.reference and (e.is_judge_untrusted or not e.sees_the_model),
                                                            R.NO_REFERENCE,    B.NO_SNAPSHOT),
    (lambda e: e.is_judge_untrusted and not _judge_fell(e), R.UNTRUSTED_JUDGE, B.INCONCLUSIVE),
    (lambda e: not e.sees_the_model and not _judge_fell(e) and e.has_frozen_answer,
                                                            R.BEHIND_A_SERVER, B.INCONCLUSIVE),
    (lambda e: not e.sees_the_model and not _judge_fell(e), R.NO_ANSWER,       B.NO_SNAPSHOT),

    # Its pool fell, but neither by an edit nor surely by a drift.
    (lambda e: e.pool is PoolFinding.NEW_PROVIDER,          R.SINCE_PROVIDER,  B.CONFIG_CHANGED),
    (lambda e: e.pool is PoolFinding.UNEXPLAINED,           R.UNEXPLAINED,     B.INCONCLUSIVE),
    (lambda e: e.pool is PoolFinding.MODEL_OR_JUDGE,        R.MODEL_OR_JUDGE,  B.INCONCLUSIVE),

    # Today's version passes at a real rate, though perhaps not on a simulated user's new turns.
    (lambda e: e.cause_on_new_turns is Cause.EDIT,          R.EDIT_ON_TURNS,   B.YOUR_CHANGE),
    (lambda e: e.cause_on_new_turns is Cause.DRIFT and e.has_new_simulator,
                                                            R.NEW_SIMULATOR,   B.CONFIG_CHANGED),
    (lambda e: e.cause_on_new_turns is Cause.DRIFT,         R.NEW_TURNS,       B.INCONCLUSIVE),
    (lambda e: e.cause is Cause.CHANCE and e.ruling in BLOCKING,
                                                            R.BLOCKED,         B.INCONCLUSIVE),
    (lambda e: e.cause is Cause.CHANCE and e.outage,        R.WAS_DOWN,        B.SERVICE_CHANGED),
    (lambda e: e.cause is Cause.CHANCE,                     R.CHANCE,          B.FLAKY),

    # It has fallen, and the old version still passes.
    (lambda e: _edit(e) and e.has_new_judged_text,          R.NEW_JUDGED_TEXT, B.INCONCLUSIVE),
    (lambda e: _edit(e) and e.is_the_packages,              R.PACKAGES,        B.YOUR_CHANGE),
    (lambda e: _edit(e) and not e.is_the_users,             R.OUTSIDE,         B.INCONCLUSIVE),
    (_edit,                                                 R.EDIT,            B.YOUR_CHANGE),

    # It has fallen, and no old version passes. That is a drift only if nothing else can be it.
    (lambda e: _never_passed(e) and not e.edits,            R.NO_REFERENCE,    B.NO_SNAPSHOT),
    (lambda e: _fell_with_a_reference(e) and not e.can_run_old_version,
                                                            R.NO_OLD_CODE,     B.INCONCLUSIVE),
    (lambda e: _fell_with_a_reference(e) and e.has_new_check_code and not e.is_checkout,
                                                            R.NO_OLD_CHECKS,   B.INCONCLUSIVE),
    (_never_passed,                                         R.NO_REFERENCE,    B.NO_SNAPSHOT),
    (lambda e: _fell(e) and e.others_drifted and not e.reference,
                                                            R.WITH_THE_OTHERS, B.MODEL_DRIFT),
    (lambda e: _fell(e) and e.may_have_run_todays_code,     R.TODAYS_CODE,     B.INCONCLUSIVE),
    (lambda e: _fell(e) and e.is_unwatched_endpoint,        R.ENDPOINT,        B.INCONCLUSIVE),
    (lambda e: _fell(e) and not e.was_put_back,             R.NOT_PUT_BACK,    B.INCONCLUSIVE),
    (lambda e: _fell(e) and e.leftovers,                    R.LEFTOVERS,       B.INCONCLUSIVE),
    (lambda e: _fell(e) and e.cannot_send_old_case,         R.NO_OLD_REQUEST,  B.INCONCLUSIVE),
    (lambda e: _fell(e) and e.met_provider_errors,          R.OUTAGE,          B.INCONCLUSIVE),
    (lambda e: (_fell(e) or _judge_fell(e)) and e.has_new_masked_setting,
                                                            R.MASKED_SETTING,  B.CONFIG_CHANGED),
    (lambda e: _files_of_the_fallen(e) is Files.CHANGED,    R.NEW_FILES,       B.INCONCLUSIVE),
    (lambda e: _files_of_the_fallen(e) is Files.UNKNOWN,    R.UNKNOWN_FILES,   B.INCONCLUSIVE),
    (_judge_fell,                                           R.JUDGE_DRIFT,     B.JUDGE_DRIFT),
    (lambda e: _fell(e) and e.lacks_frozen_turns,           R.NO_OLD_TURNS,    B.INCONCLUSIVE),
    (lambda e: _fell(e) and e.others_fail_old_replies,      R.BRITTLE_APP,     B.INCONCLUSIVE),
    (_fell,                                                 R.MODEL_DRIFT,     B.MODEL_DRIFT),
]

_DRIFTS = (R.MODEL_DRIFT, R.JUDGE_DRIFT)
_OF_AN_APP = (R.APP_CODE, R.EDIT, R.PACKAGES)
_ON_OLD_OUTPUT = (R.APP_CODE, R.NEW_TOOLING, R.NEW_REDUCER, R.NEW_CHECKS, R.JUDGE_DRIFT)
DOUBTS: list[tuple[Doubt, Collection[Reason], Holds]] = [
    (Doubt.STALE,            [R.NEW_PROVIDER],   lambda e: e.is_stale),
    (Doubt.STALE,            _DRIFTS,            lambda e: _fell(e) and e.is_stale),
    (Doubt.ALSO_EDITED,      [R.NEW_PROVIDER],   lambda e: e.edits),
    (Doubt.SAME_MODEL,       [R.NEW_PROVIDER],   lambda e: e.keeps_its_model),
    (Doubt.NO_FALL,          [R.NEW_PROVIDER],   lambda e: e.others_held_steady),
    (Doubt.NEW_CREDENTIAL,   [R.MASKED_SETTING], lambda e: True),
    (Doubt.OLD_CONTEXT,      [R.NEW_CONTEXT],    lambda e: True),
    (Doubt.JUDGE_FELL,       [R.NEW_CHECKS],     lambda e: e.judge_fell_on_others),
    (Doubt.MAY_HAVE_FALLEN,  [R.CHANCE],         lambda e: e.others_may_have_fallen),
    (Doubt.UNKNOWN_RATE,     [R.CHANCE],         lambda e: e.lacks_usual_rate),
    (Doubt.UNWATCHED_CODE,   _DRIFTS,            lambda e: _fell(e) and e.is_own_code),
    (Doubt.NO_OLD_CHECKS,    _DRIFTS,            lambda e: _fell(e) and e.lacks_old_checks),
    (Doubt.JUDGE_UNTESTED,   [R.MODEL_DRIFT],    lambda e: e.lacks_frozen_output),
    (Doubt.NO_OLD_LAYOUT,    [R.MODEL_DRIFT],    lambda e: e.lacks_old_layout and e.has_new_files),
    (Doubt.NO_BASELINE,      [R.EDIT],           lambda e: not e.edits),
    (Doubt.NO_BASELINE,      [R.SINCE_PROVIDER], lambda e: not e.reference),
    (Doubt.NO_BASELINE,      [*_DRIFTS, R.WITH_THE_OTHERS],
                                                 lambda e: _fell(e) and not e.has_known_pass),
    (Doubt.FLATTERING_PAST,  [R.MODEL_DRIFT],    lambda e: e.is_shared and e.past_may_flatter),
    (Doubt.UNKNOWN_CODE,     [R.APP_CODE, R.EDIT],
                                                 lambda e: e.lacks_old_files and e.edited_parts
                                                 and e.only_tool_results_differ),
    (Doubt.MAY_BE_CHANCE,    [R.WAS_DOWN],       lambda e: True),
    (Doubt.SERVICE_TOO,      _OF_AN_APP,         lambda e: e.may_be_a_service),
    (Doubt.UNLISTED_HOST,    _OF_AN_APP,         lambda e: e.has_unlisted_hosts
                                                 and not e.may_run_again),
    (Doubt.NEW_SERVICES,     [R.SERVICE],        lambda e: e.is_started_otherwise),
    (Doubt.OWN_WRITE,        [R.SERVICE],        lambda e: e.meets_a_conflict),
    (Doubt.MAY_BE_DATA,      [R.PACKAGES],       lambda e: not e.only_its_form_differs),
    (Doubt.STAND_INS,        _ON_OLD_OUTPUT,     lambda e: e.has_stand_ins),
    (Doubt.OTHER_CONTEXT,    list(Reason),       lambda e: e.old_answer_holds),
]
# fmt: on


def _files_of_the_fallen(e: Evidence) -> Files:
    """Even a checkout proves nothing here, since it may have run today's installed code."""
    if _judge_fell(e):
        return e.grader_files
    return e.subject_files if _fell(e) else Files.SAME


def decide(evidence: Evidence) -> Verdict | None:
    """None while it takes a further experiment."""
    for holds, reason, blame in TABLE:
        if holds(evidence):
            doubts = tuple(
                d for d, reasons, is_so in DOUBTS if reason in reasons and is_so(evidence)
            )
            return Verdict(blame, reason, doubts, _confidence(evidence, blame, bool(doubts)))
    return None


def _confidence(e: Evidence, blame: Blame, has_doubts: bool) -> str:
    if has_doubts or blame in (Blame.INCONCLUSIVE, Blame.NO_SNAPSHOT):
        return "low"
    # An app's new code may stumble over replies of a kind that the baseline does not hold.
    is_hedged = blame in (Blame.MODEL_DRIFT, Blame.SERVICE_CHANGED) and e.has_new_files
    # The old packages were not run.
    is_hedged |= blame is Blame.YOUR_CHANGE and e.is_the_packages
    is_sure = e.is_certain and (e.is_shared or e.probability >= SURE)
    return "high" if is_sure and not is_hedged else "medium"
