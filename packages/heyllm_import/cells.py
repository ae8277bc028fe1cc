"""Translates a test for each of its prompts and providers. Each such pair is a cell."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path

from heyllm_core.model.values import JsonObject
from heyllm_core.suite.templates import as_written, strings
from heyllm_core.text.jsontext import as_text
from heyllm_import.assertions.assertion import Check, Setting
from heyllm_import.assertions.verdict import Verdict
from heyllm_import.bodies import Body, bodies_of
from heyllm_import.prompts import Prompt
from heyllm_import.providers.provider import Provider
from heyllm_import.providers.registry import Providers
from heyllm_import.requests import Request, request_of
from heyllm_import.source import At, NotCarried
from heyllm_import.tests import Test
from heyllm_import.values import Values, values_of
from heyllm_import.workspace import Workspace

# promptfoo hands a test's other options to the provider.
_OWN_OPTIONS = """prefix suffix transform postprocess provider rubricPrompt factuality repeat
disableVarExpansion disableDefaultAsserts disableConversationVar runSerially storeOutputAs
transformVars""".split()


@dataclass
class Cell:
    prompt: Prompt
    provider: Provider
    request: JsonObject = field(default_factory=dict)
    vars: JsonObject = field(default_factory=dict)
    bodies: list[Body] = field(default_factory=list)  # none if it is lost, or has no check
    copied: tuple[Path, ...] = ()
    idle: set[int] = field(default_factory=set)
    losses: list[NotCarried] = field(default_factory=list)


class Cells:
    def __init__(
        self, workspace: Workspace, providers: Providers, prompts: list[Prompt], tests: list[Test]
    ) -> None:
        self._workspace = workspace
        self._providers = providers
        self._prompts = prompts
        stored = (test.option("storeOutputAs").value for test in tests)
        names = "|".join(re.escape(str(name)) for name in {"_conversation", *filter(None, stored)})
        self._earlier_reply = re.compile(rf"\{{[{{%][^}}]*?\b({names})\b")

    def of(self, test: Test) -> list[Cell]:
        """Raises NotCarried if the whole test is lost."""
        if test.loss:
            raise test.loss
        self._refuse_hooks(test)
        values = values_of(test, self._workspace)
        cells = [Cell(prompt, provider) for prompt, provider in self._pairs(test)]
        if not cells:
            raise NotCarried(test.at, "it has no provider or no prompt; check their labels")
        for cell in cells:
            try:
                self._fill(cell, test, values)
            except NotCarried as loss:
                cell.losses.append(loss)
        return cells

    def _refuse_hooks(self, test: Test) -> None:
        for at, reason in (
            (self._workspace.config.get("extensions"), "an extension may change any test"),
            (test.get("assertScoringFunction"), "code decides the verdict; make it one `$check`"),
            (test.option("transformVars"), "code changes the vars; write the result out"),
        ):
            if at.value:
                raise NotCarried(at, reason)

    def _pairs(self, test: Test) -> Iterator[tuple[Prompt, Provider]]:
        options = {key: at for key, at in test.options.items() if key not in _OWN_OPTIONS}
        for prompt in self._prompts:
            if not prompt.loss and not _is_among(prompt.labels, test.get("prompts")):
                continue
            if (at := test.get("providerOutput")).value:
                own = self._providers.fixed_output(at)
                yield prompt, self._providers.in_place_of_the_listed(own, at)
            elif (at := test.get("provider")).value:
                own = self._providers.subject(at, prompt.config | options)
                yield prompt, self._providers.in_place_of_the_listed(own, at)
            else:
                for at in self._providers.listed:
                    provider = self._providers.subject(at, prompt.config | options)
                    is_asked = prompt.loss or _is_among(prompt.labels, provider.at.get("prompts"))
                    if is_asked and _is_among(provider.labels, test.get("providers")):
                        yield prompt, provider

    def _fill(self, cell: Cell, test: Test, values: Values) -> None:
        setting = Setting(test, values.filled, cell.provider, self._providers, self._workspace)
        verdict = Verdict(setting)
        cell.idle, cell.losses = verdict.idle, verdict.losses
        cell.losses += filter(None, [cell.provider.loss])
        self._refuse_earlier_replies(cell.prompt, test)
        request = request_of(cell.prompt, test, values, self._workspace)
        cell.request = self._keys_of(request, cell.provider, test, values)
        cell.copied = request.copied
        asks_another = any(check.subject for check in verdict.checks)
        is_template = request.vars is not None and (asks_another or _is_sent(request, cell.request))
        refers_to_vars = _point_at_vars(cell.request, values)
        has_code = any("$check" in as_text(check.expect) for check in verdict.checks)
        if is_template or refers_to_vars or has_code:
            cell.vars = values.written | ((request.vars or {}) if is_template else {})
        if verdict.checks and not cell.losses:
            _refuse_empty_messages(cell.request, request, cell.prompt.at)
            cell.bodies = self._bodies(cell, request, verdict.checks, test, values)
        written = [cell.request, cell.vars, [body.keys for body in cell.bodies]]
        copied = [cell.prompt.at.text_of(file) for file in cell.copied]
        if self._workspace.keys.are_in([written, copied]):
            raise NotCarried(test.at, "a key is written in it, or in its prompt; remove that")

    def _bodies(
        self, cell: Cell, request: Request, checks: list[Check], test: Test, values: Values
    ) -> list[Body]:
        repeat, own = self._repeat(test), [check for check in checks if not check.subject]
        bodies = bodies_of(cell.request, own, repeat) if own else []
        others = {check.subject.name: check.subject for check in checks if check.subject}
        for name, subject in others.items():
            keys = self._keys_of(request, subject, test, values)
            its_own = [check for check in checks if check.subject is subject]
            bodies += [replace(body, subject=name) for body in bodies_of(keys, its_own, repeat)]
        return bodies

    def _keys_of(
        self, request: Request, provider: Provider, test: Test, values: Values
    ) -> JsonObject:
        added = provider.adapt(values.filled, request.text) if provider.adapt else {}
        keys = added if "prompt" in added else request.keys | added
        if output := test.get("providerOutput").plain():
            keys = keys | {"params": {"data": {"output": as_written(as_text(output))}}}
        return keys | ({"tools": as_written(provider.tools)} if provider.tools else {})

    def _refuse_earlier_replies(self, prompt: Prompt, test: Test) -> None:
        written = [prompt.raw, *(at.value for at in [*test.vars.values(), *test.assertions])]
        for _, text in strings(written):
            found = self._earlier_reply.search(text)
            if found and found[1] not in test.vars:
                reason = f"it needs an earlier test's reply as {found[1]}; write a `conversation`"
                raise NotCarried(test.at, reason)

    def _repeat(self, test: Test) -> int:
        config = self._workspace.config
        places = (
            config.get(key).get("repeat") for key in ("commandLineOptions", "evaluateOptions")
        )
        at = next((each for each in (test.option("repeat"), *places) if each.value), None)
        return max(1, int(at.number("`repeat`"))) if at else 1


def _is_among(labels: tuple[str, ...], wanted: At) -> bool:
    """A name also stands for all that begin with it and a colon."""
    patterns = [str(each.value).replace("[", "[[]") for each in wanted.each()]
    patterns += [f"{pattern}:*" for pattern in patterns]
    is_named = any(fnmatchcase(label, pattern) for label in labels for pattern in patterns)
    return wanted.value is None or is_named


def _is_sent(request: Request, keys: JsonObject) -> bool:
    return all(keys.get(key) == value for key, value in request.keys.items())


def _point_at_vars(keys: JsonObject, values: Values) -> bool:
    """Has `params.data` name each var that it repeats, so that the value stands once."""
    data = keys.get("params", {}).get("data", {})
    texts = {name: each for name, each in values.filled.items() if each and isinstance(each, str)}
    names = [
        name for name in texts if name.isidentifier() and data.get(name) == as_written(texts[name])
    ]
    data.update({name: f"{{{{{name}}}}}" for name in names})
    return bool(names)


def _refuse_empty_messages(keys: JsonObject, request: Request, at: At) -> None:
    if _is_sent(request, keys) and request.text is not None and not request.text.strip():
        raise NotCarried(at, "the prompt comes out empty for some tests; give their vars a value")
