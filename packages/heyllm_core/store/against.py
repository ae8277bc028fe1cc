"""The record as of another commit, which `--against` holds a branch to."""

import os
import re
import shutil
import tempfile
import threading
import time
from pathlib import Path

from heyllm_core.errors import Refusal
from heyllm_core.model.cases import Case
from heyllm_core.store import git
from heyllm_core.store.index import Index
from heyllm_core.store.local import local_folder
from heyllm_core.store.record import Record, record_at, record_in

_DAYS_KEPT = 1
_lock = threading.Lock()


def standard_for(case: Case, root: Path) -> Record:
    """The record whose baselines and usual rates count for this case."""
    commit = case.get("layer", {}).get("against")
    return record_as_of(commit, root) if commit else record_at(root)


def record_as_of(commit: str, root: Path) -> Record:
    """The first tool that needs it takes it out of git, for all others."""
    if not re.fullmatch(r"[0-9a-f]{40,64}", commit):  # A stream may have been edited.
        raise Refusal(f"'{commit}' is no commit; take cases from heyllm-lint")
    store = root / ".heyllm" / "local" / "against" / commit
    with _lock:
        if not store.is_dir():
            _export(commit, root, store)
    return record_in(store)


def _export(commit: str, root: Path, store: Path) -> None:
    top = git.top_folder(commit, root)
    inner = _place_at(commit, root, top)
    local_folder(root)
    store.parent.mkdir(exist_ok=True)
    for old in store.parent.iterdir():
        if old.stat().st_mtime < time.time() - _DAYS_KEPT * 86400:
            shutil.rmtree(old, ignore_errors=True)
    with tempfile.TemporaryDirectory(dir=store.parent) as scratch:
        git.export(commit, top, Path(scratch), [inner])
        Path(scratch, inner).mkdir(parents=True, exist_ok=True)
        try:
            Path(scratch, inner).rename(store)
        except OSError:
            if not store.is_dir():  # Otherwise a shard beside us was first.
                raise


def _place_at(commit: str, root: Path, top: Path) -> str:
    """The path of its .heyllm folder then. If that has moved, its writes tell from where."""
    todays = os.path.relpath(root.resolve() / ".heyllm", top)
    own = {name for each in Index(root / ".heyllm").sources for name in (each.name, *each.after)}
    paths = [Path(name) for name in git.files_at(commit, top) if ".heyllm/" in name]
    if any(path.is_relative_to(todays) for path in paths):
        return todays
    return next((str(path.parents[1]) for path in paths if path.stem in own), todays)
