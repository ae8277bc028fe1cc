"""Fills in Nunjucks templates with Jinja, as far as the two are known to agree.

Anything else is refused, since a prompt that came out differently would make another test.
"""

import functools
import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jinja2
from jinja2 import meta, nodes
from jinja2.sandbox import SandboxedEnvironment

from heyllm_core.text.jsontext import as_text
from heyllm_core.text.trees import map_strings
from heyllm_import.source import At, NotCarried

_ALIKE = (
    *(nodes.Output, nodes.TemplateData, nodes.Name, nodes.Const, nodes.Getattr, nodes.Getitem),
    *(nodes.If, nodes.CondExpr, nodes.For, nodes.Tuple, nodes.Assign, nodes.Filter),
    *(nodes.Not, nodes.And, nodes.Or, nodes.Compare, nodes.Operand),
)
# promptfoo takes a text with a tag that its line does not close as plain text throughout.
_OPEN_TAG = re.compile(r"\{%[^%]*$|\{\{[^}]*$|\{#[^#]*$", re.MULTILINE)
_SYNTAX = re.compile(r"\{[{%#]")


class _List(list[Any]):
    def __bool__(self) -> bool:
        return True  # as in JavaScript, even if it is empty


class _Object(dict[str, Any]):
    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Any]:
        return iter(self.items())


class _Environment(SandboxedEnvironment):
    def getitem(self, holder: Any, key: Any) -> Any:
        if isinstance(holder, jinja2.runtime.LoopContext):
            return super().getattr(holder, key)
        if key == "length" and isinstance(holder, list | str):
            return len(holder)
        try:
            return holder[key]
        except (LookupError, TypeError, jinja2.UndefinedError):
            return jinja2.Undefined()

    def getattr(self, holder: Any, name: str) -> Any:
        return self.getitem(holder, name)


def as_javascript_prints(value: Any) -> str:
    if value is None or isinstance(value, jinja2.Undefined):
        return ""
    if isinstance(value, list):
        return ",".join(map(as_javascript_prints, value))
    return "[object Object]" if isinstance(value, dict) else as_text(value)


def _dump(value: Any, indent: int | None = None) -> str:
    if isinstance(value, jinja2.Undefined):
        return ""
    separators = (",", ": " if indent else ":")
    return json.dumps(value, ensure_ascii=False, indent=indent, separators=separators)


_FILTERS: dict[str, Callable[..., Any]] = {
    "dump": _dump,
    "join": lambda items, between="": between.join(map(as_javascript_prints, items)),
    "length": len,
    "load": lambda text: _as_in_javascript(json.loads(text)),
    "lower": lambda value: as_javascript_prints(value).lower(),
    "safe": lambda value: value,
    "trim": lambda value: as_javascript_prints(value).strip(),
    "upper": lambda value: as_javascript_prints(value).upper(),
}
_ENVIRONMENT = _Environment(keep_trailing_newline=True, finalize=as_javascript_prints)
_ENVIRONMENT.globals.clear()
_ENVIRONMENT.filters = _FILTERS | {
    name: _ENVIRONMENT.filters[name] for name in ("default", "first", "last", "replace")
}


def is_template(text: str) -> bool:
    has_raw_block = re.search(r"\{%\s*endraw\s*%\}", text)
    return bool(_SYNTAX.search(text) and (has_raw_block or not _OPEN_TAG.search(text)))


def names_in(text: str, at: At) -> set[str]:
    return set(_compiled_at(text, at)[1]) if is_template(text) else set()


def fill(text: str, values: Mapping[str, Any], at: At) -> str:
    if not is_template(text):
        return text
    template, names = _compiled_at(text, at)
    given = {name: _as_in_javascript(values[name]) for name in names if name in values}
    try:
        return template.render(given)
    except (jinja2.TemplateError, TypeError, ValueError, AttributeError) as error:
        raise NotCarried(at, f"its template cannot be filled in: {error}") from error


def fill_each(value: Any, values: Mapping[str, Any], at: At) -> Any:
    """Each text within a value, but no key."""
    return map_strings(value, lambda text: fill(text, values, at))


def _as_in_javascript(value: Any) -> Any:
    if isinstance(value, dict):
        return _Object({key: _as_in_javascript(item) for key, item in value.items()})
    return _List(map(_as_in_javascript, value)) if isinstance(value, list) else value


def _compiled_at(text: str, at: At) -> tuple[jinja2.Template, frozenset[str]]:
    try:
        return _compiled(text)
    except jinja2.TemplateSyntaxError as error:
        reason = f"line {error.lineno} of its template cannot be translated: {error.message}"
        raise NotCarried(at, reason) from error


@functools.lru_cache(maxsize=256)
def _compiled(text: str) -> tuple[jinja2.Template, frozenset[str]]:
    tree = _ENVIRONMENT.parse(text)
    for node in tree.find_all(nodes.Node):
        if objection := _objection(node):
            raise jinja2.TemplateSyntaxError(objection, node.lineno or 1)
    return _ENVIRONMENT.from_string(tree), frozenset(meta.find_undeclared_variables(tree))


def _objection(node: nodes.Node) -> str:
    if not isinstance(node, _ALIKE):
        return "it calculates, calls or includes something"
    if isinstance(node, nodes.Filter) and node.name not in _ENVIRONMENT.filters:
        return f"it uses the filter '{node.name}'"
    if isinstance(node, nodes.Getattr) and getattr(node.node, "name", "") == "env":
        return f"it reads env.{node.attr}; declare that in the layer's `env`"
    if isinstance(node, nodes.Operand) and node.op in ("eq", "ne"):
        # JavaScript takes "1" for 1, and Python does not.
        is_text = isinstance(node.expr, nodes.Const) and isinstance(node.expr.value, str)
        return "" if is_text else "it compares with something other than a text"
    return ""
