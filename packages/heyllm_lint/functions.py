"""The files that `$check` names, and which files of a suite the app may use too."""

import os
import re
from pathlib import Path

from heyllm_core.identity.code import sources_in
from heyllm_core.matchers.functions import targets_in
from heyllm_core.text.jsontext import as_text
from heyllm_lint.model import Suite, SuiteCase
from heyllm_lint.problems import Place, Problems

_SOURCES = (".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".cts", ".jsx", ".tsx", ".sh")


def check_rows(case: SuiteCase, problems: Problems) -> None:
    """Whoever wrote a dataset must not be able to run any file of this machine."""
    if not case.row or not case.template:
        return
    root = os.path.realpath(case.layer.suite.root)
    for path, target in set(targets_in(case.spec)).difference(targets_in(case.template.spec)):
        if not Path(os.path.realpath(case.place.file.parent / target.file)).is_relative_to(root):
            message = f"'{target.file}' is outside the project; move the file into it"
            problems.error(Place(case.row.file, None, (case.row.line, 1)), path, message)


def files_of(suite: Suite) -> set[Path]:
    cases = (case for case in suite.cases if not case.is_repeat)
    return {c.place.file.parent / target.file for c in cases for _, target in targets_in(c.spec)}


def only_for_checks(files: set[Path], suite: Suite) -> set[Path]:
    """Those that no other code names. Editing one cannot change what the user's app says."""
    if not files:
        return files
    others = sources_in(suite.root, _SOURCES, [str(file) for file in files])
    apps = [[layer.keys.get("app"), layer.keys.get("serve")] for layer in suite.layers]
    texts = [as_text([suite.providers.active, apps]), *others]
    named = {file for file in files if any(_names(text, file) for text in texts)}
    # A file that the app uses may import any of the others.
    return set() if named else files


def only_datasets(files: set[Path], suite: Suite) -> set[Path]:
    """Those that no code or command names. An app may answer from the table that tests it."""
    if not files:
        return files
    runs = [
        case.spec for case in suite.cases if case.layer.kind.runs_commands and not case.is_repeat
    ]
    texts = [as_text([suite.providers.active, runs]), *sources_in(suite.root, _SOURCES)]
    return {file for file in files if not any(file.name in text for text in texts)}


def _names(text: str, file: Path) -> bool:
    """As an import or a path would: beside a quote, a slash or a dot, or on a line that imports."""
    stem = re.escape(file.parent.name if file.stem in ("__init__", "index") else file.stem)
    in_a_path = rf"""["'`/.]{stem}\b|\b{stem}\.\w"""
    in_an_import = rf"\b(?:import|from)\b.*\b{stem}\b|\bimport *\([^)]*\b{stem}\b|-m +{stem}\b"
    return bool(re.search(f"{in_a_path}|{in_an_import}", text))
