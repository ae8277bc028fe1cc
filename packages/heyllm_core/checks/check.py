"""The description of one check, such as `expect.text`."""

import enum
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from heyllm_core.matchers.validate import Problem, spec_problems
from heyllm_core.model.observation import Observation
from heyllm_core.model.status import Failure
from heyllm_core.model.values import JsonObject
from heyllm_core.suite.templates import KeyPath, Role, Yields

Expect = Mapping[str, Any]

SPEC = {"$ref": "#/$defs/spec"}
SPECS = {"$ref": "#/$defs/specs"}
NAMES = {"$ref": "#/$defs/names"}


class Aspect(enum.IntEnum):
    """What a check looks at. A kind names those that it observes. Failures come in this order."""

    HTTP = enum.auto()
    PROCESS = enum.auto()
    TEXT = enum.auto()
    JSON = enum.auto()
    TOOLS = enum.auto()
    CALLS = enum.auto()  # what was sent to a model
    REPLIES = enum.auto()  # what a model answered, to us or to a tapped app
    SERVICES = enum.auto()  # what a tapped app asked of them
    MODEL = enum.auto()
    STREAM = enum.auto()
    REDUCER = enum.auto()
    FILES = enum.auto()
    JUDGE = enum.auto()
    EMBEDDER = enum.auto()


THROUGH_A_TAP = (Aspect.TOOLS, Aspect.CALLS, Aspect.REPLIES)
OF_A_TAPPED_APP = (*THROUGH_A_TAP, Aspect.SERVICES)
SETTLED_LATER = (Aspect.JUDGE, Aspect.EMBEDDER)  # by heyllm-judge


class Remark(NamedTuple):
    """What a check that held has to say."""

    level: str
    message: str


def always(_spec: Any) -> bool:
    return True


class Check(NamedTuple):
    key: str
    aspect: Aspect
    # Compares the observation with what the case wrote under `key`.
    run: Callable[[Any, Observation], Iterable[Failure | Remark]]
    # Its JSON Schema under `expect`. None if it is written elsewhere.
    schema: JsonObject | None = SPEC
    # What lint refuses: a value that is malformed, or that could never fail.
    problems: Callable[[Any, KeyPath], Iterable[Problem]] = spec_problems
    # How placeholders are filled in, and what a ref must yield if one may stand there.
    fill: Role = Role.PROSE
    ref: Yields | None = None
    # It reads the reply, and so proves little if the reply is empty or cut short.
    reads_reply: bool = False
    # Whether it can hold because the model did nothing, and so needs every turn to be whole.
    holds_by_inaction: Callable[[Any], bool] | None = None
    # True if the case expects an answer without a whole reply, and got one.
    excuses: Callable[[Any, Observation], bool] | None = None
    # What must hold even if the case does not ask for it.
    implied: Callable[[Expect, Observation], Iterable[Failure]] | None = None
