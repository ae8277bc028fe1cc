"""A suite as lint holds it in memory."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from heyllm_core.suite.grading import JUDGED_KINDS, has_criteria
from heyllm_core.suite.llm_inputs import model_inputs
from heyllm_core.suite.templates import KeyPath, saved_names
from heyllm_lint.problems import Place


class Kind(NamedTuple):
    gate: bool
    concurrency: int
    inherits: tuple[str, ...] = ()  # layer keys that are defaults for its cases


# What a layer hands to the cases that use `satisfies`.
FOR_CRITERIA = ("judge", "votes", "judgeParams", "reliability")
_FOR_RUBRICS = (*FOR_CRITERIA, "threshold", "scale", "baseline", "maxDrop")
KINDS = {
    "static": Kind(gate=True, concurrency=8),
    "exec": Kind(gate=True, concurrency=1),
    "http": Kind(gate=True, concurrency=1),
    "llm": Kind(gate=False, concurrency=8, inherits=("provider", "repeat", "passRate")),
    "dispatch": Kind(gate=True, concurrency=8),
    "scenario": Kind(gate=False, concurrency=1),
    "chain": Kind(gate=True, concurrency=1),
    "judge": Kind(gate=False, concurrency=8, inherits=("subject", *_FOR_RUBRICS)),
    "conversation": Kind(gate=False, concurrency=1, inherits=_FOR_RUBRICS),
}
WEB_KINDS = ("http", "scenario", "conversation")
CRITERIA_KINDS = ("llm", "http", "scenario")
INHERITED_BY_ALL = ("maxCacheAgeDays", "fingerprintIgnore")
METADATA = ("name", "description", "tags", "skip", "note", "source", "capturedAt", "dataset")
PROVIDER_ROLES = ("provider", "subject", "judge")


@dataclass
class Layer:
    name: str
    kind: str
    position: int
    place: Place
    keys: dict[str, Any]  # those that passed the schema
    suite: "Suite" = field(repr=False, compare=False)
    cases: list["Case"] = field(default_factory=list)

    @property
    def gate(self) -> bool:
        return bool(self.keys.get("gate", KINDS[self.kind].gate))

    @property
    def names(self) -> list[str]:
        """What `{{NAME}}` may name in any of its cases."""
        return [*self.keys.get("vars", ()), *self.keys.get("env", ())]

    @property
    def saved_names(self) -> set[str]:
        return {name for case in self.cases if not case.is_repeat for name in case.saves}


class DatasetRow(NamedTuple):
    file: Path
    line: int
    values: dict[str, Any]  # of the columns that the case uses
    typed: bool


@dataclass(slots=True)
class Case:
    name: str
    layer: Layer
    place: Place
    metadata: dict[str, Any]
    spec: dict[str, Any]  # the keys that passed the schema, over the layer's defaults
    whole: bool  # False if some of its keys did not
    needs: dict[str, str] = field(default_factory=dict)  # the case that saves each name
    row: DatasetRow | None = None
    variant: dict[str, Any] | None = None  # which of several providers it asks
    template: "Case | None" = None  # the case as written, if that stands for several
    is_repeat: bool = False  # only its row's text sets it apart from the case before it

    @property
    def names(self) -> tuple[str, ...]:
        """What `--id` may call it."""
        group = (self.template.id, self.template.name) if self.template else ()
        if not self.variant:
            return self.id, self.name, *group
        row = self.variant["of"], self.variant["of"].removeprefix(f"{self.layer.name}/")
        return self.id, self.name, *group, *row, *(f"{n}@{self.variant['provider']}" for n in group)

    @property
    def saves(self) -> list[str]:
        return saved_names(self.spec)

    @property
    def id(self) -> str:
        return f"{self.layer.name}/{self.name}"

    @property
    def tags(self) -> list[str]:
        tags = self.metadata.get("tags", [])
        return [str(tag) for tag in tags] if isinstance(tags, list) else [tags]

    @property
    def skipped(self) -> bool:
        return bool(self.metadata.get("skip"))

    @property
    def is_judged(self) -> bool:
        return self.layer.kind in JUDGED_KINDS or has_criteria(self.spec)

    @property
    def inputs(self) -> dict[str, Any]:
        """What it sends to a model, as an llm case; {} if it sends nothing."""
        return model_inputs(self.layer.kind, self.spec)

    def in_inputs(self, path: KeyPath) -> KeyPath:
        """Where a path within `inputs` is written."""
        return ("input", *path) if self.layer.kind == "judge" and path[:1] != ("expect",) else path

    @property
    def provider_names(self) -> dict[str, str]:
        return {role: self.spec[role] for role in PROVIDER_ROLES if role in self.spec}


@dataclass
class Providers:
    active: dict[str, dict[str, Any]] = field(default_factory=dict)
    places: dict[str, list[Place]] = field(default_factory=dict)  # the profile's, then the base's
    profiles: dict[str, list[str]] = field(default_factory=dict)  # which profiles define each
    secrets: set[str] = field(default_factory=set)  # variables that hold keys, in any profile


@dataclass
class Suite:
    root: Path
    config: str | None  # the file's name
    profile: str | None
    discovered: bool = False  # it is one test file, found by name
    settings: dict[str, Any] = field(default_factory=dict)
    providers: Providers = field(default_factory=Providers)
    layers: list[Layer] = field(default_factory=list)

    @property
    def cases(self) -> list[Case]:
        return [case for layer in self.layers for case in layer.cases]

    @property
    def env_files(self) -> list[str]:
        files = self.settings.get("envFile", ".env")
        return list(files) if isinstance(files, list) else [files]
