"""Changes the files of the record. Each change takes effect with one rename, or not at all.

Committed files are deleted only by `prune`, and by the migration of version 1. If a branch deleted
one and added a similar one, git would see a rename, and two renames of one file conflict.
"""

import contextlib
import fcntl
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from heyllm_core.errors import Refusal
from heyllm_core.model.recorded import CALLS
from heyllm_core.store import files, git, packs, version1
from heyllm_core.store.index import FOLDER, Index, Source
from heyllm_core.store.packs import Key, Pack, Write
from heyllm_core.text import jsontext

ATTRIBUTES = f"""\
# Hosts fold these files in a diff. `heyllm-snap diff main .` shows what they mean.
*{packs.SUFFIX} linguist-generated gitlab-generated
"""


@contextlib.contextmanager
def locked(store: Path) -> Iterator[Index]:
    """Gives the files as they are, and keeps other tools and shards from changing them."""
    folder = store / FOLDER
    try:
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise Refusal(f"cannot write {os.path.relpath(folder)}: {error.strerror}") from error
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        index = Index(store)
        whole = {path for pack in index.packs for path in pack.paths}
        for path in (*folder.glob(".*.tmp"), *folder.glob(f"{'?' * 16}.[0-9]*{packs.SUFFIX}")):
            if path not in whole:  # A kill has left it.
                path.unlink()
        yield index
    finally:
        os.close(descriptor)


def add(store: Path, entries: Mapping[Key, Any], index: Index) -> list[Key]:
    """Returns those that changed. Files that git does not hold yet are folded into the new one."""
    changed = {key: value for key, value in entries.items() if _differs(key, value, index)}
    if not changed:
        return []
    drafts = _drafts(store / FOLDER, index)
    kept = {
        key: source.value_of(key)
        for source in drafts
        for key in source.all_keys()
        if key not in changed and index.current(key)[0] is source
    }
    known = {source.name for key in kept | changed for source in index.holders(key)}
    _write(store, [_write_of("", sorted(known), kept | changed)], [each.pack for each in drafts])
    return list(changed)


def migrate(store: Path, entries: Mapping[Key, Any], index: Index) -> None:
    """Two branches that migrate the same files write the same file, and so merge."""
    if entries:
        _write(store, [_write_of(version1.WRITE, [], entries)], [])
    index.old_files.remove()


def stale_packs(index: Index) -> list[Pack]:
    """Those that hold a replaced or removed entry. Any that removes one comes last."""
    stale = {s.pack for s in index.sources if any(_is_stale(s, key, index) for key in s.all_keys())}
    removing = {s.pack for s in index.sources if any(map(s.removes, s.all_keys()))}
    return sorted(stale, key=lambda pack: (pack in removing, pack.name))


def prune(store: Path, index: Index) -> None:
    """What is still current in the stale files moves to a new one, under its write's old name."""
    stale = stale_packs(index)
    entries: dict[tuple[str, frozenset[str]], dict[Key, Any]] = defaultdict(dict)
    for source in (source for source in index.sources if source.pack in stale):
        for key in (key for key in source.all_keys() if not _is_stale(source, key, index)):
            entries[source.name, source.after][key] = source.value_of(key)
    writes = [_write_of(name, sorted(after), own) for (name, after), own in entries.items()]
    _write(store, sorted(writes, key=lambda write: write.name), stale)


def _is_stale(source: Source, key: Key, index: Index) -> bool:
    return source.removes(key) or all(each is not source for each in index.current(key))


def _differs(key: Key, value: Any, index: Index) -> bool:
    """As text, since the order of a schema's keys steers what a model writes."""
    held = [jsontext.dumps(each.value) for each in index.versions(key)]
    return held != ([] if value is None else [jsontext.dumps(value)])


def _drafts(folder: Path, index: Index) -> list[Source]:
    """The writes that no other branch can know, and that have met no other branch's."""
    names = git.untracked_in(folder)
    own = [s for s in index.sources if s.pack.path.name in names and "name" not in s.listed]
    is_contested = any(len(index.current(key)) > 1 for source in own for key in source.all_keys())
    return [] if is_contested else own


def _write_of(name: str, after: Sequence[str], entries: Mapping[Key, Any]) -> Write:
    relays = {
        case_id: number
        for (kind, case_id), calls in entries.items()
        if kind == CALLS and (number := sum("said" not in call for call in calls or ()))
    }
    return Write(name, after, entries, relays)


def _write(store: Path, writes: Sequence[Write], replaced: Sequence[Pack]) -> None:
    if not (attributes := store / FOLDER / ".gitattributes").exists():
        files.replace(attributes, ATTRIBUTES.encode())
    new = packs.write(store / FOLDER, writes) if writes else None
    for path in (path for pack in replaced if pack.path != new for path in pack.paths):
        path.unlink(missing_ok=True)
