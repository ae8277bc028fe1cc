"""Which of the user's code stood behind an entry of the record.

No entry says, or every comment would change it. The machine that recorded or checked it has a note
of the code's hashes. Elsewhere the commit that brought the entry stands for the code.
"""

import contextlib
import functools
import time
from pathlib import Path

from heyllm_core.errors import Refusal
from heyllm_core.identity import code
from heyllm_core.identity.project_files import files_among, files_by_role, files_hash
from heyllm_core.model.cases import is_tapped, side_of, subject_of
from heyllm_core.model.values import JsonObject
from heyllm_core.runtime.environment import CaseEnvironment
from heyllm_core.store import git, packs, version1
from heyllm_core.store.index import FOLDER
from heyllm_core.store.local import StoreError, store_at
from heyllm_core.text import jsontext

_OTHER = "as of the commit that holds its record"  # in place of a hash


def todays(environment: CaseEnvironment, setup: JsonObject) -> JsonObject:
    """`files` by role, the provider's `code`, and `appFiles` behind a tap. It may have none."""
    hashes: JsonObject = {"files": files_by_role(environment), "code": setup.get("code")}
    hashes["appFiles"] = is_tapped(environment.case) and files_hash(environment)
    return {name: value for name, value in hashes.items() if value}


def without_hashes(held: JsonObject) -> JsonObject:
    return {key: value for key, value in held.items() if key not in ("files", "code", "appFiles")}


def note(held: JsonObject, hashes: JsonObject, environment: CaseEnvironment) -> None:
    """That this code does what `held`, as it is stored, says."""
    if hashes:
        with contextlib.suppress(StoreError):  # Then git has to tell.
            row = _key(held, environment), jsontext.dumps(hashes), time.time()
            store_at(environment.root).write("INSERT OR REPLACE INTO code VALUES (?, ?, ?)", row)


def behind(
    held: JsonObject, write: str, now: JsonObject, environment: CaseEnvironment
) -> JsonObject:
    """The hashes of the code behind a stored entry, beside those of `now`. Empty if unknown."""
    if not now:
        return {}
    if noted := _noted(held, environment):
        return noted
    if write == version1.WRITE or held != without_hashes(held):  # Version 1 held them itself.
        return {}
    if (commit := commit_of(write, environment)) is None:
        return {}
    found = _as_of(commit, now, environment)
    # Code that came in the same commit may have been edited after it was recorded.
    came_with = files_among(_changed_by(commit, environment.root), environment)
    is_merged = "against" in environment.case["layer"]
    return {} if found == now and came_with and not is_merged else found


def commit_of(write: str, environment: CaseEnvironment) -> str | None:
    """The one that brought the case's entry. None if git cannot tell, as in a shallow clone."""
    path = Path(".heyllm", FOLDER, write + packs.SUFFIX)
    if write == version1.WRITE:
        path = version1.path_of(Path(".heyllm", "baselines"), environment.case["id"])
    head = environment.case["layer"].get("against", "HEAD")
    return _commit_that_wrote(path, head, environment.root) if write else None


def _as_of(commit: str, now: JsonObject, environment: CaseEnvironment) -> JsonObject:
    changed, case = _changed_since(commit, environment.root), environment.case
    found = dict(now)
    if "appFiles" in now and files_among(changed, environment):
        found["appFiles"] = _OTHER
    for role, provider in case["providers"].items():
        if side_of(role) in now.get("files", ()) and files_among(changed, environment, provider):
            found["files"] = found["files"] | {side_of(role): _OTHER}
    subject, own = subject_of(case) or {}, files_among(changed, environment)
    if "code" in now and code.is_among(own, subject, environment.root):
        found["code"] = dict.fromkeys(now["code"], _OTHER)
    return found


def _key(held: JsonObject, environment: CaseEnvironment) -> str:
    return jsontext.digest([environment.case["id"], held])[:32]


def _noted(held: JsonObject, environment: CaseEnvironment) -> JsonObject | None:
    store = store_at(environment.root)
    with contextlib.suppress(StoreError):
        query = "SELECT hashes FROM code WHERE entry = ?"
        if row := store.exists() and store.read_one(query, (_key(held, environment),)):
            return dict(jsontext.loads(row[0]))
    return None


@functools.cache
def _commit_that_wrote(path: Path, head: str, root: Path) -> str | None:
    with contextlib.suppress(Refusal):
        return git.commit_that_wrote(path, head, root)
    return None


@functools.cache
def _changed_since(commit: str, root: Path) -> frozenset[str]:
    return frozenset(git.changed_around(root, commit))


@functools.cache
def _changed_by(commit: str, root: Path) -> frozenset[str]:
    """Empty for a repository's first commit, which can only stand for itself."""
    with contextlib.suppress(Refusal):
        return frozenset(git.changed_around(root, f"{commit}^", commit))
    return frozenset()
