"""Finds a store and opens it as ours or fakellm-assert's, or makes a new one."""

import contextlib
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from heyllm_core.errors import Refusal
from heyllm_core.store import files, git, index, writing
from heyllm_core.suite.finding import find_config
from heyllm_snap.entries import Entry, Findings, Store
from heyllm_snap.own_store import OwnStore

FOLDER = Path(".fakellm/judgments")
_OURS = Path(".heyllm", index.FOLDER, ".gitattributes")
_FIELDS = "criterion fingerprint judge_model judged_at reasoning response_excerpt verdict".split()
_CONFTEST = '''\
"""Gives fakellm-assert its judge. Only `pytest --fakellm-update` ever calls it."""

from fakellm_assert import CallableJudge, configure


def ask_judge(prompt: str) -> str:
    raise NotImplementedError("send `prompt` to your model here, and return its reply")


# The name is part of each fingerprint, so changing it means judging everything again.
configure(judge=CallableJudge(ask_judge, model_name="name-your-judge"))
'''


class FakellmStore:
    has_cases = False

    def __init__(self, path: Path) -> None:
        self.path = path
        self._records: dict[str, Any] = files.read_json(path)
        if not isinstance(self._records, dict):
            raise files.Unreadable(path, "it must be a JSON object of verdicts")

    def entries(self) -> Iterator[Entry]:
        for key, record in self._records.items():
            if not isinstance(record, dict):
                raise files.Unreadable(
                    self.path, f"{key[:12]} is not a verdict; `verify` lists such"
                )
            model, criterion, verdict = (
                str(record.get(k, "")) for k in ("judge_model", "criterion", "verdict")
            )
            yield Entry(key, model, record, None, criterion, verdict)

    def verify(self) -> Findings:
        problems = [
            f"{key[:12]}: {problem}"
            for key, record in self._records.items()
            for problem in _problems(key, record)
        ]
        return Findings(len(self._records), problems)

    def remove(self, doomed: list[Entry]) -> None:
        gone = {entry.fingerprint for entry in doomed}
        kept = {key: record for key, record in self._records.items() if key not in gone}
        # Byte for byte as fakellm writes it.
        files.replace(self.path, (json.dumps(kept, indent=2, sort_keys=True) + "\n").encode())


def _problems(key: str, record: Any) -> Iterator[str]:
    if not isinstance(record, dict):
        yield "the record is not an object"
        return
    if missing := [name for name in _FIELDS if name not in record]:
        yield f"missing fields: {', '.join(missing)}"
    if "verdict" in record and record["verdict"] not in ("pass", "fail"):
        yield "the verdict is neither pass nor fail"
    if record.get("fingerprint") and record["fingerprint"] != key:
        yield "its fingerprint differs from its key"
    if record.get("verdict") == "fail" and not str(record.get("reasoning") or "").strip():
        yield "a failing verdict has no reasoning"


class Side(NamedTuple):
    name: str
    store: Store | None


def project_root() -> Path:
    try:
        return find_config(None).parent
    except Refusal:
        return Path.cwd()


def open_store(given: str | None) -> Store:
    """`given` is a store, a folder that holds one, or a .json file. By default, the project's."""
    places = [Path(os.path.abspath(given))] if given else [project_root(), Path.cwd()]
    for place in places:
        if store := _store_in(place):
            return store
    raise Refusal(
        f"no store at {os.path.relpath(places[0])}; make one with `heyllm record`, "
        "`heyllm run --judgments update` or `heyllm-snap init`"
    )


@contextlib.contextmanager
def open_side(name: str, within: str | None, *, is_a_base: bool = False) -> Iterator[Side]:
    """One side of a diff: a path, or else the project's store as of a git ref.

    As a base, a ref counts up to where HEAD left it, or what it has gained would seem lost here.
    """
    if os.path.exists(name):
        here = open_store(within if name == "." else name)
        yield Side(str(here.path), here)
        return
    root = project_root()
    parts = [os.path.relpath(within, root)] if within else [".heyllm", str(FOLDER)]
    with tempfile.TemporaryDirectory() as scratch:
        try:
            top = git.top_folder(name, root)
            inner = os.path.relpath(root.resolve(), top)
            commit = _where_head_left(name, root) if is_a_base else name
            git.export(commit, top, Path(scratch), [os.path.join(inner, part) for part in parts])
        except Refusal as error:
            raise Refusal(f"'{name}' is no file or folder, and {error}") from error
        yield Side(name, _store_in(Path(scratch, inner, parts[0] if within else "")))


def _where_head_left(ref: str, root: Path) -> str:
    with contextlib.suppress(Refusal):  # A shallow clone may not have that commit.
        return git.merge_base(ref, root)
    return ref


def _store_in(place: Path) -> Store | None:
    if place.is_file():
        if place.suffix != ".json":
            raise Refusal(f"{os.path.relpath(place)} is no store; name a folder or a .json file")
        return OwnStore(place.parent) if place.name == "baseline.json" else FakellmStore(place)
    folders = (folder for folder in (place / ".heyllm", place) if ".fakellm" not in folder.parts)
    ours = next((OwnStore(folder) for folder in folders if OwnStore.is_at(folder)), None)
    if ours and not ours.is_empty:  # an empty one must not hide a fakellm store
        return ours
    for folder in (place, place / "judgments", place / FOLDER):
        if (folder / "judgments.json").is_file():
            return FakellmStore(folder / "judgments.json")
    return ours


def create(root: Path, *, fakellm: bool, conftest: bool, force: bool) -> Iterator[str]:
    wanted = {root / FOLDER / ".gitkeep": ""} if fakellm else {root / _OURS: writing.ATTRIBUTES}
    if fakellm and conftest:
        wanted[root / "conftest.py"] = _CONFTEST
    for path, content in wanted.items():
        if path.exists() and not (force and content == _CONFTEST):
            yield f"kept     {path}"
            continue
        done = "replaced" if path.exists() else "created"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content, "utf-8")
        yield f"{done:<8} {path}"
