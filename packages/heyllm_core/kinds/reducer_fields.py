"""The fields that name the user's reducer."""

from collections.abc import Iterator

from heyllm_core.checks.check import Aspect
from heyllm_core.kinds.shapes import PATH, SCALARS, TIMEOUT, Fields, defined, expect, one_of, value
from heyllm_core.matchers.validate import Problem
from heyllm_core.model.values import Spec
from heyllm_core.suite.templates import Role, Yields

REDUCER: Fields = {
    "module": PATH,
    "export": PATH,
    "command": PATH,
    "args": value(defined("words"), fill=Role.EXACT),
    "cwd": PATH,
    "env": SCALARS,
    "timeoutMs": TIMEOUT,
    "initialState": value({"description": "Default: {}."}, ref=Yields.VALUE, fill=Role.DATA),
}
EXPECT_STATE = expect(Aspect.REDUCER)


def reducer_problems(settings: Spec) -> Iterator[Problem]:
    yield from one_of(settings, "module", "command")
    for key, needs in (("export", "module"), ("args", "command")):
        if key in settings and needs not in settings:
            yield (key,), f"applies only beside `{needs}`; remove it"
