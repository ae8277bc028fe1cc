"""Reads files, or what two refs yield."""

import os
from pathlib import Path

from heyllm_core.errors import concerning
from heyllm_core.matchers.match import as_list
from heyllm_core.model.observation import Files, Observation, Source
from heyllm_core.model.values import Spec
from heyllm_core.suite.finding import find_files
from heyllm_core.suite.templates import Ref
from heyllm_exec.checkpoint import AttemptLog, Checkpoint, Checkpoints, Skipped
from heyllm_exec.context import Context
from heyllm_exec.filling import read_file
from heyllm_exec.resolve import fetch


def observe(spec: Spec, context: Context, log: AttemptLog) -> Checkpoints:
    (block,) = context.kind.blocks(spec)
    if "compare" in spec:
        sides = [_side(spec["compare"], key, context) for key in ("left", "right")]
        yield Checkpoint(Observation(files=Files(sides)), block.expect)
        return
    paths: dict[str, Path] = {}
    unmatched = []
    for pattern in as_list(spec.get("file") or spec["files"]):
        found = find_files(context.folder, pattern)
        paths |= {os.path.relpath(path, context.root): path for path in found}
        if not found:
            unmatched.append(pattern)
    if not paths and not spec.get("mustExist", True):
        raise Skipped("no file matches, and mustExist is false")
    log.fields["files"] = len(paths)
    yield Checkpoint(Observation(files=Files([], unmatched)), block.expect)
    # One at a time, since a glob may match more than fits in memory.
    for name, path in paths.items():
        yield Checkpoint(Observation(files=Files([Source(name, read_file(path))])), block.expect)


def _side(compare: Spec, key: str, context: Context) -> Source:
    scheme, _, target = compare[key].partition(":")
    with concerning(f"compare.{key}"):
        return Source(compare[key], fetch(Ref(scheme, target), context))
