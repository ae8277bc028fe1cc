"""`heyllm import`: translates each test, writes the suite, and says what became of it all."""

import contextlib
import os
from collections import Counter
from pathlib import Path

from heyllm_core.cli import lifecycle, programs
from heyllm_core.errors import Refusal
from heyllm_core.suite.finding import CONFIG_NAMES
from heyllm_core.text.display import count
from heyllm_import import suite
from heyllm_import.assertions.verdict import leaves
from heyllm_import.cases import Cases
from heyllm_import.cells import Cell, Cells
from heyllm_import.keys import Keys
from heyllm_import.prompts import prompts_of
from heyllm_import.providers.registry import Providers
from heyllm_import.source import At, NotCarried, script_in
from heyllm_import.tests import Test, tests_of
from heyllm_import.workspace import FOLDER, Topic, Workspace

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
    lifecycle.tell(f"\nWrote {root / suite.CONFIG} and {root / FOLDER}/.")
    if programs.lint({}, "--config", str(root / suite.CONFIG)) is None:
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
    cells, cases = (
        Cells(workspace, providers, prompts_of(config), tests),
        Cases(workspace, providers),
    )
    tally: Counter[str] = Counter()
    for number, test in enumerate(tests, 1):
        try:
            own, losses = cells.of(test), []
        except NotCarried as loss:
            own, losses = [], [loss]
        _add(test, cases.title_of(test, number), own, losses, cases, workspace, tally)
    for text in _ALWAYS_STRICTER if tally["carried"] else ():
        remarks.add(Topic.STRICTER, text)
    return suite.files_of(cases.all, providers, workspace), tally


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


def _add(
    test: Test,
    title: str,
    cells: list[Cell],
    losses: list[NotCarried],
    cases: Cases,
    workspace: Workspace,
    tally: Counter[str],
) -> None:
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
        for loss in losses:
            workspace.remarks.lose(loss, name)
    outcome = "lost" if losses else "carried" if checked else "idle"
    tally[outcome] += 1
    for each in leaves(test.assertions):
        is_idle = any(id(each.value) in cell.idle for cell in cells)
        tally[f"assertions {'idle' if is_idle else outcome}"] += 1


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
