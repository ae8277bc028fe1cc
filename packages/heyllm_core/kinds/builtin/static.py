"""Checks on files. They stand in the case itself, which has no `expect`."""

from collections.abc import Iterator

from heyllm_core.checks.check import Aspect
from heyllm_core.checks.table import checks_on
from heyllm_core.kinds.kind import Block, Kind
from heyllm_core.kinds.shapes import ANY, Shape, bad_pattern, defined, one_of, value
from heyllm_core.matchers.validate import Problem
from heyllm_core.model.values import JsonObject, Spec
from heyllm_core.suite.templates import KeyPath, Role, Yields

_PROSE_IN_A_RULE = {
    (*item, key): Role.PROSE for item in ((), (ANY,)) for key in ("message", "flags")
}
_FILE_CHECKS = {
    key: Shape(check.schema or {}, fills={(): check.fill, **_PROSE_IN_A_RULE})
    for key, check in checks_on([Aspect.FILES]).items()
}
_SIDES: dict[KeyPath, Yields] = {("left",): Yields.BYTES, ("right",): Yields.BYTES}
_GLOBS = value(defined("names"), fill=Role.EXACT)


class Static(Kind):
    order = 10
    concurrency = 8
    refs_may_be_missing = True
    inputs = {"file": _GLOBS, "files": _GLOBS}
    checks = _FILE_CHECKS | {"compare": _FILE_CHECKS["compare"]._replace(refs=_SIDES)}

    def blocks(self, spec: Spec) -> list[Block]:
        # A key that is not known counts as a check here, so that it cannot pass unseen.
        own = {k: v for k, v in spec.items() if k in self.checks or k not in self.fields}
        return [Block((), own, frozenset([Aspect.FILES]))]

    def is_in_check(self, path: KeyPath) -> bool:
        return bool(path) and path[0] in ("forbid", "require")

    def missing_check(self, spec: Spec) -> str | None:
        rules = [key for key in self.checks if spec.get(key, False) is not False]
        if rules or spec.get("mustExist", True):
            return None
        return "add `forbid` or `require`, or drop `mustExist: false`"

    def problems(self, spec: Spec, layer: JsonObject) -> Iterator[Problem]:
        yield from one_of(spec, "file", "files", "compare")
        if compare := spec.get("compare"):
            for key in (key for key in self.checks if key in spec and key != "compare"):
                yield (key,), "is not applied beside `compare`; move it to a case of its own"
            if compare["left"] == compare["right"]:
                yield ("compare", "right"), "is the same ref as `left`, so it checks nothing"
            if "sections" in compare:
                yield from bad_pattern(compare["sections"], ("compare", "sections"))


KIND = Static("static")
