"""Puts a verdict into words."""

from collections.abc import Callable, Sequence

from heyllm_core.experiments.requests import Difference
from heyllm_core.experiments.sequential import Cause
from heyllm_core.experiments.services import Pair
from heyllm_core.model.calls import TOOL_RESULT
from heyllm_core.text.display import some
from heyllm_triage.decision import Blame, Doubt, Reason, Verdict
from heyllm_triage.evidence import Evidence

_LESS_OFTEN = "it passes less often than it did"
_GROUP_FELL = "its group passes less often than it did"
_FROZEN_TURNS = "the subject still passes the frozen turns"
_SAME_CHECKS = "the output that once passed now fails the same"
_USE_GIT = "a baseline cannot run the old code; set settings.triage.source to git"
_NOTHING = ("", "[]", "{}", "null", "None", '""')
_OF_AN_UPGRADE = (Blame.YOUR_CHANGE, Blame.CONFIG_CHANGED, Blame.INCONCLUSIVE)
_NOUNS = {"system": "system prompt", "params": "parameters", "layout": "layout of the messages"}


def reason_in_words(verdict: Verdict, evidence: Evidence) -> str:
    sentence = _REASONS[verdict.reason]
    said = [sentence if isinstance(sentence, str) else sentence(evidence)]
    if verdict.reason is not Reason.NEW_CONTEXT:
        said += _about_its_context(verdict, evidence)
    if (
        evidence.new_packages
        and verdict.reason is not Reason.PACKAGES
        and verdict.blame in _OF_AN_UPGRADE
    ):
        said.append(f"packages changed too: {upgrades_in(evidence)}")
    return "; ".join([*said, *(_DOUBTS[doubt] for doubt in verdict.doubts)])


def noun_for(part: str) -> str:
    return _NOUNS.get(part, part)


def tool_in(difference: Difference) -> str:
    return difference.part.removeprefix(TOOL_RESULT).partition(" (")[0]


def _about_its_context(verdict: Verdict, e: Evidence) -> list[str]:
    is_the_subjects = verdict.blame not in (Blame.JUDGE_DRIFT, Blame.CONFIG_CHANGED)
    if e.left_its_context and is_the_subjects:
        return ["the context is as it was, so the answer left its context"]
    if not e.has_new_context or e.old_answer_holds:
        return []
    return ["the context changed" + ", and so did the tool calls" * e.has_new_tool_calls]


def _new_provider(e: Evidence) -> str:
    if model := e.other_model:
        return f"the app now asks for the model {model.now}, and not for {model.then}"
    what = " and the ".join(e.new_providers).replace("subject", "model or its settings")
    return f"the {what} changed since {e.reference}"


def _app_code(e: Evidence) -> str:
    if e.is_red_on_old_replies and e.edited_parts and e.only_tool_results_differ:
        return "it is red on the old replies, and a tool's result differs"
    if e.unmade_calls and not e.edited_parts:
        how = "crashes" if e.has_crashed else "stops"
        return f"it {how} before call {e.unmade_calls[0]}, even on the old replies"
    cause = "so the cause is the code after the model"
    cause += f", or the checks; changed: {some(e.edited_checks)}" if e.edited_checks else ""
    if not e.may_run_again:
        return f"it sent and got the same as then, {cause}"
    if e.judge_fails_old_replies:
        return f"the judge fails what the app makes of the old replies, {cause}"
    if e.edited_parts:
        return f"the model said the same as then, {cause}"
    how = "crashes" if e.has_crashed else "is red"
    return f"it sends the same requests, and {how} on the old replies, {cause}"


def _what_differs(e: Evidence) -> str:
    parts = _all_described(e.guilty_parts or e.edited_parts)
    what = parts or "it is red even on the old replies"
    why = "no file of the project changed"
    if e.old_code_does_the_same:
        why = "the code that passed now does the same"
    return f"{what}, but {why}"


def _outside(e: Evidence) -> str:
    return f"{_what_differs(e)}, so look at data, services, embeddings, packages and state"


