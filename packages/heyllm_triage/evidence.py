"""All that is known about one red. Experiments fill it in, and `decision` reads nothing else.

Until its experiment is made, a field has a default under which no row that needs it holds.
"""

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from heyllm_core.experiments.requests import Difference
from heyllm_core.experiments.sequential import Cause
from heyllm_core.experiments.services import Pair
from heyllm_core.model.calls import TOOL_RESULT


class Files(enum.Enum):
    """Those behind a provider that is the user's own code, against those of a recorded pass."""

    SAME = enum.auto()  # or it has none
    CHANGED = enum.auto()
    UNKNOWN = enum.auto()


class FailedBy(enum.Enum):
    CHECKS = enum.auto()
    JUDGE = enum.auto()  # steadily


class PoolFinding(enum.Enum):
    """What a pool has shown, where that is neither an edit nor a drift of the model."""

    NEW_PROVIDER = enum.auto()
    JUDGE = enum.auto()
    MODEL_OR_JUDGE = enum.auto()
    UNEXPLAINED = enum.auto()


@dataclass
class Evidence:
    problem: str = ""  # why an experiment could not be finished

    ruling: str = ""  # the gate's, in a layer that it weighs
    gate_said: str = ""

    # The case, beside the version that last passed, which is called its reference.
    reference: str = ""  # its name; empty if there is none
    why_no_reference: str = ""
    may_never_have_passed: bool = False  # nothing records a pass of the reference
    is_checkout: bool = False  # the reference is a commit, whose own code can run
    is_stale: bool = False  # yet another version has passed since
    lacks_old_checks: bool = False  # the npm tool kept none
    lacks_frozen_output: bool = False  # for its judge
    has_stand_ins: bool = False  # for personal data, in its frozen output
    has_frozen_answer: bool = False  # of a server
    new_providers: Sequence[str] = ()
    keeps_its_model: bool = False  # only other settings of those providers are new
    has_new_masked_setting: bool = False
    edits: Sequence[str] = ()
    edited_checks: Sequence[str] = ()
    has_new_tooling: bool = False  # the code or variables of a $check, or a price
    has_new_check_code: bool = False  # that, or a reducer
    has_unchanged_check_function: bool = False
    can_run_old_version: bool = True
    may_have_run_todays_code: bool = False  # even in the checkout
    has_new_judged_text: bool = False  # which comes from a row or a ref
    sees_the_model: bool = True  # false for a server without a tap
    is_unwatched_endpoint: bool = False
    is_own_code: bool = False  # its subject is a function, a command or an endpoint
    is_only_judged: bool = False  # it has no subject, but a written text
    is_judge_untrusted: bool = False
    grader: str = "judge"  # the role of the one that failed it
    subject_files: Files = Files.SAME
    grader_files: Files = Files.SAME

    # A tapped app, on the replies in its baseline.
    is_app: bool = False
    why_forbidden: str = ""  # to run it again
    has_unlisted_hosts: bool = False
    has_crashed: bool = False
    has_new_files: bool = False
    lacks_old_files: bool = False  # nothing tells whether they are new, and its case is the same
    has_changed_itself: bool = True  # its files, its case, or how it is started
    old_code_does_the_same: bool = False
    old_code_is_unharmed: bool = False  # by what its services answer today
    other_model: Difference | None = None  # that it asks for
    edited_parts: Sequence[Difference] = ()  # of its requests
    got_the_old_replies: bool = False  # in the run itself
    is_red_on_old_replies: bool = False
    judge_fails_old_replies: bool = False
    is_repeatable: bool = True  # it does the same when it gets the run's own replies again
    unmade_calls: Sequence[int] = ()
    obstacles: Sequence[str] = ()  # to putting the old parts back
    leftovers: Sequence[str] = ()  # what differs in its requests, and is not put back
    lacks_old_layout: bool = False
    cannot_send_old_case: bool = False  # an edited request to a server

    # What a tapped app depends on.
    guilty_answers: Sequence[Pair] = ()  # of services; it passes with the old ones
    may_be_a_service: bool = False  # one answers otherwise, and nothing has ruled that out
    outage: str = ""  # the service that was down in the run itself
    is_started_otherwise: bool = False
    new_packages: Mapping[str, tuple[str, str]] = field(default_factory=dict)  # both versions

    # The frozen output.
    old_checks: FailedBy | None = None
    fails_new_checks: bool = False

    # The probes of the case, or of its pool.
    cause: Cause | None = None
    probability: float = 1.0
    is_shared: bool = False  # the cause is that of its pool
    is_certain: bool = True  # false where something besides its own probes leaves a doubt
    pool: PoolFinding | None = None
    rate: tuple[float, float, float] = (0, 0, 0)  # of today's version, with its interval
    is_cached: bool = False
    fell_only_in_part: bool = False
    was_put_back: bool = True  # in nearly all the probes of the old version that failed
    met_provider_errors: bool = False  # in many of the probes that failed

    # The cases around it.
    others_may_have_fallen: bool = False
    others_held_steady: bool = False  # under the new provider
    others_fail_old_replies: bool = False
    others_drifted: bool = False
    judge_fell_on_others: bool = False
    past_may_flatter: bool = False
    lacks_usual_rate: bool = False

    # A simulated user. `cause` is then that on the frozen turns.
    lacks_frozen_turns: bool = False
    cause_on_new_turns: Cause | None = None
    has_new_simulator: bool = False

    # A judge's context that comes from the run.
    left_its_context: bool = False  # which is as it was
    has_new_context: bool = False
    has_new_tool_calls: bool = False
    old_answer_holds: bool | None = None  # on today's context

    # Where it goes wrong inside an app.
    guilty_parts: Sequence[Difference] = ()
    drifted_call: int = 0
    drifted_relays: Sequence[str] = ()  # their paths

    @property
    def may_run_again(self) -> bool:
        return not self.why_forbidden

    @property
    def fails_without_the_model(self) -> bool:
        """Whether the app is red although the model said what it said in a pass."""
        if not self.may_run_again:
            return self.got_the_old_replies
        # Old replies need not fit new requests, unless only a tool's result is new in them.
        old_replies_fit = self.got_the_old_replies or self.only_tool_results_differ
        return self.judge_fails_old_replies or (self.is_red_on_old_replies and old_replies_fit)

    @property
    def only_tool_results_differ(self) -> bool:
        return all(each.part.startswith(TOOL_RESULT) for each in self.edited_parts)

    @property
    def only_its_form_differs(self) -> bool:
        """Whether the requests differ, and in no text that the app's data could have filled."""
        parts = {each.part for each in self.edited_parts}
        return bool(parts) and parts <= {"tools", "params", "layout"}

    @property
    def is_the_users(self) -> bool:
        """Whether something of the user's has changed that could be the cause."""
        is_cleared = self.old_code_does_the_same or bool(self.guilty_answers)
        return self.has_changed_itself and not is_cleared

    @property
    def is_the_packages(self) -> bool:
        """Whether they are all that is known to have changed around the app."""
        return bool(self.new_packages) and not self.is_the_users

    @property
    def meets_a_conflict(self) -> bool:
        return any(each.new.get("status") == 409 for each in self.guilty_answers)

    @property
    def is_refused(self) -> bool:
        return any(each.new.get("status") in (401, 403) for each in self.guilty_answers)

    @property
    def has_known_pass(self) -> bool:
        return bool(self.reference) and not self.may_never_have_passed
