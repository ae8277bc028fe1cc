"""What to do next about a result that needs attention."""

import shlex

from heyllm_core.errors import Obstacle
from heyllm_core.model.records import Result, shard_label
from heyllm_core.model.results import case_of, layer_of, obstacle_to, service_down_in
from heyllm_core.model.status import RED, Status
from heyllm_core.model.triage import Triage
from heyllm_core.model.weighing import Ruling, ruling_of
from heyllm_core.text.display import some
from heyllm_report.standing import cause_of, is_uncompared

ABOUT_AN_ACCEPTED_FALL = (
    "mend it and run `heyllm record`; or have a reviewer agree, and merge on a run without "
    "--against"
)
ABOUT_A_LEAK = "see to it that this cannot happen, since a leak is never chance"
_NOISY_JUDGE = (
    "the judge is noisy here, so leave the prompt alone: give the item `rules`, or raise `votes`; "
    "`heyllm doctor` shows which items waver"
)


def command(result: Result, name: str, *flags: str) -> str:
    """A command of the launcher, for the suite that the result is from."""
    case = case_of(result)
    suite, words = case.get("suite", {}), [name, *flags]
    if suite.get("discovered") and "source" in case:
        words = ["test", f"--{name}", *flags] if name == "triage" else words
        words = ["test", *flags] if name == "run" else words
        words.append(case["source"]["file"])
    elif (config := suite.get("config")) and config not in ("heyllm.yaml", "heyllm.yml"):
        words += ["--config", config]
    if "--resume" in flags and "shard" in suite:
        words += ["--shard", shard_label(suite["shard"])]
    if "profile" in suite:
        words += ["--profile", suite["profile"]]
    return f"`{shlex.join(['heyllm', *words])}`"


def next_step(result: Result) -> str:
    ruling, layer = ruling_of(result), layer_of(result)
    if result["status"] not in RED and "triage" not in result:
        return _about_an_obstacle(result, obstacle_to(result))
    is_ones_own_outage = service_down_in(result) and cause_of(result) == "your-change"
    if ruling == Ruling.OPEN and not is_ones_own_outage:
        return _about_an_obstacle(result, result["weighed"].get("obstacle"))
    if ruling == Ruling.KNOWN:
        return f"nothing now; once you have mended it, run {command(result, 'record')}"
    if ruling == Ruling.LEAK and cause_of(result) in ("", "inconclusive", "no-snapshot"):
        return ABOUT_A_LEAK
    if _is_the_judges_noise(result):
        return _NOISY_JUDGE
    if is_uncompared(result):
        return f"{command(result, 'record')} gives it a usual rate"
    if ruling == Ruling.CHANCE:
        return "nothing to do"
    if ruling in (Ruling.NEW, Ruling.NONE_PASSES) and cause_of(result) in ("", "no-snapshot"):
        other = f"record it as a known red with {command(result, 'record', '--accept')}"
        other = "have a reviewer agree to it" if "against" in layer else other
        other = other if ruling == Ruling.NEW else "give the layer `gate: false` until one does"
        return f"make {'it' if ruling == Ruling.NEW else 'a case'} pass, or {other}"
    if "triage" in result:
        return _after_triage(result, result["triage"])
    if layer.get("auto") and not ruling:
        if layer.get("recorded"):
            again = command(result, "run", "--resume")
            return f"if the run was cut short, {again}; else put heyllm-gate after heyllm-judge"
        return f"run {command(result, 'record')} and commit .heyllm/, so that a regression blocks"
    if not case_of(result).get("providers"):
        return "mend it" + _or_accept(result, is_a_drift=True)
    finding = f"{command(result, 'triage', '--bisect')} finds whose fault it is"
    return f"{finding}. Mend that{_or_accept(result, is_a_drift=True)}"


def about_a_fall(example: Result) -> str:
    """For a layer whose cases all reach their `passRate`, but less surely than they did."""
    return f"undo what lowered it{_or_accept(example | {'status': Status.FAIL}, is_a_drift=True)}"


