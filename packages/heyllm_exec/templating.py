"""Fills in `{{NAME}}`, once.

The suite's author wrote `vars` and `env`, so those go in as they are. A saved value or a dataset's
cell came from elsewhere, so it stays text wherever it lands: percent-encoded in a URL, escaped in a
pattern, and in a shell command passed as an environment variable, which the shell never parses.
"""

import contextlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from heyllm_core.errors import Unverified
from heyllm_core.matchers.cells import scalar_of
from heyllm_core.suite import shell
from heyllm_core.suite.templates import LENIENT, PLACEHOLDER, Role, split_at
from heyllm_core.text.encoding import encode
from heyllm_core.text.jsontext import as_text, loads

SHELL_VALUE = "HEYLLM_VALUE_"  # begins the name of each variable that carries one


@dataclass
class Scope:
    trusted: Mapping[str, str] = field(default_factory=dict)
    foreign: Mapping[str, Any] = field(default_factory=dict)
    shell_values: dict[str, str] = field(default_factory=dict)  # for the command's environment

    def fill(self, text: str, role: Role) -> Any:
        if "{{" not in text:
            return text
        if role is Role.SHELL:
            return self._script(text)
        whole = PLACEHOLDER.fullmatch(text)
        if whole and whole[1] in self.foreign:
            value = self.foreign[whole[1]]
            if role in (Role.DATA, Role.NUMBER):
                return scalar_of(value) if role is Role.NUMBER and isinstance(value, str) else value
            if role is Role.PATTERN:
                return as_text(value)
        if role is Role.NUMBER and whole and whole[1] in self.trusted:
            with contextlib.suppress(ValueError):
                return loads(self.trusted[whole[1]])
        filled, position = "", 0
        for found in PLACEHOLDER.finditer(text):
            filled += text[position : found.start()]
            filled += self._value(found, role, filled)
            position = found.end()
        return filled + text[position:]

    def _value(self, found: re.Match[str], role: Role, before: str) -> str:
        name = found[1]
        if name not in self.foreign:
            if name not in self.trusted and role not in LENIENT:
                raise Unverified(f"{found[0]} is not defined")
            return self.trusted.get(name, found[0])
        value = as_text(self.foreign[name])
        if role is Role.URL and before:
            # A client would resolve ".." against the path before it.
            return quote(encode(value), safe="") if value.strip(".") else "%2E" * len(value)
        if role is Role.PATTERN:
            return re.sub(r"[][\\^$.*+?(){}|/-]", r"\\\g<0>", value)
        return value

    def _script(self, text: str) -> str:
        pieces, names = split_at(text, self.foreign)
        pieces = [
            PLACEHOLDER.sub(lambda found: self._value(found, Role.SHELL, ""), piece)
            for piece in pieces
        ]
        variables = [f"{SHELL_VALUE}{len(self.shell_values) + n}" for n in range(len(names))]
        for variable, name in zip(variables, names, strict=True):
            self.shell_values[variable] = as_text(self.foreign[name])
        try:
            return shell.script_of(pieces, variables)
        except shell.NoPlace as error:
            raise Unverified(f"{{{{{names[error.gap]}}}}} {error}") from error
