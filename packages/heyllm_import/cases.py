"""Joins the cells of a test into as few cases as say the same, and makes stubs of the rest."""

import re
from dataclasses import dataclass
from typing import Any

from heyllm_core.model.values import JsonObject
from heyllm_core.text.display import excerpt, printable
from heyllm_core.text.jsontext import digest
from heyllm_import.assertions.verdict import leaves
from heyllm_import.bodies import Body
from heyllm_import.cells import Cell
from heyllm_import.keys import without_keys
from heyllm_import.providers.provider import Provider
from heyllm_import.providers.registry import Providers
from heyllm_import.source import At, NotCarried
from heyllm_import.tests import Test
from heyllm_import.workspace import Names, Workspace, slug

_LOST = "TODO: check what `source.assert` asked for"
_UNCHECKED = "TODO: text that a good reply holds"


@dataclass(frozen=True)
class Case:
    keys: JsonObject
    body: Body  # which says what layer it needs
    providers: list[Provider]


class Cases:
    def __init__(self, workspace: Workspace, providers: Providers) -> None:
        self._providers = providers
        self._workspace = workspace
        self._names = Names("{} ({})")
        self.all: list[Case] = []

    def add(self, test: Test, title: str, cells: list[Cell]) -> None:
        """All of `cells` have bodies."""
        groups = _alike(cells)
        for providers, by_prompt in groups:
            # A case with several providers gets each one's name in its id.
            suffix = f" on {providers[0].name}" if len(groups) > 1 and len(providers) == 1 else ""
            for index, body in enumerate(by_prompt[0].bodies):
                own = {cell.prompt.name: cell.bodies[index].keys for cell in by_prompt}
                asked = [self._providers.named(body.subject)] if body.subject else providers
                subject = {"subject" if body.is_scored else "provider": _named(asked)}
                keys = self._head(test, title + suffix) | subject | _vars(by_prompt) | _joined(own)
                self.all.append(Case(keys, body, asked))

    def add_stub(self, test: Test, title: str, cells: list[Cell], losses: list[NotCarried]) -> str:
        """Its one check fails, so that it cannot pass by being switched on."""
        reasons = dict.fromkeys(
            f"{loss.at.file.name}:{loss.at.line}: {loss.reason}" for loss in losses
        )
        why = (
            f"not carried: {'; '.join(reasons)}" if losses else "it had no assertion that can fail"
        )
        providers = list(
            {c.provider.name: c.provider for c in cells if not c.provider.loss}.values()
        )
        asked = [cell for cell in cells if cell.request and self._is_clean(cell.request, cell.vars)]
        requests = {cell.prompt.name: cell.request for cell in asked}
        keys = self._head(test, title)
        keys["skip"] = self._workspace.keys.masked(why)
        providers = providers or [self._providers.stand_in()]
        keys["provider"] = _named(providers)
        keys |= _vars(asked) | (_joined(requests) if asked else {"prompt": "TODO: what to send"})
        keys["expect"] = {"text": _LOST if losses else _UNCHECKED}
        original: JsonObject = {}
        if test.assertions:
            original["assert"] = without_keys([_plain(at) for at in test.assertions])
        if not asked and test.vars:
            original["vars"] = {name: _plain(at) for name, at in test.vars.items()}
        if original and self._is_clean(original):
            keys["source"] = keys.get("source", {}) | original
        self.all.append(Case(keys, Body({}), providers))
        return str(keys["name"])

    def title_of(self, test: Test, number: int) -> str:
        values = [_plain(at) for at in test.vars.values()]
        title = printable(test.title) if self._is_clean(test.title, values) else ""
        # A name with braces would be a template.
        return excerpt(re.sub(r"\{(?=\{)", "{ ", title), 150) or f"test {number}"

    def _head(self, test: Test, title: str) -> JsonObject:
        head: JsonObject = {"name": self._names.take(title)}
        metrics = (each.get("metric").value for each in leaves(test.assertions))
        named = (str(metric) for metric in metrics if metric and self._is_clean(str(metric)))
        if tags := list(dict.fromkeys(slug(metric, "metric") for metric in named)):
            head["tags"] = tags
        metadata = without_keys({name: _plain(at) for name, at in test.metadata.items()})
        return head | ({"source": metadata} if metadata and self._is_clean(metadata) else {})

    def _is_clean(self, *values: Any) -> bool:
        return not self._workspace.keys.are_in(values)


def _alike(cells: list[Cell]) -> list[tuple[list[Provider], list[Cell]]]:
    """The providers that are asked and checked in the same way, each group with its cells."""
    by_provider: dict[str, list[Cell]] = {}
    for cell in cells:
        by_provider.setdefault(cell.provider.name, []).append(cell)
    groups: dict[str, tuple[list[Provider], list[Cell]]] = {}
    for own in by_provider.values():
        shape = digest([[cell.prompt.name, [vars(body) for body in cell.bodies]] for cell in own])
        groups.setdefault(shape, ([], own))[0].append(own[0].provider)
    return list(groups.values())


def _named(providers: list[Provider]) -> Any:
    names = [provider.name for provider in providers]
    return names if len(names) > 1 else names[0]


def _vars(cells: list[Cell]) -> JsonObject:
    values = {name: value for cell in cells for name, value in cell.vars.items()}
    return {"vars": values} if values else {}


def _joined(by_prompt: dict[str, JsonObject]) -> JsonObject:
    """What all prompts share, and a variant for the rest of each."""
    first, *others = by_prompt.values()
    if not others:
        return first
    shared = {
        key: value for key, value in first.items() if all(o.get(key) == value for o in others)
    }
    variants = {
        name: {key: value for key, value in keys.items() if key not in shared}
        for name, keys in by_prompt.items()
    }
    return {"variants": variants} | shared


def _plain(at: At) -> Any:
    try:
        return at.plain()
    except NotCarried as loss:
        return loss.reason
