"""The description of a kind of case. A kind overrides what is particular to it."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from heyllm_core.checks import table
from heyllm_core.checks.check import Aspect
from heyllm_core.kinds import grading, shapes
from heyllm_core.kinds.fault_fields import FAULTS
from heyllm_core.kinds.shapes import Fields, Shape
from heyllm_core.matchers.match import as_list
from heyllm_core.matchers.validate import Problem
from heyllm_core.model import chat
from heyllm_core.model.turns import role_and_content
from heyllm_core.model.values import JsonObject, Spec
from heyllm_core.suite.templates import (
    SCHEMES,
    KeyPath,
    Ref,
    Role,
    Yields,
    mentions,
    ref_in,
    strings,
)

# Every case takes these, and inherits them from its layer.
CACHE_SETTINGS: Fields = {
    "maxCacheAgeDays": shapes.value(shapes.defined("days")),
    "fingerprintIgnore": shapes.value(shapes.defined("patterns")),
}
# Every case takes these too. They are inputs, and those of its layer run as well.
AROUND: Fields = {
    key: shapes.value(
        shapes.defined("names", f"Run by /bin/sh {when} each attempt."), fill=Role.SHELL
    )
    for key, when in (("setup", "before"), ("teardown", "after"))
}
NOT_SENT = (*AROUND, *FAULTS)  # the inputs that an app is not given
_WITHHELD = "Tools that exist but may not be offered here, so that a check may forbid them."
WITHHELD_TOOLS: Fields = {"withheldTools": shapes.value(shapes.defined("names", _WITHHELD))}
MEDIA_MARKS = tuple(f'"{kind}":'.encode() for kind in chat.KINDS)


class Block(NamedTuple):
    """One `expect` block of a case."""

    path: KeyPath
    expect: Spec
    aspects: frozenset[Aspect]  # what its checks can look at


class Kind:
    order = 0  # `heyllm test` runs the cheap kinds first
    gate: bool | str = True  # or "auto"
    concurrency = 1

    # What a case sends, what it checks, and what changes neither. Any other key is an input.
    inputs: Fields = {}
    checks: Fields = {}
    settings: Fields = {}
    required: tuple[str, ...] = ()
    inherits: tuple[str, ...] = ()  # the keys of a layer that are defaults for its cases
    openings: tuple[str, ...] = ()  # the inputs that say what was asked, and exclude each other
    turns_key: str | None = None  # the input that lists turns, each with `user` and its checks

    model_role: str | None = None  # the key that names the model under test
    is_graded = False  # it has a rubric or metrics
    calls_server = False  # it can use a layer's `app`, and a probe cannot repeat it
    runs_commands = False  # it may build what later cases read
    refs_may_be_missing = False  # a missing file is its own finding, and no error of lint's
    message_at: KeyPath | None = None  # where `heyllm capture` puts what a user said

    def __init__(self, name: str) -> None:
        self.name = name

    @cached_property
    def fields(self) -> Fields:
        own = {**self.settings, **self.inputs, **self.checks, **CACHE_SETTINGS, **AROUND}
        if self._observes(Aspect.SERVICES, own):  # Only such a kind can run an app.
            own |= FAULTS
        if self._observes(Aspect.TOOLS, own):
            own |= WITHHELD_TOOLS
        return {**own, **grading.EMBEDDER} if self._observes(Aspect.EMBEDDER, own) else own

    @staticmethod
    def _observes(aspect: Aspect, fields: Fields) -> bool:
        return any(aspect in seen for shape in fields.values() for seen in shape.expects.values())

    @property
    def may_hide_a_model(self) -> bool:
        """Whether it runs a program of the user's, which may ask a model unseen."""
        return self.calls_server or self.runs_commands

    @cached_property
    def shape(self) -> Shape:
        return shapes.mapping(self.fields, *self.required)

    # What lint asks.

    def problems(self, spec: Spec, layer: JsonObject) -> Iterator[Problem]:
        """What a schema cannot say. `spec` has passed it, and its literals are unwrapped."""
        return iter(())

    def missing_check(self, spec: Spec) -> str | None:
        """The fix, if the case has no check at all."""
        if self.is_graded:
            return None if spec.keys() & {"rubric", "metrics"} else "add `rubric` or `metrics`"
        for block in self.blocks(spec):
            if block.expect:
                return None
        return None if self.saved_names(spec) else "add `expect`"

    @cached_property
    def layer_fields(self) -> Fields:
        """The keys of a layer that can have an effect on its cases."""
        is_judged = self._observes(Aspect.JUDGE, self.fields)
        for_criteria = grading.FOR_CRITERIA if is_judged else {}
        for_some_checks = {**grading.EMBEDDER, **WITHHELD_TOOLS}
        return {
            **{key: self.fields[key] for key in self.inherits},
            **CACHE_SETTINGS,
            **AROUND,
            **for_criteria,
            **{key: shape for key, shape in for_some_checks.items() if key in self.fields},
        }

    def defaults(self, layer: JsonObject, spec: Spec) -> Spec:
        """What a case with these keys of its own takes from its layer."""
        keys = [*self.inherits, *CACHE_SETTINGS]
        if not layer.keys().isdisjoint(grading.FOR_CRITERIA) and self.has_criteria(spec):
            keys += grading.FOR_CRITERIA
        if "embedder" in layer and self.needs_embedder(spec):
            keys += grading.EMBEDDER
        if "withheldTools" in layer and self.places_of_checks(spec, Aspect.TOOLS, Aspect.CALLS):
            keys += WITHHELD_TOOLS
        return {key: layer[key] for key in keys if key in layer}

    # Its checks.

    def blocks(self, spec: Spec) -> list[Block]:
        """`spec` may be malformed."""
        found = []
        for place, aspects in self.shape.expects.items():
            if place[0] in spec:
                for path, expect in _mappings_at(spec[place[0]], place[1:], place[:1]):
                    found.append(Block(path, expect, aspects))
        return found

    def check_problems(self, spec: Spec) -> Iterator[Problem]:
        """The checks that are malformed, or can never fail."""
        for block in self.blocks(spec):
            yield from table.problems_in(block.expect, block.path)

    def places_of_checks(self, spec: Spec, *aspects: Aspect) -> list[KeyPath]:
        """Where a case checks these aspects."""
        checks = table.all_checks()
        return [
            (*block.path, key)
            for block in self.blocks(spec)
            for key in block.expect
            if key in checks and checks[key].aspect in aspects
        ]

    def has_criteria(self, spec: Spec) -> bool:
        return mentions(spec, b"satisfies") and any(
            "satisfies" in b.expect for b in self.blocks(spec)
        )

    def needs_embedder(self, spec: Spec) -> bool:
        return mentions(spec, b"similarTo") and bool(self.places_of_checks(spec, Aspect.EMBEDDER))

    def is_in_check(self, path: KeyPath) -> bool:
        return shapes.longest_prefix(path, self.shape.expects) is not None

    # Its refs and placeholders.

    def yields_at(self, path: KeyPath) -> Yields | None:
        """What a ref at this place must yield. None where a ref is plain text."""
        if within := self._within_expect(path):
            return table.yields_within(within)
        place = shapes.longest_prefix(path, self.shape.refs)
        return self.shape.refs[place] if place and len(place) == len(path) else None

    def ref_at(self, path: KeyPath, value: Any, *, captured: bool = False) -> Ref | None:
        """The ref that `value` is, if any. What a user typed into a `captured` case never is."""
        if not isinstance(value, str) or not value.startswith(SCHEMES):
            return None
        return ref_in(value, self.yields_at(path), captured=captured)

    def role_at(self, path: KeyPath, ref: Ref | None = None) -> Role:
        """How placeholders are filled in at this place."""
        if ref:
            return Role.SHELL if ref.scheme == "exec" else Role.EXACT
        if within := self._within_expect(path):
            return table.role_within(within)
        place = shapes.longest_prefix(path, self.shape.fills)
        return self.shape.fills[place] if place else Role.PROSE

    def _within_expect(self, path: KeyPath) -> KeyPath:
        place = shapes.longest_prefix(path, self.shape.expects)
        return path[len(place) :] if place else ()

    def files_attached(self, spec: Spec) -> Iterator[tuple[KeyPath, str]]:
        """Each path of an image, a PDF or a sound, as it is written. Its key is its kind."""
        for path, text in strings(spec) if mentions(spec, *MEDIA_MARKS) else ():
            if self.role_at(path) is Role.MEDIA:
                yield path, text

    def saved_names(self, spec: Spec, before: KeyPath | None = None) -> list[str]:
        """The values that a case saves: all, or those that it has by the time of a place."""
        return []

    # Its inputs and checks, as two halves.

    def split(self, spec: Spec) -> tuple[Spec, Spec]:
        """The inputs and the checks. A turn's checks go to `checks.turns`."""
        inputs = {key: spec[key] for key in self.inputs if key in spec}
        checks = {}
        for key, item in spec.items():
            if key in self._check_keys:
                checks[key] = item
            elif key not in self._setting_keys:
                inputs[key] = item
        if self.turns_key in inputs:
            turns = inputs[self.turns_key]
            checks["turns"] = [{k: v for k, v in turn.items() if k != "user"} for turn in turns]
            inputs[self.turns_key] = [{"user": turn["user"]} for turn in turns]
        return inputs, checks

    def join(self, inputs: Spec, checks: Spec) -> Spec:
        spec = inputs | {key: item for key, item in checks.items() if key != "turns"}
        if self.turns_key in inputs:
            turns = inputs[self.turns_key]
            padded: list[Spec] = [*checks.get("turns", []), *[{}] * len(turns)]
            spec[self.turns_key] = [turn | more for turn, more in zip(turns, padded, strict=False)]
        return spec

    def place_of_input(self, path: KeyPath) -> KeyPath:
        """Where a path within the inputs is written in the case."""
        return path

    @cached_property
    def _check_keys(self) -> frozenset[str]:
        return frozenset({*self.checks, *grading.VOTING, *WITHHELD_TOOLS})

    @cached_property
    def _setting_keys(self) -> frozenset[str]:
        return frozenset({*self.settings, *CACHE_SETTINGS, *grading.JUDGE, *grading.EMBEDDER})

    # What it asks of a model.

    def model_request(self, spec: Spec) -> Spec:
        """What the case sends to the model under test, with its checks. Empty if it asks none."""
        return {}

    def earlier_messages(self, spec: Spec) -> list[JsonObject]:
        """The messages that the case lists before its last one."""
        return list(self.model_request(spec).get("messages", [])[:-1])

    def questions(self, spec: Spec) -> list[chat.Content]:
        """What the case sends in each turn, for a reader. It holds no address or header."""
        request = self.model_request(spec)
        if "prompt" in request:
            return [request["prompt"]]
        last = [role_and_content(entry)[1] for entry in request.get("messages", [])[-1:]]
        turns = request.get("conversation") or spec.get(self.turns_key or "", ())
        return last or [turn["user"] for turn in turns]

    def shown_questions(self, spec: Spec) -> list[chat.Content]:
        """As `questions`, for the user's own eyes. No judge is sent these."""
        return self.questions(spec)

    def simulation(self, spec: Spec) -> JsonObject | None:
        """The settings of the model that plays the user, if there is one."""
        return spec.get("simulate")

    def reducer(self, spec: Spec) -> JsonObject | None:
        """The settings of the reducer that takes the model's calls, if there is one."""
        return None

    def is_written(self, spec: Spec) -> bool:
        """Whether the text that is judged stands in the case itself."""
        return False

    # How it is resumed and captured.

    def keeps_whole_result(self, spec: Spec) -> bool:
        """Whether `--resume` gives its last result again, since it has no replies to replay."""
        return False

    def case_around(self, said: Any, defaults: Spec) -> Spec:
        """A new case in which a user says this. Only for a kind that has `message_at`."""
        raise NotImplementedError


def nested(outer: JsonObject, inner: JsonObject) -> Spec:
    """The setups and teardowns of both, with the outer ones outside."""
    both = {"setup": (outer, inner), "teardown": (inner, outer)}
    return {
        key: [command for each in holders for command in as_list(each.get(key, []))]
        for key, holders in both.items()
        if key in outer
    }


def _mappings_at(value: Any, place: KeyPath, path: KeyPath) -> list[tuple[KeyPath, Spec]]:
    if not place:
        return [(path, value)] if isinstance(value, dict) else []
    if place[0] == shapes.ANY:
        inner: list[tuple[Any, Any]] = list(enumerate(value)) if isinstance(value, list) else []
    else:
        inner = [(place[0], value.get(place[0]))] if isinstance(value, dict) else []
    return [found for step, item in inner for found in _mappings_at(item, place[1:], (*path, step))]
