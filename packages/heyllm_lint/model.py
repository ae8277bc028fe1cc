"""A suite as lint holds it in memory."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from heyllm_core.kinds.kind import AROUND, Kind
from heyllm_core.kinds.unseen import is_an_app
from heyllm_core.matchers.match import as_list
from heyllm_core.model.cases import MOVED, Variant
from heyllm_core.suite.templates import KeyPath
from heyllm_lint.problems import Place

METADATA = ("name", "description", "tags", "skip", "note", "source", "capturedAt", "dataset")
NOT_IN_SPEC = (*METADATA, "variants", "vars")
PROVIDER_ROLES = ("provider", "subject", "judge", "embedder")


@dataclass
class Layer:
    name: str
    kind: Kind
    position: int
    place: Place
    keys: dict[str, Any]  # those that passed the schema
    suite: "Suite" = field(repr=False, compare=False)
    cases: list["SuiteCase"] = field(default_factory=list)

    @property
    def gate(self) -> bool:
        return self.keys.get("gate", self.kind.gate) is True

    @property
    def gating(self) -> dict[str, bool]:
        """As records have it. `gate` stays a boolean, since programs read it as one."""
        is_auto = self.keys.get("gate", self.kind.gate) == "auto"
        return {"gate": self.gate, "auto": True} if is_auto else {"gate": self.gate}

    @property
    def tap(self) -> dict[str, Any]:
        """As its record has it; {} if it has none."""
        written = self.keys.get("tap", {})
        written = written if isinstance(written, dict) else {"provider": written}
        names = list(dict.fromkeys(as_list(written.get("provider", []))))
        port = {"port": written["port"]} if "port" in written else {}
        return {"providers": names, **port} if names else {}

    @property
    def concurrency(self) -> int:
        """A setup is mostly there to reset what all cases share, so those run one at a time."""
        if "port" in self.tap:
            return 1
        has_a_setup = any(not case.spec.keys().isdisjoint(AROUND) for case in self.cases)
        return int(self.keys.get("concurrency", 1 if has_a_setup else self.kind.concurrency))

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
class SuiteCase:
    name: str
    layer: Layer
    place: Place
    metadata: dict[str, Any]
    spec: dict[str, Any]  # the keys that passed the schema, over the layer's defaults
    whole: bool  # False if some of its keys did not
    needs: dict[str, str] = field(default_factory=dict)  # the case that saves each name
    row: DatasetRow | None = None
    variant: Variant | None = None  # which of several providers or variants it is
    template: "SuiteCase | None" = None  # the case as written, if that stands for several
    is_repeat: bool = False  # only its row's text sets it apart from the case before it

    @property
    def names(self) -> tuple[str, ...]:
        """What `--id` may call it."""
        group = (self.template.id, self.template.name) if self.template else ()
        if not self.variant:
            return self.id, self.name, *group
        row = self.variant["of"], self.variant["of"].removeprefix(f"{self.layer.name}/")
        labels = {self.variant["provider"], self.variant.get("name", self.variant["provider"])}
        return self.id, self.name, *group, *row, *(f"{n}@{x}" for n in group for x in labels)

    @property
    def saves(self) -> list[str]:
        return self.layer.kind.saved_names(self.spec)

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
        return self.layer.kind.is_graded or self.layer.kind.has_criteria(self.spec)

    @property
    def needs_embedder(self) -> bool:
        return self.layer.kind.needs_embedder(self.spec)

    @property
    def inputs(self) -> dict[str, Any]:
        """What it sends to a model, as an llm case; {} if it sends nothing."""
        return self.layer.kind.model_request(self.spec)

    @property
    def subject(self) -> dict[str, Any]:
        """The settings of the provider under test; {} if it has none."""
        name = self.spec.get(self.layer.kind.model_role or "")
        return self.layer.suite.providers.active.get(name, {}) if isinstance(name, str) else {}

    @property
    def is_tapped(self) -> bool:
        """A model that we ask ourselves may stand beside an app in a tapped layer."""
        if "tap" not in self.layer.keys:
            return False
        return self.layer.kind.may_hide_a_model or is_an_app(self.subject)

    @property
    def provider_names(self) -> dict[str, str]:
        names = {role: self.spec[role] for role in PROVIDER_ROLES if role in self.spec}
        for number, name in enumerate(self.layer.tap["providers"] if self.is_tapped else (), 1):
            names["tap" if number == 1 else f"tap {number}"] = name
        subject = self.layer.suite.subject
        if subject and self.is_tapped and subject.in_place_of in self.layer.tap["providers"]:
            names[MOVED] = subject.name
        simulation = self.layer.kind.simulation(self.spec)
        return names | ({"simulator": simulation["provider"]} if simulation else {})

    def place_of_role(self, role: str) -> tuple[Place, KeyPath]:
        """Where the name of that provider is written. It may be inherited."""
        if role.partition(" ")[0] == "tap":
            return self.layer.place, ("tap",)
        if role == "simulator":
            return self.place, self.layer.kind.place_of_input(("simulate", "provider"))
        is_the_layers = self.layer.keys.get(role) == (self.template or self).spec.get(role)
        is_inherited = is_the_layers and role not in self.place.value
        return self.layer.place if is_inherited else self.place, (role,)


@dataclass
class Providers:
    active: dict[str, dict[str, Any]] = field(default_factory=dict)
    places: dict[str, list[Place]] = field(default_factory=dict)  # the profile's, then the base's
    profiles: dict[str, list[str]] = field(default_factory=dict)  # which profiles define each
    secrets: set[str] = field(default_factory=set)  # variables that hold keys, in any profile


class Subject(NamedTuple):
    """The provider of --subject."""

    name: str
    in_place_of: str | None  # the only one that it replaces


@dataclass
class Suite:
    root: Path
    config: str | None  # the file's name
    profile: str | None
    subject: Subject | None = None
    discovered: bool = False  # it is one test file, found by name
    settings: dict[str, Any] = field(default_factory=dict)
    providers: Providers = field(default_factory=Providers)
    services: dict[str, Place] = field(default_factory=dict)  # by name, with a profile merged in
    layers: list[Layer] = field(default_factory=list)
    secrets: list[str] = field(default_factory=list)  # the names of variables and saved values

    @property
    def cases(self) -> list[SuiteCase]:
        return [case for layer in self.layers for case in layer.cases]

    @property
    def env_files(self) -> list[str]:
        files = self.settings.get("envFile", ".env")
        return list(files) if isinstance(files, list) else [files]
