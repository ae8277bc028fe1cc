"""Reads the files of a suite, and puts a file's text in place of each `{include: PATH}`."""

from pathlib import Path
from typing import Any

from heyllm_core.suite import yaml12
from heyllm_core.suite.templates import SCHEMES
from heyllm_core.text import encoding
from heyllm_lint.problems import Place, Problems

# Elsewhere, as in a check or a tool's answer, a mapping with the key `include` is the user's data.
_TEXTS = ("system", "prompt", "content", "user", "assistant")
_HOLDERS = ("layers", "cases", "input", "messages", "conversation")


class Includes:
    """`{include: PATH}`: a file's text, as if it were written in the suite itself.

    What a `file:` ref yields is never a template. An included prompt is one.
    """

    def __init__(self, file: Path, problems: Problems) -> None:
        self._file = file
        self._problems = problems
        self._texts: dict[str, str] = {}  # Many cases may include one file.

    def fill(self, holder: Any) -> None:
        """Changes `holder` itself, which keeps the places of all its other values."""
        if isinstance(holder, list):
            for each in holder:
                self.fill(each)
        for key, value in holder.items() if isinstance(holder, dict) else ():
            if key in _TEXTS or (key == "messages" and _is_include(value)):
                self._replace(holder, key)
            elif key in _HOLDERS:
                self.fill(value)
            elif key == "variants" and isinstance(value, dict):
                self.fill(list(value.values()))
            elif key == "vars" and isinstance(value, dict):
                for name in value:
                    self._replace(value, name, is_a_value=True)

    def _replace(self, holder: Any, key: str, *, is_a_value: bool = False) -> None:
        if not _is_include(holder[key]):
            return
        name = holder[key]["include"]
        try:
            text = self._text_of(name)
            if key == "messages" and not is_a_value:
                holder[key] = _messages_in(text)
            elif text.startswith(SCHEMES) and not is_a_value:
                raise ValueError("it starts as a ref does, and would be taken for one")
            else:
                holder[key] = text
        except (OSError, ValueError, yaml12.YamlError) as error:
            line = error.at[0] if isinstance(error, yaml12.YamlError) else getattr(error, "line", 0)
            cause = getattr(error, "strerror", error)
            fix = "; paths start at this file's folder" if isinstance(error, OSError) else ""
            message = f"cannot include '{name}'{f', line {line}' if line else ''}: {cause}{fix}"
            self._problems.error(Place(self._file, holder), (key,), message)
            holder[key] = [{"user": name}] if key == "messages" else name

    def _text_of(self, name: str) -> str:
        if name not in self._texts:
            self._texts[name] = encoding.decode((self._file.parent / name).read_bytes()).strip()
        if not self._texts[name]:
            raise ValueError("it is empty")
        return self._texts[name]


def _is_include(value: Any) -> bool:
    return isinstance(value, dict) and len(value) == 1 and isinstance(value.get("include"), str)


def _messages_in(text: str) -> list[Any]:
    documents = yaml12.documents_of(encoding.encode(text))
    if len(documents) != 1 or not isinstance(documents[0], list):
        raise ValueError("it must hold one list of messages, as JSON or YAML")
    # A plain list has no places, so a problem in it points to the include, in the right file.
    return [dict(each) if isinstance(each, dict) else each for each in documents[0]]


def read(file: Path, problems: Problems) -> Place | None:
    """The document in a file; None if it cannot be read."""
    try:
        loaded = yaml12.load(file.read_bytes())
    except OSError as error:
        problems.error(Place(file, None), (), f"cannot read the file: {error.strerror}")
        return None
    except yaml12.YamlError as error:
        problems.error(Place(file, None, error.at), (), error.message)
        return None
    for problem in loaded.problems:
        problems.error(Place(file, None, problem.at), (), problem.message)
    documents = [document for document in loaded.documents if document is not None] or [None]
    if len(documents) > 1:
        second = Place(file, None, yaml12.locate(documents[1], ()))
        problems.error(second, (), "a second YAML document would never run; remove the ---")
    Includes(file, problems).fill(documents[0])
    return Place(file, documents[0], yaml12.locate(documents[0], ()))
