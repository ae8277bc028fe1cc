"""The values of a test's vars, once files are read and vars within vars are filled in."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from heyllm_core.suite.templates import as_written, without_literals
from heyllm_core.text.jsontext import as_text
from heyllm_import import nunjucks
from heyllm_import.source import At, NotCarried, script_in
from heyllm_import.tests import Test
from heyllm_import.workspace import Workspace

IMAGE = "\0image:"  # stands before the path of an image, in place of its data URL
_IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
_OTHER_MEDIA = ".pdf .bmp .svg .tiff .mp3 .wav .m4a .ogg .flac .mp4 .webm .mov".split()
_MOST_NESTED = 5


@dataclass(frozen=True)
class Values:
    filled: dict[str, Any]
    written: dict[str, Any]  # as a case's `vars` spell them


def values_of(test: Test, workspace: Workspace) -> Values:
    read = {name: _value(at, workspace) for name, at in test.vars.items()}
    filled = {name: value for name, (value, _) in read.items()}
    for _ in range(_MOST_NESTED):
        filled = {name: _filled(value, filled, test.vars[name]) for name, value in filled.items()}
    written = {}
    for name, (value, file) in read.items():
        if file and value and filled[name] == value and not workspace.keys.are_in(value):
            written[name] = {"include": workspace.from_cases(file)}
        elif not str(value).startswith(IMAGE):
            written[name] = as_written(filled[name])
    return Values(filled, written)


def _value(at: At, workspace: Workspace) -> tuple[Any, Path | None]:
    """With its file, if it is that file's text."""
    if isinstance(at.value, str) and at.value.startswith("package:"):
        raise NotCarried(at, "this var comes from an npm package; write its value out")
    if not at.is_file:
        value = at.plain()
        if _would_be_misread(value):
            raise NotCarried(at, "a suite reads a lone `include` or `literal` otherwise; add a key")
        return value.removesuffix("\n") if isinstance(value, str) else value, None
    if script_in(at.value):
        raise NotCarried(at, "this var is made by code; write its value out")
    file = at.files()[0]
    suffix = file.suffix.lower()
    if suffix in _IMAGES:
        return IMAGE + workspace.from_cases(file), None
    if suffix in _OTHER_MEDIA:
        raise NotCarried(at, f"a {suffix} file as a var; send it as a part of the message")
    if suffix in (".yaml", ".yml"):
        return as_text(at.document(file).plain()), None
    return at.text_of(file).strip(), file


def _would_be_misread(value: Any) -> bool:
    is_include = isinstance(value, dict) and value.keys() == {"include"}
    return (is_include and isinstance(value["include"], str)) or without_literals(value) != value


def _filled(value: Any, values: dict[str, Any], at: At) -> Any:
    """A text that names something unknown stays as it is, since it may be about templates."""
    is_template = isinstance(value, str) and nunjucks.is_template(value)
    if is_template and nunjucks.names_in(value, at) <= values.keys():
        return nunjucks.fill(value, values, at)
    return value
