"""What an investigation can conclude, and the conclusions that need no figures."""

from collections.abc import Callable
from typing import NamedTuple

from heyllm_triage.bisect.edits import Versions


class Finding(NamedTuple):
    verdict: str
    reason: str
    caveats: tuple[str, ...] = ()  # what the evidence could not rule out
    versions: Callable[..., Versions] | None = None  # what can be bisected
    is_hedged: bool = False  # the reason names a remote doubt


JUDGE_DRIFT = Finding(
    "judge-drift", "under the same rubric, the judge now fails the output that it once passed"
)
REDUCER = Finding(
    "your-change", "the output that once passed now fails the same checks, so the reducer changed"
)
TOOLING = Finding(
    "your-change",
    "the output that once passed now fails the same checks, so what they use has changed: the code "
    "or the variables of a $check, or a price",
)
UNSTEADY_CHECK = Finding(
    "inconclusive",
    "the model is not at fault: the output that once passed now fails the same $check. Its file "
    "has not changed, so something that it imports or asks has, or it is not deterministic",
)
EMBEDDER_DRIFT = Finding(
    "judge-drift", "the embedder now finds the output that once passed too far from its text"
)
UNTRUSTED = Finding("inconclusive", "the judge cannot be trusted here; see `heyllm doctor`")
OUTSIDE = Finding(
    "inconclusive",
    "the judge is not at fault, but whether the app's code or a model behind it is cannot be told "
    "from outside; test that model in an llm layer",
)
ENDPOINT = Finding(
    "inconclusive",
    "the endpoint passes less often on inputs that have not changed, but whether its code or a "
    "model behind it is at fault cannot be told from outside",
)
OLD_CODE = Finding(
    "inconclusive",
    "it passes less often than it did, but the provider's own code changed, and a baseline cannot "
    "run the old code; set settings.triage.source to git",
)
OLD_REDUCER = Finding(
    "inconclusive",
    "it passes less often than it did, but the code of a reducer or a $check changed, and a "
    "baseline cannot run the old code; set settings.triage.source to git",
)
STALE = "another version has passed since, which is not frozen"
FILES_CHANGED = Finding(
    "inconclusive",
    "it passes less often than it did, but a provider is your own code, and files of the project "
    "have changed since it passed; undo that to rule it out, or name the files that it reads under "
    "`watch`",
)
FILES_UNKNOWN = Finding(
    "inconclusive",
    "it passes less often than it did, but a provider is your own code, and nothing records the "
    "files that it passed with; that takes one passing run here",
)
MASKED_SETTING = Finding(
    "config-changed",
    "it passes less often than it did, and a masked value in a provider's address or headers has "
    "changed",
    ("if that is only a new credential, the model may have drifted",),
)
UNPROVEN_CHECKOUT = Finding(
    "inconclusive",
    "the old version fails too, but its exec: ref may have imported today's code even in the "
    "checkout, as after `pip install -e`",
)
JUDGED_TEXT = Finding(
    "inconclusive",
    "the judged text changed, and the judge still passes the old one; why the text changed cannot "
    "be told from here",
)
UNEXPLAINED = Finding(
    "inconclusive",
    "its group passes less often than it did, but the probes did not show whose fault that is",
)
MODEL_OR_JUDGE = Finding(
    "inconclusive",
    "its group passes less often than it did, and the judge fails some of the outputs that it once "
    "passed, so either the model or the judge may have drifted",
)
SINCE_A_NEW_PROVIDER = Finding(
    "config-changed", "its group passes less often since a provider changed"
)
NEEDS_A_TAP = (
    "if this app calls a model, `tap` on its layer would let triage tell its code from that "
    "model, and name the call"
)
NO_BASELINE = "it has no baseline of its own"
USUAL_UNKNOWN = (
    "its usual rate is unknown, so a partial fall is not ruled out; --update-baseline records the "
    "rate of each new or changed case"
)
MAY_HAVE_FALLEN = "the cases around it pass less often than they did, which may be more than chance"
ALSO_EDITED = "the case was edited too, which may be the cause; undo one of the two to tell"
SAME_MODEL = "it is the same model, and its old settings were not tried, so it may have drifted"
JUDGE_FELL = "the judge fails other outputs that it once passed, so it may have drifted instead"
NO_FALL = "the cases around it pass about as often as before, so this red may be chance"
FLATTERING_PAST = (
    "hardly any of its cases failed when they were recorded, so if you removed or rewrote those "
    "that did, this may be their usual rate"
)