def _answers(e: Evidence) -> str:
    def described(pair: Pair) -> str:
        call, was = pair.new, pair.old.get("status")
        asked = f"{call['method']} {call['path']}"
        service = f"the service {call['service']}"
        if "error" in call:
            return f"{service} is down ({asked}: {call['error']})"
        if call.get("status") == was:
            return f"{service} now gives another answer to {asked}"
        return f"{service} now answers {asked} with HTTP {call.get('status')}, not {was}"

    first = {each.new["service"]: each for each in reversed(e.guilty_answers)}
    return ", and ".join(map(described, reversed(first.values())))


def upgrades_in(e: Evidence) -> str:
    return some([f"{name} from {old} to {new}" for name, (old, new) in e.new_packages.items()])


def _packages(e: Evidence) -> str:
    return f"{_what_differs(e)}, so it comes from the packages, which changed: {upgrades_in(e)}"


def _new_checks(e: Evidence) -> str:
    what = "on the old replies it" if e.is_app else "the output that once passed"
    return f"{what} fails today's checks; changed: {some(e.edited_checks)}"


def _no_reference(e: Evidence) -> str:
    why = f"it is the same at {e.reference}, and has no recorded pass"
    if not e.reference:
        why = f"there is no baseline, and {e.why_no_reference}"
    elif e.edits:
        why = f"it fails at {e.reference} too, and nothing records a pass there"
    return f"nothing to compare with: {why}"


def _chance(e: Evidence) -> str:
    rate, low, high = e.rate
    if e.cause_on_new_turns is Cause.CHANCE:
        return "it passes the frozen turns, and those of this run at times"
    if e.is_cached and rate == 1:
        return "the cached reply is red, but every new one passed; run it without --changed-only"
    return f"today's inputs passed {rate:.0%} of the probes (95% interval {low:.0%} to {high:.0%})"


def _edit(e: Evidence) -> str:
    if e.guilty_parts:
        parts = _all_described(e.guilty_parts)
        return f"{parts}; it passes with the old part put back"
    said = f"the version in {e.reference} still passes, and today's does not"
    if e.is_shared:
        said = "its group passes less often than the old version still does"
    return f"{said}; changed: {some(e.edits)}" if e.edits else said


def _all_described(differences: Sequence[Difference]) -> str:
    return " and ".join(list(dict.fromkeys(map(_described, differences)))[:3])


def _described(difference: Difference) -> str:
    if not difference.part.startswith(TOOL_RESULT):
        return f"call {difference.call}: the {noun_for(difference.part)} changed"
    what = "nothing" if difference.now.strip() in _NOTHING else "something else"
    return f"call {difference.call}: `{tool_in(difference)}` now returns {what}"


def _no_old_code(e: Evidence) -> str:
    if e.is_app:
        return f"{_LESS_OFTEN}, but the old parts cannot be put back: {some(e.obstacles)}"
    return f"{_LESS_OFTEN}, but the provider's own code changed, and {_USE_GIT}"


def _judge_drift(e: Evidence) -> str:
    if e.grader == "embedder":
        return "the embedder now finds the output that once passed too far from its text"
    return "under the same rubric, the judge now fails the output that it once passed"


def _model_drift(e: Evidence) -> str:
    how = "pass far less often than they did" if e.fell_only_in_part else "now fail"
    said = [f"the inputs that last passed {how}{' too' if e.edits else ', unchanged'}"]
    if e.is_shared:
        said = ["the inputs of its group that last passed now pass less often"]
    if e.drifted_call:
        said.insert(0, f"call {e.drifted_call}: the model now goes wrong here")
    if e.drifted_relays:
        said.insert(0, f"it passes with the old answers to {some(e.drifted_relays)}")
    if e.has_new_files:
        said.append("files of the project changed too, but the app still passes on the old replies")
    return "; ".join(said)


