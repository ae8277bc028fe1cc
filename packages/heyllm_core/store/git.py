"""Reads files as of a git ref, without touching the working tree or the index."""

import contextlib
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from heyllm_core.errors import Refusal


def top_folder(ref: str, folder: Path) -> Path:
    top = _git(folder, ref, "rev-parse", "--show-toplevel")
    return Path(top.decode(errors="surrogateescape").removesuffix("\n"))


def export(ref: str, folder: Path, into: Path, only: Sequence[str] = ()) -> None:
    """Write what `folder` held at `ref`, or `only` these parts of it, under `into`."""
    listing = _git(folder, ref, "ls-tree", "-r", "-z", "--end-of-options", ref, *only)
    entries = [entry.partition(b"\t") for entry in listing.split(b"\0") if entry]
    blobs = [(*head.split(), name) for head, _, name in entries if b" blob " in head]
    hashes = b"".join(blob[2] + b"\n" for blob in blobs)
    contents, position = _git(folder, ref, "cat-file", "--batch", stdin=hashes), 0
    for mode, _, _, name in blobs:
        start = contents.index(b"\n", position) + 1
        size = int(contents[position:start].split()[2])
        position = start + size + 1
        relative = PurePosixPath(name.decode(errors="surrogateescape"))
        if ".." in relative.parts or not (into / relative).resolve().is_relative_to(into.resolve()):
            continue
        path = into / relative
        path.parent.mkdir(parents=True, exist_ok=True)
        if mode == b"120000":
            path.symlink_to(contents[start : start + size].decode(errors="surrogateescape"))
        else:
            path.write_bytes(contents[start : start + size])
            path.chmod(int(mode, 8) & 0o777)


def _git(folder: Path, ref: str, *arguments: str, stdin: bytes = b"") -> bytes:
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, input=stdin, capture_output=True)
    except OSError as error:
        raise Refusal(
            f"cannot read '{ref}' from git: {error.strerror}; is git installed?"
        ) from error
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise Refusal(f"cannot read '{ref}' from git: {said.removeprefix('fatal: ')}")
    return done.stdout


def commit_of(ref: str, folder: Path) -> str:
    return (
        _git(folder, ref, "rev-parse", "--verify", "--end-of-options", ref + "^{commit}")
        .decode()
        .strip()
    )


def earlier_commits(folder: Path, most: int) -> list[str]:
    """The commits before HEAD, newest first, and then where its branch left the main one."""
    listed = _git(folder, "HEAD", "rev-list", "--first-parent", "--skip=1", f"-n{most}", "HEAD")
    for branch in ("origin/HEAD", "origin/main", "origin/master", "main", "master"):
        with contextlib.suppress(Refusal):
            listed += _git(folder, branch, "merge-base", "HEAD", branch)
            break
    head = commit_of("HEAD", folder)
    return [commit[:12] for commit in dict.fromkeys(listed.decode().split()) if commit != head]


def track_all(folder: Path) -> None:
    """Make an export list its files as the working tree that it came from does."""
    # In a hook, git's own variables would point these commands at the user's index.
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    for arguments in (["init"], ["add", "--all", "--force", "--intent-to-add"]):
        subprocess.run(["git", *arguments], cwd=folder, env=env, capture_output=True)


def ignored(folder: Path) -> list[str]:
    """The files and folders here that git ignores, and that a checkout therefore lacks."""
    words = "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"
    return list(filter(None, os.fsdecode(_git(folder, "HEAD", *words)).split("\0")))