def _about_an_obstacle(result: Result, obstacle: str | None) -> str:
    again = command(result, "run", "--resume")
    renewal = command(result, "record", "--always", layer_of(result)["name"])
    steps: dict[str | None, str] = {
        Obstacle.FROZEN: f"where there is a key, freeze a run that passes, with {renewal}",
        Obstacle.OUTAGE: f"the provider is down; run again with {again}",
        Obstacle.ACCESS: f"check the provider's key, quota, address and model; then run {again}",
        Obstacle.BUDGET: f"give a higher --max-spend to {again}",
        Obstacle.UNLISTED: "list that host under `services`, or write "
        "`settings: {triage: {probeApps: true}}`",
        Obstacle.WRITE: f"record an answer with {renewal}, or give the service a `stub`",
        Obstacle.SERVICE: f"a service is down; run again with {again} once it is back",
        Obstacle.FORBIDDEN: "allow settings.triage.probeApps, or give the layer `gate: true` or "
        "`gate: false`",
        Obstacle.UNFIRED: "aim the fault at a call that the app makes in this case",
    }
    return steps.get(obstacle, "remove what kept it from being checked, and run again")


def _after_triage(result: Result, triage: Triage) -> str:
    by_edit, by_drift = _or_accept(result, is_a_drift=False), _or_accept(result, is_a_drift=True)
    evidence = triage["evidence"]
    if triage["verdict"] == "flaky":
        setting = f"repeat: {evidence.get('repeat')}, passRate: {evidence.get('passRate')}"
        allowing = f"; or allow for it with {setting}" * ("repeat" in evidence)
        weighing = f"run {command(result, 'record')}"
        if not layer_of(result).get("auto"):
            weighing = f"give the layer `gate: auto` and {weighing}"
        return f"{weighing}, so that only a real fall blocks{allowing}"
    steps = {
        "your-change": f"{_revert(result, triage)}{by_edit}",
        "model-drift": f"pin an earlier model version, or adapt the prompt to this one{by_drift}",
        "judge-drift": "the subject is not at fault: pin the judge's version, or give the item "
        f"`rules`{by_drift}",
        "service-changed": "have the service mended, or adapt the app to it; if a write of an "
        f"earlier run changed it, undo that in `setup`{by_drift}",
        "config-changed": f"restore the old setting, or adapt the case{by_edit}",
        "no-snapshot": f"make it pass and run {command(result, 'record')}, or point "
        "settings.triage.gitRef at a commit where it passed",
    }
    unknown = "triage cannot name the cause: look where its reason points, and at your last changes"
    return steps.get(triage["verdict"], unknown + by_drift)


def _revert(result: Result, triage: Triage) -> str:
    if triage["evidence"].get("step", {}).get("part") == "packages":
        return "pin the old version, or adapt the app to the new one"
    if "culprit" not in triage:
        return f"fix or revert the change ({command(result, 'triage', '--bisect')} finds the line)"
    edits = triage["culprit"]["edits"]
    lines = [f"{edit['file']}:{edit['line']}" for edit in edits if "line" in edit]
    if not lines or triage["culprit"]["status"] not in ("confirmed", "further-cause"):
        return "fix or revert the change"
    return f"revert {some(dict.fromkeys(lines), 3)}"


def _or_accept(result: Result, *, is_a_drift: bool) -> str:
    """After a drift nothing in the project has changed, so `record` must be told what to ask."""
    layer = layer_of(result)
    if not layer.get("recorded") or result["status"] not in RED:  # A crash cannot be recorded.
        return ""
    if "against" in layer:  # The branch's own record does not count.
        return "; or have a reviewer agree to it"
    flags = ["--accept", *(["--always", layer["name"]] if is_a_drift else [])]
    return f"; or accept it with {command(result, 'record', *flags)}"


def _is_the_judges_noise(result: Result) -> bool:
    if result["status"] == Status.INCONCLUSIVE:
        return cause_of(result) != "judge-drift"
    again = result["triage"]["evidence"].get("judgedAgain") if "triage" in result else None
    return bool(again and again["passes"])
