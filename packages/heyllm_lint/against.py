"""`--against`: holds the suite to the record at a merge base, and lists what was accepted."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from heyllm_core.errors import Refusal
from heyllm_core.experiments import falls
from heyllm_core.identity.setup import differing_parts
from heyllm_core.model.recorded import CASE, KINDS, CaseEntry, accepted_rate, newest_in, tally_in
from heyllm_core.model.records import Acceptance, Against
from heyllm_core.model.values import JsonObject
from heyllm_core.statistics import Tally
from heyllm_core.store import changes, git
from heyllm_core.store.against import record_as_of
from heyllm_core.store.changes import Pair
from heyllm_core.store.index import FOLDER
from heyllm_core.store.record import Record, record_at
from heyllm_core.suite.finding import test_files
from heyllm_core.text import jsontext
from heyllm_lint.model import Layer, Suite

_ALPHA = 0.005  # for the cases of a layer, and as much for the layer
_FILES = f".heyllm/{FOLDER}"


def of(
    ref: str, suites: Sequence[Suite], chosen: Sequence[Layer]
) -> tuple[Against, dict[str, str]]:
    """For the `start` record; and the commit for each layer that it has a record of.

    A layer that is new on the branch has only the branch's record to go by.
    """
    found: Against = {"ref": ref, "accepted": [], "falls": []}
    commits: dict[str, str] = {}
    for root in dict.fromkeys(suite.root for suite in suites):
        commit = found["commit"] = git.merge_base(ref, root)
        base, layers = record_as_of(commit, root), [e for e in chosen if e.suite.root == root]
        commits |= {each.name: commit for each in layers if base.has_any(CASE, each.name)}
        _require_a_record(ref, commit, base, root)
        ids = {case.id for suite in suites for case in suite.cases}
        pairs = _with_renames(list(changes.pairs(base, record_at(root))), base, ids)
        for layer in layers:
            own = [pair for pair in pairs if pair.id.startswith(f"{layer.name}/")]
            found["accepted"] += filter(None, map(_acceptance, own))
            if layer.gate or "auto" in layer.gating:
                found["falls"] += _falls(layer.name, [pair for pair in own if pair.id in ids])
        found["accepted"] += _left_out(base.ids(CASE), suites, root)
    return found, commits


def _require_a_record(ref: str, commit: str, base: Record, root: Path) -> None:
    """Without one every red would only warn, which is right only before the first."""
    has_some = any(each.has_any(kind) for each in (base, record_at(root)) for kind in KINDS)
    if has_some or not git.has_lost(_FILES, commit, root):
        return
    raise Refusal(
        f"{ref} had a record and has lost it, as a revert after a pruning can do; "
        "run `heyllm record`, with --calls update if calls were frozen"
    )


def _with_renames(pairs: list[Pair], base: Record, ids: Collection[str]) -> list[Pair]:
    """A new id stands for a case that the suite no longer has, if it asks and checks the same."""
    if all(pair.old for pair in pairs):
        return pairs
    gone = (base.versions(CASE, each)[0].value for each in base.ids(CASE) if each not in ids)
    by_content = {_content_of(entry): entry for entry in gone}
    return [
        pair._replace(old=by_content.get(_content_of(pair.new)))
        if pair.new and not pair.old
        else pair
        for pair in pairs
    ]


def _content_of(entry: CaseEntry) -> str:
    """Without the system prompt, which is what a branch most often edits."""
    case = changes.described(entry)
    inputs = {key: value for key, value in case.get("inputs", {}).items() if key != "system"}
    return jsontext.digest([inputs, case.get("checks"), case.get("providers")])


def _acceptance(pair: Pair) -> Acceptance | None:
    if (move := changes.move_of(pair)) and move.size < 0:
        return {"id": pair.id, "change": move.what}
    if pair.old and not pair.new:
        return {"id": pair.id, "change": "it was taken out of the record"}
    return None


def _has_new_checks(pair: Pair) -> bool:
    if not pair.old or not pair.new:
        return False
    then, now = changes.described(pair.old), changes.described(pair.new)
    return "checks" in then and any(differing_parts(then, now, ("checks", "tooling")))


def _left_out(recorded: Sequence[str], suites: Sequence[Suite], root: Path) -> Iterator[Acceptance]:
    """Test files that this run does not take share the record, and their cases are not gone."""
    layers = [layer for suite in suites if suite.root == root for layer in suite.layers]
    skipped = {case.id: case.skipped for layer in layers for case in layer.cases}
    prefixes = tuple(f"{layer.name}/" for layer in layers)
    is_whole = not any(test_files(root))
    for case_id in recorded:
        if skipped.get(case_id):
            yield {"id": case_id, "change": "it is skipped"}
        elif case_id not in skipped and (case_id.startswith(prefixes) or is_whole):
            yield {"id": case_id, "change": "the suite no longer has it"}


def _falls(layer: str, pairs: Sequence[Pair]) -> Iterator[str]:
    """Those that the two records show by themselves, which a run on frozen calls would not."""
    counts: list[tuple[Tally, Tally]] = []
    for pair in pairs:
        if not pair.old or not pair.new:
            continue
        then, now = newest_in(pair.old), newest_in(pair.new)
        is_measured = then.get("accepted") != now.get("accepted") and not _has_new_checks(pair)
        own = falls.log_ratios([(_fair(then), _fair(now))], falls.OF_ONE_CASE)
        is_broken = "red" not in pair.old and "red" in pair.new and not accepted_rate(now)
        is_shown = is_measured and (is_broken or falls.is_shown(own, _ALPHA / len(pairs)))
        move = changes.move_of(pair)
        if move and move.size < 0 and (is_shown or _falls_of(now) > _falls_of(then)):
            yield pair.id
        elif is_measured:
            counts.append((_fair(then), _fair(now)))
    if counts and falls.is_shown(falls.log_ratios(counts), _ALPHA):
        yield layer


def _falls_of(held: JsonObject) -> int:
    return int(held.get("accepted", {}).get("falls", 0))


def _fair(held: JsonObject) -> Tally:
    return tally_in(held.get("accepted") or held.get("usual"))
