"""The one table of checks, by key."""

import functools
import importlib
import pkgutil
from collections.abc import Collection, Iterator

from heyllm_core.checks import keys
from heyllm_core.checks.check import Aspect, Check, Expect
from heyllm_core.errors import Unverified, suggest
from heyllm_core.matchers.validate import Problem
from heyllm_core.suite.templates import KeyPath, Role, Yields, dotted

_TAKE_NUMBERS = frozenset("$gt $gte $lt $lte $length $minLength $maxLength $exists $number".split())


@functools.cache
def all_checks() -> dict[str, Check]:
    found: list[Check] = []
    for module in pkgutil.iter_modules(keys.__path__):
        found += importlib.import_module(f"{keys.__name__}.{module.name}").CHECKS
    return {check.key: check for check in sorted(found, key=lambda check: check.aspect)}


def checks_on(aspects: Collection[Aspect]) -> dict[str, Check]:
    return {key: check for key, check in all_checks().items() if check.aspect in aspects}


def require_known(expect: Expect, aspects: Collection[Aspect], path: KeyPath) -> None:
    """Raises Unverified for a key that is no check, or that looks at what was not observed."""
    for key in expect:
        check = all_checks().get(key)
        if check is None or check.aspect not in aspects:
            cause = "this case cannot observe" if check else "this heyllm does not know"
            fix = suggest(key, checks_on(aspects))
            raise Unverified(f"{cause} the check '{key}'; {fix}", dotted((*path, key)))


def problems_in(expect: Expect, path: KeyPath) -> Iterator[Problem]:
    """The checks that are malformed, or can never fail. The schema reports unknown keys."""
    for key, value in expect.items():
        if check := all_checks().get(key):
            yield from check.problems(value, (*path, key))


def role_within(path: KeyPath) -> Role:
    """How text is filled in at a path that starts with a check's key."""
    if path[-1] in ("$pattern", "$notPattern"):
        return Role.PATTERN
    if path[-1] in _TAKE_NUMBERS:
        return Role.NUMBER
    check = all_checks().get(str(path[0]))
    return check.fill if check else Role.PROSE


def yields_within(path: KeyPath) -> Yields | None:
    """What a ref must yield at a path that starts with a check's key."""
    if path[-1] == "$schema" and path.count("$schema") == 1:
        return Yields.JSON
    check = all_checks().get(str(path[0]))
    return check.ref if check and len(path) <= 2 else None