_REASONS: dict[Reason, str | Callable[[Evidence], str]] = {
    Reason.EXCUSED: lambda e: e.gate_said,
    Reason.KNOWN: lambda e: e.gate_said,
    Reason.UNFINISHED: lambda e: e.problem,
    Reason.NEW_CONTEXT: "the context changed, and the answer that passed fails on it",
    Reason.NEW_PROVIDER: _new_provider,
    Reason.UNREPEATABLE: "run again on the replies of this very run, the app does not do what it "
    "did, so no probe can be trusted; it may keep state, or need an earlier case",
    Reason.APP_CODE: _app_code,
    Reason.OUTSIDE: _outside,
    Reason.FORBIDDEN: lambda e: f"a probe would tell, but {e.why_forbidden}",
    Reason.WAS_DOWN: lambda e: f"it failed while the service {e.outage} was down, and passes now",
    Reason.REFUSED: lambda e: f"{_answers(e)}; its key may have run out, or be another one here",
    Reason.SERVICE: lambda e: f"{_answers(e)}; today's app passes with the old answer",
    Reason.PACKAGES: _packages,
    Reason.NEW_TOOLING: f"{_SAME_CHECKS} checks, so what they use has changed: the code or the "
    "variables of a $check, or a price",
    Reason.UNSTEADY_CHECK: f"the model is not at fault: {_SAME_CHECKS} $check. Its file has not "
    "changed, so something that it imports or asks has, or it is not deterministic",
    Reason.NEW_REDUCER: f"{_SAME_CHECKS} checks, so the reducer changed",
    Reason.NEW_CHECKS: _new_checks,
    Reason.NO_REFERENCE: _no_reference,
    Reason.UNTRUSTED_JUDGE: "the judge cannot be trusted here; see `heyllm doctor`",
    Reason.BEHIND_A_SERVER: "the judge is not at fault, but whether the app's code or a model "
    "behind it is cannot be told from outside; test that model in an llm layer",
    Reason.NO_ANSWER: lambda e: f"{e.reference} holds no answer to compare with",
    Reason.SINCE_PROVIDER: "its group passes less often since a provider changed",
    Reason.UNEXPLAINED: f"{_GROUP_FELL}, but the probes did not show whose fault that is",
    Reason.MODEL_OR_JUDGE: f"{_GROUP_FELL}, and the judge fails some of the outputs that it once "
    "passed, so either the model or the judge may have drifted",
    Reason.EDIT_ON_TURNS: lambda e: (
        f"only the old version passes what the simulated user said; changed: {some(e.edits)}"
    ),
    Reason.NEW_SIMULATOR: f"the simulated user changed, and {_FROZEN_TURNS}",
    Reason.NEW_TURNS: f"{_FROZEN_TURNS}, but the simulated user said something new, which it "
    "steadily fails; make that talk a case of its own",
    Reason.BLOCKED: lambda e: (
        f"{e.gate_said}; but it passes at times, so the probes did not show whose fault that is"
    ),
    Reason.CHANCE: _chance,
    Reason.NEW_JUDGED_TEXT: "the judged text changed, and the judge still passes the old one; why "
    "the text changed cannot be told from here",
    Reason.EDIT: _edit,
    Reason.NO_OLD_CODE: _no_old_code,
    Reason.NO_OLD_CHECKS: f"{_LESS_OFTEN}, but the code of a reducer or a $check changed, and "
    f"{_USE_GIT}",
    Reason.WITH_THE_OTHERS: "the other cases of this app now pass less often with their old "
    "requests",
    Reason.TODAYS_CODE: "the old version fails too, but its exec: ref may have imported today's "
    "code even in the checkout, as after `pip install -e`",
    Reason.ENDPOINT: "the endpoint passes less often on inputs that have not changed, but whether "
    "its code or a model behind it is at fault cannot be told from outside",
    Reason.NOT_PUT_BACK: "it fails with the old parts too, but they could not always be put back, "
    "since the live requests were too unlike the old ones",
    Reason.LEFTOVERS: lambda e: (
        f"{_LESS_OFTEN}, but its old requests cannot be put back whole: {some(e.leftovers)}"
    ),
    Reason.NO_OLD_REQUEST: f"{_LESS_OFTEN}, but the case was edited, and the old request to a "
    "server cannot be sent again",
    Reason.OUTAGE: "the provider answered some calls of the failed probes with an error, and the "
    "app may answer otherwise after one; triage again once the provider is steady",
    Reason.MASKED_SETTING: f"{_LESS_OFTEN}, and a masked value in a provider's address or headers "
    "has changed",
    Reason.NEW_FILES: f"{_LESS_OFTEN}, but a provider is your own code, and files of the project "
    "have changed since it passed; undo that to rule it out, or name the files that it reads under "
    "`watch`",
    Reason.UNKNOWN_FILES: f"{_LESS_OFTEN}, but a provider is your own code, and nothing records "
    "the files that it passed with; that takes one passing run here",
    Reason.JUDGE_DRIFT: _judge_drift,
    Reason.NO_OLD_TURNS: "it steadily fails what the simulated user said, and no earlier turns are "
    "frozen to tell whether the subject or the simulator changed",
    Reason.BRITTLE_APP: f"{_LESS_OFTEN}, but the app now fails the old replies of other cases, so "
    "it may be failing new ones too",
    Reason.MODEL_DRIFT: _model_drift,
}

