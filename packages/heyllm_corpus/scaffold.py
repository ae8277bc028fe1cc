"""`heyllm init`: copies a starter project."""

import os
from pathlib import Path

from heyllm_core.cli import lifecycle, programs
from heyllm_core.errors import Refusal
from heyllm_core.suite.finding import CONFIG_NAMES
from heyllm_corpus.destination import SCHEMA_COPY

_STARTERS = Path(__file__).with_name("starters")
_NEXT = {
    "model": "run `heyllm record` once, and `heyllm run` after each change.\n"
    "Then put your own model in heyllm.yaml.\n"
    "If your app calls the model itself, start from `heyllm init --app` instead.",
    "app": "start the toy model with `heyllm mock toy_model.yaml --port 8099 &`.\n"
    "Run `heyllm record` once, and `heyllm run` after each change.\n"
    "Then put your own app and model in heyllm.yaml.",
}


def write(folder: str, starter_name: str) -> None:
    schema = programs.lint({}, "--schema")
    if schema is None:
        raise Refusal("heyllm-lint --schema failed; reinstall heyllm")
    source = _STARTERS / starter_name
    sources = (path for path in sorted(source.rglob("*.*")) if path.suffix != ".pyc")
    starter = {str(path.relative_to(source)): path.read_bytes() for path in sources}
    # Example cases beside somebody's own config might be swept up by its `include`.
    config = next((name for name in CONFIG_NAMES if os.path.lexists(Path(folder, name))), None)
    files = ({config: b""} if config else starter) | {SCHEMA_COPY: schema}
    for name, content in files.items():
        path = Path(folder, name)
        lifecycle.tell(f"{'created' if _create(path, content) else 'kept   '} {path}")
    if config:
        lifecycle.tell(
            f"\nThere is a suite already. For completion in editors, start {config} with"
        )
        lifecycle.tell(f"# yaml-language-server: $schema={SCHEMA_COPY}")
    else:
        go = "" if os.path.samefile(folder, ".") else f"in {folder}, "
        lifecycle.tell(f"\nNext: {go}{_NEXT[starter_name]}")


def _create(path: Path, content: bytes) -> bool:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except FileExistsError as error:
        raise Refusal(f"cannot make the folder {path.parent}: a file is in the way") from error
    try:
        with path.open("xb") as file:
            file.write(content)
    except FileExistsError:
        return False
    return True
