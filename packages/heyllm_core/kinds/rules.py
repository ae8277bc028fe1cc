"""Lint rules that several kinds share."""

from collections.abc import Iterable, Iterator

from heyllm_core.matchers.patterns import BadPattern, compile_pattern
from heyllm_core.matchers.validate import Problem
from heyllm_core.model.values import Spec
from heyllm_core.suite.templates import KeyPath


def one_of(spec: Spec, *keys: str) -> Iterator[Problem]:
    given = [key for key in spec if key in keys]
    if not given:
        yield (), f"the case needs one of: {', '.join(keys)}"
    elif len(given) > 1:
        yield (given[1],), f"cannot stand beside `{given[0]}`; keep one"


def repeated_names(spec: Spec, key: str) -> Iterator[Problem]:
    names = [item["name"] for item in spec[key]] if isinstance(spec.get(key), list) else []
    for index, name in enumerate(names):
        if name in names[:index]:
            yield (key, index, "name"), f"two {key} are named '{name}'; rename one"


def bad_pattern(source: str, path: KeyPath) -> Iterator[Problem]:
    try:
        compile_pattern(source)
    except BadPattern as error:
        yield path, f"bad pattern /{source}/: {error}"


def inside(key: str, problems: Iterable[Problem]) -> Iterator[Problem]:
    """The problems of a nested mapping, with paths that start at the case."""
    return (((key, *path), message) for path, message in problems)
