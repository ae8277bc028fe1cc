"""`heyllm import`: translates each test, writes the suite, and says what became of it all."""

import contextlib
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from heyllm_core.cli import lifecycle, programs
from heyllm_core.errors import Refusal
from heyllm_core.model.values import JsonObject
from heyllm_core.suite import spelling
from heyllm_core.suite.finding import CONFIG_NAMES
from heyllm_core.text import encoding
from heyllm_core.text.display import count
from heyllm_core.text.jsontext import as_text
from heyllm_import.assertions.verdict import leaves
from heyllm_import.cases import Case, Cases
from heyllm_import.cells import Cells
from heyllm_import.keys import Keys
from heyllm_import.prompts import prompts_of
from heyllm_import.providers.registry import Providers
from heyllm_import.source import At, NotCarried, script_in
from heyllm_import.tests import Test, tests_of
from heyllm_import.workspace import FOLDER, Names, Topic, Workspace, slug

CONFIG = "heyllm.yaml"
_SHARED = ("prompt", "messages", "input", "variants", "tools")
_WORTH_SHARING = 80  # characters
_GUARD = (
    "The cases hold a copy of this file's text. After an edit, import again, or edit the cases "
    "and the original's copy."
)
_READ = "prompts providers targets tests defaultTest scenarios".split()
_KNOWN = [*_READ, *"description env extensions redteam assertionTemplates $schema".split()]
_RUN_OPTIONS = ("repeat", "maxConcurrency", "delay", "grader")
_NARROWING = (
    "prompts",
    "providers",
    "tests",
    "vars",
    "assertions",
    "promptPrefix",
    "promptSuffix",
    "var",
)
_ALWAYS_STRICTER = (
    "an empty reply passes no check, and a cut or refused one no check for absence or by a judge",
    "a provider's error makes a case unverified, and the run exits 2",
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


def run(file: Path, root: Path) -> int:
    for name in (*CONFIG_NAMES, FOLDER):
        if os.path.lexists(root / name):
            raise Refusal(
                f"{root / name} is in the way; move it, or name another folder with --into"
            )
    try:
        workspace = Workspace(_config(file), root)
        files, tally = _translate(workspace)
    except NotCarried as loss:
        raise Refusal(str(loss)) from loss
    _write(files, root)
    for line in [*_counts(tally), *workspace.remarks.lines()]:
        lifecycle.tell(workspace.keys.masked(line))
    lifecycle.tell(f"\nWrote {root / CONFIG} and {root / FOLDER}/.")
    if programs.lint({}, "--config", str(root / CONFIG)) is None:
        lifecycle.tell("The suite does not run until you mend what is listed above.")
        return 1
    if tally["carried"]:
        go = "" if os.path.samefile(root, ".") else f"in {root}, "
        lifecycle.tell(f"Next: {go}`heyllm run`.")
    else:
        lifecycle.tell(f"Next: give the cases in {root / FOLDER / 'todo.yaml'} their checks.")
    return 0 if workspace.remarks.is_whole else 1


def _config(file: Path) -> At:
    start = At(None, file, 1)
    if script_in(file.name):
        raise NotCarried(start, "a config in code is not run; save what it exports as JSON")
    config = At(start.document(file).value, file, 1)
    if not isinstance(config.value, dict) or config.value.keys().isdisjoint([*_READ, "redteam"]):
        raise NotCarried(
            config, "this is no promptfoo config: it has no prompts, providers or tests"
        )
    return config


def _translate(workspace: Workspace) -> tuple[dict[str, bytes], Counter[str]]:
    config, remarks = workspace.config, workspace.remarks
    providers = Providers(workspace)
    _remark_on_other_keys(workspace)
    tests = list(tests_of(config, remarks))
    for test in tests:
        _learn_keys(test, workspace.keys)
    cells = Cells(workspace, providers, prompts_of(config), tests)
    cases = Cases(workspace, providers)
    tally: Counter[str] = Counter()
    for number, test in enumerate(tests, 1):
        tally.update(_add(test, number, cells, cases, workspace))
    for text in _ALWAYS_STRICTER if tally["carried"] else ():
        remarks.add(Topic.STRICTER, text)
    return files_of(cases.all, providers, workspace), tally


def _learn_keys(test: Test, keys: Keys) -> None:
    """Before anything is written, since a stub repeats assertions that were never translated."""
    settings = [test.get("provider"), *test.options.values()]
    settings += [
        each.get(key) for each in leaves(test.assertions) for key in ("provider", "config")
    ]
    for each in leaves(test.assertions):
        kind, value = (str(each.get(key).value) for key in ("type", "value"))
        if kind.endswith("webhook"):
            settings.append(each.get("value"))
        elif kind.endswith(("javascript", "python", "ruby")):
            keys.learn_from_code(value)
    for at in settings:
        with contextlib.suppress(NotCarried):
            keys.learn(at.plain())
    keys.learn_from_vars({name: at.value for name, at in (test.vars | test.options).items()})


def _add(test: Test, number: int, maker: Cells, cases: Cases, workspace: Workspace) -> list[str]:
    """Translates a test, and says what became of it and of each of its assertions."""
    try:
        cells, losses = maker.of(test), []
    except NotCarried as loss:
        cells, losses = [], [loss]
    title = cases.title_of(test, number)
    lost = [cell for cell in cells if cell.losses]
    checked = [cell for cell in cells if cell.bodies and not cell.losses]
    idle = [cell for cell in cells if not cell.bodies and not cell.losses]
    losses = losses + [loss for cell in lost for loss in cell.losses]
    if checked:
        cases.add(test, title, checked)
        workspace.copied.update(dict.fromkeys(file for cell in checked for file in cell.copied))
    if idle:
        name = cases.add_stub(test, title, idle, [])
        workspace.remarks.add(Topic.IDLE, name, test.at)
    if losses:
        name = cases.add_stub(
            test, f"{title} (the rest)" if checked or idle else title, lost, losses
        )
        for reason in losses:
            workspace.remarks.lose(reason, name)
    outcome = "lost" if losses else "carried" if checked else "idle"
    outcomes = [outcome]
    for each in leaves(test.assertions):
        is_idle = any(id(each.value) in cell.idle for cell in cells)
        outcomes.append(f"assertions {'idle' if is_idle else outcome}")
    return outcomes


def _remark_on_other_keys(workspace: Workspace) -> None:
    config, remarks = workspace.config, workspace.remarks
    if config.get("redteam").value:
        remarks.lose(NotCarried(config.get("redteam"), "heyllm makes no red-team tests"))
    for key, at in config.items().items():
        if key in ("evaluateOptions", "commandLineOptions") and isinstance(at.value, dict):
            for name, each in at.items().items():
                if name in _NARROWING:
                    remarks.lose(NotCarried(each, f"move `{name}` out of {key}, and import again"))
                elif name not in _RUN_OPTIONS:
                    remarks.add(Topic.LEFT_OUT, f"`{key}.{name}`", each)
        elif key not in _KNOWN:
            remarks.add(Topic.LEFT_OUT, f"`{key}`", at)


def _counts(tally: Counter[str]) -> list[str]:
    lines = []
    for noun, prefix, lost in (("test", "", "stubs"), ("assertion", "assertions ", "in stubs")):
        carried, missing, idle = (tally[prefix + key] for key in ("carried", "lost", "idle"))
        out = [f"{carried:,} carried"]
        out += [f"{missing:,} not carried ({lost})"] if missing else []
        out += [f"{idle:,} verified nothing"] if idle else []
        lines.append(f"{count(carried + missing + idle, noun)} in: {', '.join(out)}")
    return lines


def _write(files: dict[str, bytes], root: Path) -> None:
    # The config comes last, so that a suite that was cut short is never found and run.
    for name, content in reversed(files.items()):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        with (root / name).open("xb") as file:
            file.write(content)
