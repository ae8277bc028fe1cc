"""The files of the suite: heyllm.yaml, and a folder with its cases and code."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from heyllm_core.model.values import JsonObject
from heyllm_core.suite import spelling
from heyllm_core.text import encoding
from heyllm_core.text.jsontext import as_text
from heyllm_import.cases import Case
from heyllm_import.providers.registry import Providers
from heyllm_import.workspace import FOLDER, Names, Workspace, slug

CONFIG = "heyllm.yaml"
_SHARED = ("prompt", "messages", "input", "variants", "tools")
_WORTH_SHARING = 80  # characters
_GUARD = (
    "The cases hold a copy of this file's text. After an edit, import again, or edit the cases "
    "and the original's copy."
)


def files_of(cases: list[Case], providers: Providers, workspace: Workspace) -> dict[str, bytes]:
    files = dict(_originals(workspace))
    layers = [_guard(files, workspace)] if files else []
    names = Names()
    by_layer: dict[tuple[bool, bool, str, str], list[Case]] = {}
    for case in cases:
        key = "skip" in case.keys, case.body.is_scored, case.body.judge, case.body.embedder
        by_layer.setdefault(key, []).append(case)
    used: set[str] = set()
    # The layers that need no grader come first, since a red in one halts the rest.
    for (is_stub, is_scored, judge, embedder), own in sorted(by_layer.items()):
        purpose = "scored" if is_scored else "judged" if judge or embedder else "replies"
        name = names.take("todo" if is_stub else purpose)
        asked = {provider.name for case in own for provider in case.providers}
        graders = {key: each for key, each in (("judge", judge), ("embedder", embedder)) if each}
        used |= asked | {*graders.values()}
        layer: JsonObject = {"name": name, "kind": "judge" if is_scored else "llm", "gate": True}
        layer |= _moved_up(own, "subject" if is_scored else "provider") | graders
        if variables := providers.variables_of(asked | {*graders.values()}):
            layer["env"] = variables
        layer |= _concurrency(workspace) | {"include": f"{FOLDER}/{name}.yaml"}
        layers.append(layer)
        files[f"{FOLDER}/{name}.yaml"] = _yaml(_with_anchors([case.keys for case in own]))
    for name, text in workspace.scripts.files():
        files[f"{FOLDER}/{name}"] = encoding.encode(text)
    settings = providers.settings_of(used)
    config = {"version": 1} | ({"providers": settings} if settings else {}) | {"layers": layers}
    return {CONFIG: _yaml(config)} | files


def _yaml(value: JsonObject) -> bytes:
    return encoding.encode(spelling.document(value))


def _originals(workspace: Workspace) -> Iterator[tuple[str, bytes]]:
    names = Names()
    for file in workspace.copied:
        name = names.take(slug(file.stem, "prompt")) + file.suffix
        yield f"{FOLDER}/originals/{name}", file.read_bytes()


def _guard(originals: dict[str, bytes], workspace: Workspace) -> JsonObject:
    """Without this layer, an edit to such a prompt would go untested, and the suite stay green."""
    cases = []
    for copy, file in zip(originals, workspace.copied, strict=True):
        path = workspace.from_root(file)
        compared = {"left": f"file:{path}", "right": f"file:{copy}"}
        cases.append({"name": f"{path} is as imported", "description": _GUARD, "compare": compared})
    return {"name": "copied-prompts", "kind": "static", "cases": cases}


def _concurrency(workspace: Workspace) -> JsonObject:
    for key in ("commandLineOptions", "evaluateOptions"):
        most = workspace.config.get(key).get("maxConcurrency").value
        if isinstance(most, int) and most > 0:
            return {"concurrency": int(most)}
    return {}


def _moved_up(cases: list[Case], key: str) -> JsonObject:
    """Takes a key out of the cases, if all have the same value there."""
    value = cases[0].keys.get(key)
    if value is None or any(case.keys.get(key) != value for case in cases):
        return {}
    for case in cases:
        del case.keys[key]
    return {key: value}


def _with_anchors(cases: list[JsonObject]) -> JsonObject:
    """A long prompt stands once, at the top, so that it can be edited there."""
    uses = Counter(as_text(case[key]) for case in cases for key in _SHARED if key in case)
    names, shared = Names(), dict[str, spelling.Anchored]()

    def spelt(key: str, value: Any) -> Any:
        text = as_text(value) if key in _SHARED else ""
        if uses[text] < 2 or len(text) < _WORTH_SHARING:
            return value
        if text not in shared:
            shared[text] = spelling.Anchored(names.take(key), value)
        return spelling.Alias(shared[text].name)

    spelt_cases = [{key: spelt(key, value) for key, value in case.items()} for case in cases]
    top = {"x-shared": {each.name: each for each in shared.values()}} if shared else {}
    return top | {"cases": spelt_cases}
