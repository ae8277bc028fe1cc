"""Which version of an entry counts, after writes, merges, prunings and kills."""

import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from heyllm_core.store import files, git, writing
from heyllm_core.store.record import Record


@pytest.fixture
def committed(monkeypatch):
    """Every file counts as one that git holds."""
    monkeypatch.setattr(git, "untracked_in", lambda _: set())


def write(store, kind="calls", **entries):
    record = Record(store)
    for name, value in entries.items():
        record.put(kind, f"l/{name}", value)
    record.save()
    return store


def state(store):
    record = Record(store)
    return {i[2:]: sorted(call["said"] for call in record.calls(i)) for i in record.ids("calls")}


def said(*texts):
    return [{"said": text} for text in texts]


def fork(store, name):
    return Path(shutil.copytree(store, store.with_name(name)))


def merged(base, one, other):
    """As git would: a file that either side deleted is gone."""
    sides = [
        {path.name: path for path in (side / "record").iterdir()} for side in (base, one, other)
    ]
    (store := base.with_name("merged") / "record").mkdir(parents=True)
    for name, path in (sides[1] | sides[2]).items():
        if name not in sides[0] or name in sides[1].keys() & sides[2].keys():
            shutil.copy(path, store)
    return store.parent


def prune(store):
    with writing.locked(store) as index:
        writing.prune(store, index)
    return store


WRITES = st.lists(st.dictionaries(st.sampled_from("abcd"), st.booleans(), min_size=1), max_size=3)


@given(WRITES, WRITES, WRITES, st.booleans())
def test_a_merge_keeps_the_last_word_of_each_branch_whether_or_not_main_was_pruned(
    tmp_path_factory, before, ours, theirs, is_pruned
):
    def play(store, name, writes):
        last = {}
        for number, entries in enumerate(writes):
            known = state(store)
            values = {key: [f"{name}{number}"] * is_set for key, is_set in entries.items()}
            write(store, **{key: said(*value) for key, value in values.items()})
            last |= {key: value for key, value in values.items() if value or key in known}
        return last

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(git, "untracked_in", lambda _: set())
        base = write(tmp_path_factory.mktemp("repo") / "base", z=said("z"))
        play(base, "base", before)
        main, branch = fork(base, "main"), fork(base, "branch")
        on_main, on_branch = play(main, "main", ours), play(branch, "branch", theirs)
        if is_pruned:
            unpruned = state(main)
            assert state(prune(main)) == unpruned
        changed = {
            k: sorted(on_main.get(k, []) + on_branch.get(k, [])) for k in on_main | on_branch
        }
        expected = {key: value for key, value in (state(base) | changed).items() if value}
        assert state(merged(base, main, branch)) == expected


def test_a_write_after_a_merge_replaces_both_branches(tmp_path, committed):
    base = write(tmp_path / "base", a=said("base"))
    sides = [write(fork(base, name), a=said(name)) for name in ("one", "two")]
    store = merged(base, *sides)
    assert state(store) == {"a": ["one", "two"]}
    assert state(write(store, a=said("two"))) == {"a": ["two"]}
    assert len(list(prune(store).glob("record/*.jsonl"))) == 1


def passing(passes, **more):
    return {"baseline": {"accepted": {"passes": passes, "attempts": 8}, **more}}


@pytest.mark.parametrize(
    ("base", "one", "two", "counts", "if_pruned"),
    [(8, 0, 7, 0, 7), (0, 8, 0, 8, 8), (4, 6, 2, 6, 6)],
    ids=["an accepted fall", "a fix", "as far both ways"],
)
def test_the_branch_that_moved_a_case_further_counts_and_else_the_stricter(
    tmp_path, committed, base, one, two, counts, if_pruned
):
    start = write(tmp_path / "base", "case", a=passing(base))
    sides = [
        write(fork(start, f"{n}"), "case", a=passing(p, by=n)) for n, p in enumerate((one, two))
    ]
    store = merged(start, *sides)
    assert Record(store).baseline("l/a")["accepted"]["passes"] == counts
    assert Record(prune(store)).baseline("l/a")["accepted"]["passes"] == if_pruned


def test_files_that_git_does_not_hold_yet_are_folded_into_one(tmp_path):
    store = write(write(tmp_path / "s", a=said("1"), b=said("1")), a=said("2"), c=said("2"))
    assert len(list(store.glob("record/*.jsonl"))) == 1
    assert state(store) == {"a": ["2"], "b": ["1"], "c": ["2"]}


def test_a_reader_goes_on_when_another_tool_replaces_its_file(tmp_path):
    reader = Record(store := write(tmp_path / "s", a=said("1")))
    assert reader.ids("calls") == ["l/a"]
    write(store, b=said("2"))
    assert reader.calls("l/a") == said("1")


class Killed(BaseException):
    pass


@pytest.mark.parametrize("change", ["write", "prune"])
def test_a_kill_before_any_step_on_the_disk_leaves_the_old_state_or_the_new(
    tmp_path, monkeypatch, change
):
    monkeypatch.setattr("heyllm_core.store.packs._PART_BYTES", 10)
    with monkeypatch.context() as patch:
        patch.setattr(git, "untracked_in", lambda _: set())
        start = write(tmp_path / "start", a=said("1"), b=said("1"), c=said("1"))
        write(write(start, a=said("2"), d=said("2")), b=None)
    old, seen = state(start), set()
    new = old if change == "prune" else {"a": ["3"], "d": ["2"], "e": ["3"]}
    for allowed in range(99):
        store, steps = fork(start, f"try {allowed}"), iter(range(allowed))

        def guarded(act, steps=steps):
            def step(*arguments, **options):
                if next(steps, None) is None:
                    raise Killed
                return act(*arguments, **options)

            return step

        with monkeypatch.context() as patch:
            patch.setattr(files, "replace", guarded(files.replace))
            patch.setattr(Path, "unlink", guarded(Path.unlink))
            try:
                prune(store) if change == "prune" else write(
                    store, a=said("3"), c=None, e=said("3")
                )
                break
            except Killed:
                seen.add("new" if state(store) == new else "old")
        assert state(store) in (old, new)
        assert state(write(store, z=said("z"))) in (old | {"z": ["z"]}, new | {"z": ["z"]})
    assert state(store) == new
    assert allowed > 3
    assert seen == ({"new"} if change == "prune" else {"old", "new"})
