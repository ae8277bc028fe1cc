"""The prompts of a config."""

import contextlib
import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from heyllm_core.text.jsontext import as_text
from heyllm_import.source import DATA_FILES, FILE, At, NotCarried, script_in
from heyllm_import.workspace import Names, slug

_REMOTE = ("portkey://", "langfuse://", "helicone://")
_PATH = re.compile(r"[^\n{]*\.(txt|md|j2|jsonl?|ya?ml|csv|py|[cm]?[jt]s)(:[\w.]+)?")
_SEPARATOR = re.compile(r"^[ \t]*---[ \t]*$", re.MULTILINE)


@dataclass(frozen=True)
class Prompt:
    at: At
    name: str = ""
    labels: tuple[str, ...] = ()  # what a test's `prompts` may call it
    raw: str = ""
    files: tuple[Path, ...] = ()  # those that its text was read from
    is_whole_file: bool = False
    script: tuple[Path, str] | None = None  # the file and the function that make it
    config: dict[str, At] = field(default_factory=dict)
    loss: NotCarried | None = None


def prompts_of(config: At) -> list[Prompt]:
    listed = config.get("prompts")
    if isinstance(listed.value, dict):  # a label for each path
        entries = [at.holding({"id": key, "label": at.value}) for key, at in listed.items().items()]
    else:
        entries = listed.each() or [listed.holding("{{prompt}}")]
    found: list[Prompt] = []
    for entry in entries:
        try:
            found += list(_of_entry(entry))
        except NotCarried as loss:
            found.append(Prompt(entry, loss=loss))
    names = Names()
    return [
        replace(prompt, name=names.take(slug(prompt.name, f"prompt-{number}")))
        for number, prompt in enumerate(found, 1)
    ]


def _of_entry(entry: At) -> Iterator[Prompt]:
    raw = entry.get("raw") if entry.get("raw").value else entry.get("id")
    written = (raw if isinstance(entry.value, dict) else entry).value
    if not isinstance(written, str):
        raise NotCarried(entry, "a prompt, or its `raw`, must be text")
    labels = [str(each.value) for each in (entry.get("label"), entry.get("id")) if each.value]
    name = str(entry.get("label").value or "")
    prompt = Prompt(entry, name, (*labels, written), config=entry.get("config").items())
    if written.startswith((*_REMOTE, "exec:")):
        raise NotCarried(entry, "this prompt is fetched or run; write it as `exec:COMMAND`")
    if not written.startswith(FILE) and not _is_path(written, entry):
        yield replace(prompt, raw=written)
        return
    path, function = script_in(written) or (written, None)
    for file in entry.files(path):
        own = replace(prompt, name=name or function or file.stem, files=(file,))
        if function is None:
            yield from _in_file(own, file)
        else:
            yield replace(own, files=(), script=(file, function))


def _is_path(written: str, entry: At) -> bool:
    """A sentence may end in the name of a file, so one with spaces must be there to count."""
    if not _PATH.fullmatch(written):
        return False
    return " " not in written or (entry.folder / written[:250]).is_file()


def _in_file(prompt: Prompt, file: Path) -> Iterator[Prompt]:
    text, suffix = prompt.at.text_of(file), file.suffix.lower()
    if suffix in DATA_FILES:
        # Before it is filled in, a template need not be valid JSON or YAML.
        with contextlib.suppress(NotCarried):
            files = [file]
            raw = as_text(_with_files(prompt.at.document(file), files))
            yield replace(prompt, raw=raw, files=tuple(files), is_whole_file=len(files) == 1)
            return
        if FILE in text:
            raise NotCarried(prompt.at, f"{file.name} cannot be read, or names a missing file")
        texts = [text]
    elif suffix == ".txt":
        texts = [part.strip() for part in _SEPARATOR.split(text)]
    elif suffix == ".jsonl":
        texts = text.split("\n")
    elif suffix == ".csv":
        texts = _in_csv(text)
    elif suffix in (".md", ".j2"):
        texts = [text]
    else:
        raise NotCarried(prompt.at, f"promptfoo would run {file.name}; write it as `exec:COMMAND`")
    texts = [each for each in texts if each.strip()]
    if not texts:
        raise NotCarried(prompt.at, f"{file.name} holds no prompt")
    for each in texts:
        yield replace(prompt, raw=each, is_whole_file=each.strip() == text.strip())


def _with_files(at: At, files: list[Path]) -> Any:
    if at.is_file:
        if script_in(at.value):
            raise NotCarried(at, "a part of this prompt is made by code")
        files.append(file := at.files()[0])
        return at.document(file).plain() if file.suffix in DATA_FILES else at.text_of(file)
    if isinstance(at.value, dict):
        return {key: _with_files(each, files) for key, each in at.items().items()}
    return (
        [_with_files(each, files) for each in at.each()] if isinstance(at.value, list) else at.value
    )


def _in_csv(text: str) -> list[str]:
    if "," in text:
        return [row.get("prompt") or "" for row in csv.DictReader(io.StringIO(text))]
    lines = text.split("\n")
    return lines[1:] if lines[0].strip().lower() == "prompt" else lines
