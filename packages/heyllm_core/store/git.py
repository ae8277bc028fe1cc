"""Reads files as of a git ref, without touching the working tree or the index."""

import contextlib
import os
import re
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from heyllm_core.errors import Refusal
from heyllm_core.runtime.project_tree import top_of

_SUBMODULE = "160000"
_OF_A_HOOK = re.compile(r"GIT_(DIR|WORK_TREE|INDEX_FILE|PREFIX|COMMON_DIR|LFS_SKIP_SMUDGE)")


def top_folder(ref: str, folder: Path) -> Path:
    top = _git(folder, ref, "rev-parse", "--show-toplevel")
    return Path(top.decode(errors="surrogateescape").removesuffix("\n"))


def export(ref: str, top: Path, into: Path, only: Sequence[str] = ()) -> None:
    """Write what the repository held at `ref`, or `only` these parts of it, under `into`.

    git writes the files itself, so that its filters run, such as that of Git LFS.
    """
    _export(ref, _git_dir_of(top, ref), top, into, only)


def _git_dir_of(top: Path, ref: str) -> Path:
    printed = _git(top, ref, "rev-parse", "--absolute-git-dir", env=_plain_env())
    return Path(os.fsdecode(printed).removesuffix("\n"))


def _export(ref: str, git_dir: Path, top: Path, into: Path, only: Sequence[str] = ()) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        env = _plain_env() | {
            "GIT_DIR": str(git_dir),
            "GIT_WORK_TREE": str(into),
            "GIT_INDEX_FILE": os.path.join(scratch, "index"),
            "GIT_LITERAL_PATHSPECS": "1",
        }
        _git(into, ref, "read-tree", "--no-sparse-checkout", "--end-of-options", ref, env=env)
        listing = _git(into, ref, "ls-files", "--stage", "-z", "--", *only, env=env)
        entries = [entry.partition(b"\t") for entry in listing.split(b"\0") if entry]
        names = b"\0".join(name for _, _, name in entries)
        _git(into, ref, "checkout-index", "-z", "--stdin", stdin=names, env=env)
    for head, _, name in entries:
        mode, commit, _ = head.decode().split()
        if mode == _SUBMODULE:
            _export_submodule(ref, commit, git_dir, top, into, os.fsdecode(name))


def _export_submodule(
    ref: str, commit: str, git_dir: Path, top: Path, into: Path, path: str
) -> None:
    """If the branch has moved or removed it, git still keeps it under its name."""
    todays = top / path
    if todays.is_dir() and not any(todays.iterdir()):
        return  # The working tree does without it too.
    places = [_git_dir_of(todays, ref)] if (todays / ".git").exists() else []
    for place in [*places, git_dir / "modules" / path]:
        with contextlib.suppress(Refusal):
            _export(commit, place, todays, into / path)
            return
    fix = f"check {ref} out once, with `git submodule update --init`"
    raise Refusal(
        f"{ref} needs commit {commit[:7]} of the submodule {path}, which is not here; {fix}"
    )


def changed_since(ref: str, top: Path) -> list[str]:
    """The files that differ between `ref` and the working tree, new ones too."""
    listed = _git(top, ref, "diff", "--name-only", "--no-renames", "-z", commit_of(ref, top), "--")
    listed += _git(top, ref, "ls-files", "-z", "--others", "--exclude-standard")
    return list(filter(None, os.fsdecode(listed).split("\0")))


def changed_around(folder: Path, commit: str, until: str | None = None) -> list[str]:
    """The same for the whole repository, by paths from the folder; or up to another commit."""
    top = top_folder(commit, folder)
    if until:
        listed = _git(top, commit, "diff", "--name-only", "--no-renames", "-z", commit, until, "--")
        names = list(filter(None, os.fsdecode(listed).split("\0")))
    else:
        names = changed_since(commit, top)
    return [os.path.relpath(top / name, folder.resolve()) for name in names]


def commit_that_wrote(path: Path, head: str, folder: Path) -> str | None:
    """The last one before `head`. None where a shallow clone ends, since that seems to add all."""
    which = "-n1", "--full-history", "--no-renames", "--diff-filter=AM", "--format=%H %P"
    listed = _git(folder, head, "log", *which, "--end-of-options", head, "--", str(path))
    commit, *parents = listed.decode().split() or [""]
    return None if not commit or (not parents and _is_shallow(folder)) else commit[:12]


def merge_base(ref: str, folder: Path) -> str:
    fix = "fetch the history, as `fetch-depth: 0` or `git fetch --unshallow` does"
    try:
        commit = commit_of(ref, folder)
    except Refusal as error:
        raise Refusal(f"{error}; in CI, name the remote's branch, and {fix}") from error
    try:
        return _git(folder, ref, "merge-base", "HEAD", commit).decode().strip()
    except Refusal as error:
        how = f"; {fix}" if _is_shallow(folder) else ""
        raise Refusal(f"HEAD and '{ref}' have no commit in common here{how}") from error


def has_lost(path: str, head: str, folder: Path) -> bool:
    """Whether a commit up to `head` deleted a file under that path."""
    return bool(
        _git(folder, head, "log", "-n1", "--diff-filter=D", "--format=%H", head, "--", path)
    )


def files_at(commit: str, top: Path) -> list[str]:
    return os.fsdecode(_git(top, commit, "ls-tree", "-rz", "--name-only", commit)).split("\0")


def _is_shallow(folder: Path) -> bool:
    return _git(folder, "HEAD", "rev-parse", "--is-shallow-repository").strip() == b"true"


def untracked_in(folder: Path) -> set[str]:
    """The names of its files that git does not hold. Outside a repository, that is all."""
    if not os.path.exists(top_of(folder.resolve()) / ".git"):
        return set(os.listdir(folder))
    with contextlib.suppress(Refusal):
        listed = _git(folder, "HEAD", "ls-files", "-z", "--others", env=_plain_env())
        return set(os.fsdecode(listed).split("\0"))
    return set()


def tracked_lines_holding(texts: Iterable[str], folder: Path) -> list[str]:
    """From the whole repository but heyllm's own files."""
    wanted = "\n".join(texts).encode()
    where = ":/", ":(top,exclude,glob)**/.heyllm/**"
    with contextlib.suppress(Refusal):  # git grep fails if it finds nothing.
        how = "grep", "-hIF", "--no-color", "--no-line-number", "--no-column", "-f", "-", "--"
        found = _git(folder, "HEAD", *how, *where, stdin=wanted, env=_plain_env())
        return found.decode(errors="replace").splitlines()
    return []


def files_holding(text: str, ref: str, top: Path) -> list[str]:
    """The text files that held it at `ref`."""
    commit = commit_of(ref, top)
    with contextlib.suppress(Refusal):  # git grep fails if it finds nothing.
        listed = os.fsdecode(_git(top, ref, "grep", "-lIFz", "-e", text, commit))
        return [name.removeprefix(f"{commit}:") for name in listed.split("\0") if name]
    return []


def _plain_env() -> dict[str, str]:
    """In a hook, git's own variables would point a command at the user's index."""
    return {name: value for name, value in os.environ.items() if not _OF_A_HOOK.fullmatch(name)}


def _git(
    folder: Path, ref: str, *arguments: str, stdin: bytes = b"", env: dict[str, str] | None = None
) -> bytes:
    try:
        done = subprocess.run(
            ["git", *arguments], cwd=folder, input=stdin, capture_output=True, env=env
        )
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
    for arguments in (["init"], ["add", "--all", "--force", "--intent-to-add"]):
        subprocess.run(["git", *arguments], cwd=folder, env=_plain_env(), capture_output=True)
