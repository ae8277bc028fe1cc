"""The values of a promptfoo config, each with the file and line that it stands on."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from heyllm_core.suite import yaml12
from heyllm_core.suite.finding import find_files
from heyllm_core.text import encoding

FILE = "file://"
JAVASCRIPT = (".js", ".cjs", ".mjs", ".ts", ".cts", ".mts")
DATA_FILES = (".yaml", ".yml", ".json")
_MOST_REFS = 20


class NotCarried(Exception):
    """Something that has no counterpart here, or that cannot be read."""

    def __init__(self, at: "At", reason: str) -> None:
        super().__init__(f"{at.place}: {reason}")
        self.at = at
        self.reason = reason


@dataclass(frozen=True)
class At:
    value: Any
    file: Path
    line: int
    config: "At | None" = None  # None if this is the config itself

    @property
    def place(self) -> str:
        return f"{os.path.relpath(self.file)}:{self.line}"

    @property
    def root(self) -> "At":
        return self.config or self

    @property
    def folder(self) -> Path:
        """Where `file://` starts."""
        return self.root.file.parent

    def holding(self, value: Any, line: int | None = None) -> "At":
        return At(value, self.file, line or self.line, self.root)

    def get(self, key: Any) -> "At":
        """Its value is None if there is no such key."""
        try:
            value = self.value[key] if isinstance(self.value, dict | list) else None
        except (LookupError, TypeError):
            value = None
        has_places = value is not None and hasattr(self.value, "places")
        return self.holding(value, self.value.places[key][0] if has_places else None)._followed()

    def items(self) -> dict[str, "At"]:
        if self.value is not None and not isinstance(self.value, dict):
            raise NotCarried(self, "this must be a mapping")
        return {key: self.get(key) for key in self.value or ()}

    def each(self) -> list["At"]:
        """The items of a list. Any other value stands for a list of one."""
        if isinstance(self.value, list):
            return [self.get(index) for index in range(len(self.value))]
        return [] if self.value is None else [self]

    def plain(self, depth: int = 0) -> Any:
        """As plain JSON, with each `$ref` replaced."""
        if depth > yaml12.MAX_DEPTH:
            raise NotCarried(self, "a $ref here leads back to itself")
        if isinstance(self.value, dict):
            return {key: each.plain(depth + 1) for key, each in self.items().items()}
        if isinstance(self.value, list):
            return [each.plain(depth + 1) for each in self.each()]
        return self.value

    def text(self, what: str) -> str:
        if not isinstance(self.value, str) or not self.value.strip():
            raise NotCarried(self, f"{what} must be text")
        return self.value

    def number(self, what: str) -> float:
        if isinstance(self.value, bool) or not isinstance(self.value, int | float):
            raise NotCarried(self, f"{what} must be a number")
        return self.value

    @property
    def is_file(self) -> bool:
        return isinstance(self.value, str) and self.value.startswith(FILE)

    def files(self, pattern: str | None = None) -> list[Path]:
        """The files that this path or glob names, of which there is at least one."""
        pattern = (pattern or self.value).removeprefix(FILE)
        if found := find_files(self.folder, pattern) if "\0" not in pattern else []:
            return found
        raise NotCarried(self, f"there is no file '{pattern}'; paths start at the config's folder")

    def text_of(self, file: Path) -> str:
        try:
            return encoding.decode(file.read_bytes())
        except OSError as error:
            raise NotCarried(self, f"cannot read {file.name}: {error.strerror}") from error
        except encoding.NotText as error:
            raise NotCarried(At(None, file, error.line), str(error)) from error

    def document(self, file: Path) -> "At":
        return parsed(At(self.text_of(file), file, 1, self.root))

    def loaded(self) -> Iterator["At"]:
        """Each of its items, with those of any YAML or JSON file in place of that file's name."""
        for each in self.each():
            if each.is_file and each.value.endswith(DATA_FILES):
                for file in each.files():
                    yield from each.document(file).each()
            else:
                yield each

    def _followed(self) -> "At":
        at = self
        for _ in range(_MOST_REFS):
            target = at._target()
            if target is None:
                break
            beside = {key: each for key, each in at.value.items() if key != "$ref"}
            is_extended = beside and isinstance(target.value, dict)
            at = at.holding(target.value | beside) if is_extended else target
        return at

    def _target(self) -> "At | None":
        """None also for a `$ref` that leads nowhere, since a JSON Schema has ones of its own."""
        if not isinstance(self.value, dict) or not isinstance(self.value.get("$ref"), str):
            return None
        name, _, pointer = self.value["$ref"].partition("#")
        file = self.folder / name.removeprefix(FILE)
        if name and not os.path.isfile(file):
            return None
        at = self.document(file) if name else self.root
        for step in unquote(pointer).split("/")[1:]:
            key: Any = step.replace("~1", "/").replace("~0", "~")
            key = int(key) if isinstance(at.value, list) and key.isdecimal() else key
            try:
                at = at.holding(at.value[key], at.value.places[key][0])
            except (LookupError, TypeError, AttributeError):
                return None
        return at


def parsed(text: At) -> At:
    """YAML or JSON that starts on the line of `text`."""
    try:
        documents = yaml12.documents_of(encoding.encode(text.value))
    except yaml12.YamlError as error:
        raise NotCarried(replace(text, line=text.line + error.at[0] - 1), error.message) from error
    if len(documents) > 1:
        raise NotCarried(text, "it holds several YAML documents; remove the ---")
    return replace(text, value=documents[0] if documents else None)


def script_in(written: str) -> tuple[str, str] | None:
    """The path and the function's name, if this names Python or JavaScript. The name may be ""."""
    path = written.removeprefix(FILE)
    for file, name in ((path, ""), path.rpartition(":")[::2]):
        if file.endswith((".py", *JAVASCRIPT)):
            return file, name
    return None
