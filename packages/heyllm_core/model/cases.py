"""The case record, which holds all that is needed to run the case alone."""

from collections.abc import Mapping
from typing import Any, Literal, NotRequired, TypedDict

from heyllm_core.model.attempts import Brief, StoredTurn
from heyllm_core.model.calls import Steering
from heyllm_core.model.steps import ServiceStep
from heyllm_core.model.values import JsonObject, Number, Spec

GRADERS = ("judge", "embedder")  # the roles that heyllm-judge asks
MOVED = "tap instead"  # the role of a provider that gets the calls of the one in its `inPlaceOf`


class FileLine(TypedDict):
    file: str
    line: int


class RowRecord(FileLine):
    """The dataset row that a case was made from."""

    vars: JsonObject
    typed: NotRequired[bool]  # false for CSV, where every cell is text


class Variant(TypedDict):
    """Which of several providers or `variants` a case stands for."""

    of: str
    provider: str  # all that follows the first @ in its name
    among: list[str]
    name: NotRequired[str]  # under `variants`


class LayerRecord(TypedDict):
    name: str
    position: int
    gate: bool  # any red fails the run, and halts later layers
    auto: NotRequired[bool]  # `gate: auto`
    recorded: NotRequired[bool]  # it is `auto`, and has a record to weigh its reds against
    against: NotRequired[str]  # under --against: the commit whose record counts for it
    total: NotRequired[int]  # in `start`: its cases that are not skipped, whatever is selected
    kind: NotRequired[str]
    cases: NotRequired[int]
    concurrency: NotRequired[int]
    env: NotRequired[list[str]]
    vars: NotRequired[JsonObject]
    inputs: NotRequired[JsonObject]
    app: NotRequired[str]
    serve: NotRequired[JsonObject]
    tap: NotRequired[JsonObject]  # `providers`, by name, and any fixed `port`


class ShardNumber(TypedDict):
    index: int
    count: int


class Shard(ShardNumber):
    of: str  # a hash of the ids in all shards together
    live: int


class SuiteRecord(TypedDict, total=False):
    hash: str
    cases: int
    pairs: int
    profile: str
    shard: Shard
    config: str | None
    discovered: bool
    files: list[str]  # those of the suite itself, where the user's own code may be replayed
    reports: list[str]  # the files that this run writes, and that are no part of the app either
    variables: dict[str, str]  # in a checkout: those whose paths are pointed at it
    pythonPath: list[str]  # in a checkout: where the project's installed packages have their source


class GateValues(TypedDict, total=False):
    minPassRate: Number
    minMetric: dict[str, Number]
    calibrate: str
    minKappa: Number
    minCorrectedRate: Number
    baseline: str
    maxRegression: Number
    evalLog: str
    evalLabel: str
    alertWebhook: str


class SuiteSettings(TypedDict, total=False):
    envFile: list[str]
    python: str
    checkTimeoutMs: int
    maxDrop: float
    gates: GateValues
    triage: JsonObject
    changedOnly: JsonObject
    capture: JsonObject
    redact: list[str]


class OfSuite(TypedDict, total=False):
    """The fields that all cases of a suite have alike."""

    root: str
    settings: SuiteSettings
    secrets: list[str]
    suite: SuiteRecord


class Ran(TypedDict):
    """What a case met outside when it really ran, which its probes must not repeat."""

    services: list[ServiceStep]
    hosts: list[str]  # that are not listed


class Case(OfSuite):
    """A case with its layer's defaults merged in. Reports can do with its `id` and `name`."""

    type: NotRequired[Literal["case"]]
    id: str
    name: str
    number: NotRequired[int]  # its place among the selected cases, counted from 1
    tags: NotRequired[list[str]]
    source: NotRequired[FileLine]
    kind: NotRequired[str]
    layer: NotRequired[LayerRecord]
    spec: NotRequired[Spec]
    providers: NotRequired[dict[str, JsonObject]]  # by role
    services: NotRequired[dict[str, JsonObject]]  # by name, behind a tap
    needs: NotRequired[dict[str, str]]  # the case that saves each name
    row: NotRequired[RowRecord]
    variant: NotRequired[Variant]
    description: NotRequired[str]
    skip: NotRequired[bool | str]
    note: NotRequired[str]
    provenance: NotRequired[Any]
    capturedAt: NotRequired[str]
    # These three count only under --probe.
    ran: NotRequired[Ran]
    resolved: NotRequired[Spec]
    probeOf: NotRequired[str]


class Given(TypedDict, total=False):
    """The private fields with which a probe replaces some of the work."""

    resolved: Spec
    dryRun: bool  # only resolve the case
    replies: list[StoredTurn]  # check these, and ask no model
    briefs: list[Brief]  # judge these, and run nothing
    skipJudge: bool
    userTurns: list[str]  # say these in place of a simulated user
    steering: Steering
    startsAfresh: bool  # give its tapped app a process of its own
    savers: list[Case]  # run these first, for the values that they save
    baseline: JsonObject  # hold its score to this one, which is not yet in the record
    isTheRun: bool  # no probe, but the one real attempt of a case that is being recorded
    freezesAnew: bool  # replay nothing that is frozen
    checksIn: list[str]  # the root and the folder of the `$check` files, if they are not the case's


def side_of(role: str) -> str:
    """Whom a provider in this role stands for: the subject, or one of those around it."""
    return "subject" if role in ("provider", "subject") else role


def tap_roles(case: Case) -> list[str]:
    """Those of the providers behind its tap: `tap`, `tap 2` and so on."""
    return [role for role in case.get("providers", ()) if role.partition(" ")[0] == "tap"]


def is_tapped(case: Case) -> bool:
    return "tap" in case.get("providers", ())


def has_grader(case: Case) -> bool:
    """Whether heyllm-judge has a part in it."""
    return not case.get("providers", {}).keys().isdisjoint(GRADERS)


def subject_of(case: Case) -> JsonObject | None:
    """The settings of the model under test, as they are written."""
    providers = case.get("providers", {}).items()
    return next((each for role, each in providers if side_of(role) == "subject"), None)


def is_auto(case: Case) -> bool:
    return "layer" in case and case["layer"].get("auto", False)


def gate_in_words(layer: Mapping[str, Any]) -> str:
    return "gated" if layer["gate"] else "auto" if layer.get("auto") else "warn-only"


def may_run_apps_again(case: Case) -> bool:
    """False if the user's app must run no more often than the suite says."""
    return bool(case.get("settings", {}).get("triage", {}).get("probeApps", True))


def may_repeat_anything(case: Case) -> bool:
    """Whether the suite allows probes in so many words, whichever hosts they may reach."""
    return case.get("settings", {}).get("triage", {}).get("probeApps") is True