_DOUBTS = {
    Doubt.STALE: "another version has passed since, which is not frozen",
    Doubt.ALSO_EDITED: "the case was edited too, which may be the cause; undo one of the two to "
    "tell",
    Doubt.SAME_MODEL: "it is the same model, and its old settings were not tried, so it may have "
    "drifted",
    Doubt.NO_FALL: "the cases around it pass about as often as before, so this red may be chance",
    Doubt.NEW_CREDENTIAL: "if that is only a new credential, the model may have drifted",
    Doubt.OLD_CONTEXT: "the model was not asked with the old context, so it may have drifted too",
    Doubt.JUDGE_FELL: "the judge fails other outputs that it once passed, so it may have drifted "
    "instead",
    Doubt.MAY_HAVE_FALLEN: "the cases around it pass less often than they did, which may be more "
    "than chance",
    Doubt.UNKNOWN_RATE: "its usual rate is unknown, so a partial fall is not ruled out; "
    "`heyllm record` takes the rate of each new or changed case",
    Doubt.UNWATCHED_CODE: "the provider is your own code, whose packages and ignored files are not "
    "watched",
    Doubt.NO_OLD_CHECKS: "the npm tool's baseline has no checks, so an edit to them is not ruled "
    "out",
    Doubt.JUDGE_UNTESTED: "without a frozen output, the judge is not ruled out",
    Doubt.NO_OLD_LAYOUT: "its baseline lacks the roles and order of the old messages, so an edit "
    "to those is not ruled out; `heyllm record --always LAYER` records them",
    Doubt.NO_BASELINE: "it has no baseline of its own",
    Doubt.FLATTERING_PAST: "hardly any of its cases failed when they were recorded, so if you "
    "removed or rewrote those that did, this may be their usual rate",
    Doubt.UNKNOWN_CODE: "git does not tell which code was recorded, so a service may have changed "
    "and not your tool; fetch the whole history, and commit a record by itself",
    Doubt.MAY_BE_CHANCE: "it may have failed by chance all the same",
    Doubt.SERVICE_TOO: "a service answers otherwise too, and that is not ruled out",
    Doubt.UNLISTED_HOST: "the app reached a host that is not listed, whose answer may have changed",
    Doubt.NEW_SERVICES: "`services`, or how the app is started, changed too, so it may be another "
    "server",
    Doubt.OWN_WRITE: "it reports a conflict, which the write of an earlier run may have caused",
    Doubt.MAY_BE_DATA: "the old packages were not run, and other data or state could do this too",
    Doubt.STAND_INS: "the old output has stand-ins for personal data, which may be why it fails",
    Doubt.OTHER_CONTEXT: "the context differs too, but the answer that passed still holds on it, "
    "so today's answer left its context",
}
