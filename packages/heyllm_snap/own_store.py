"""A .heyllm folder: baselines, reds, and frozen judgments and calls."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from heyllm_core.exchange.recordings import as_played, unplayable
from heyllm_core.identity.requests import readable_parts
from heyllm_core.model.calls import Recording
from heyllm_core.model.chat import media_in
from heyllm_core.model.recorded import CALLS, CASE, JUDGMENTS, KINDS
from heyllm_core.model.values import JsonObject
from heyllm_core.store import files, version1, writing
from heyllm_core.store.index import FOLDER
from heyllm_core.store.media import MediaStore, name_of
from heyllm_core.store.packs import FIRST_PARTS, SUFFIX
from heyllm_core.store.record import Record
from heyllm_core.text import jsontext
from heyllm_snap.entries import Entry, Findings


class OwnStore:
    has_cases = True

    def __init__(self, path: Path) -> None:
        self.path = path
        self.record = Record(path)

    @staticmethod
    def is_at(path: Path) -> bool:
        if (path / "judgments" / "judgments.json").exists():  # that is a .fakellm folder
            return False
        old = (name for names in version1.FOLDERS.values() for name in names)
        return any((path / name).exists() for name in (FOLDER, "baseline.json", *old))

    @property
    def is_empty(self) -> bool:
        return not any(self.path.glob(f"{FOLDER}/{FIRST_PARTS}")) and not any(
            self.path.rglob("*.json")
        )

    def entries(self) -> Iterator[Entry]:
        yield from self.baselines({*self.record.ids(CASE), *self.record.from_npm})
        yield from self.verdicts(self.record.ids(JUDGMENTS))
        yield from self.calls(self.record.ids(CALLS))

    def baselines(self, ids: Iterable[str]) -> Iterator[Entry]:
        return map(_baseline_entry, filter(None, map(self.record.baseline, ids)))

    def verdicts(self, ids: Iterable[str]) -> Iterator[Entry]:
        return (_verdict_entry(each, v) for each in ids for v in self.record.verdicts(each))

    def calls(self, ids: Iterable[str]) -> Iterator[Entry]:
        for case_id in ids:
            yield from _call_entries(case_id, list(map(as_played, self.record.calls(case_id))))

    def verify(self) -> Findings:
        checks = {CASE: self._check_case, CALLS: self._check_calls, JUDGMENTS: self._check_verdicts}
        total, problems, damage = 0, [], []
        try:
            for pack in self.record.look(lambda index: index.packs):
                pack.verify()
            problems += self.record.look(lambda index: list(index.old_files.misplaced()))
            problems += self._strays()
            keys = [(kind, each) for kind in KINDS for each in self.record.ids(kind)]
            total = len(self.record.from_npm)
        except files.Unreadable as error:
            return Findings(0, [str(error)], unreadable=True)
        for kind, case_id in keys:
            try:
                number, found = checks[kind](case_id)
            except files.Unreadable as error:
                damage.append(str(error))
            else:
                total += number
                problems += [f"{case_id}: {problem}" for problem in found]
        return Findings(total, list(dict.fromkeys([*damage, *problems])), bool(damage))

    def _strays(self) -> Iterator[str]:
        read = self.record.look(lambda index: {p for pack in index.packs for p in pack.paths})
        for path in sorted({*(self.path / FOLDER).glob(f"*{SUFFIX}")} - read):
            yield f"{FOLDER}/{path.name}: no run will read it; restore its name, or delete it"

    def _check_case(self, case_id: str) -> tuple[int, list[str]]:
        folder = MediaStore(self.path.parent).committed
        values = [each.value for each in self.record.versions(CASE, case_id)]
        names = dict.fromkeys(name_of(media) for media in media_in(values))
        lost = [f"media/{n} is missing; commit it too" for n in names if not (folder / n).exists()]
        return any("baseline" in each for each in values), lost

    def _check_calls(self, case_id: str) -> tuple[int, list[str]]:
        calls, problems = self.record.calls(case_id), []
        for number, call in enumerate(calls, 1):
            if why := unplayable(call):
                problems.append(f"call {number} cannot be played: {why}")
            elif as_played(call) != call:
                problems.append(
                    f"call {number} plays something else than its `said`; record it again"
                )
        return len(calls), problems

    def _check_verdicts(self, case_id: str) -> tuple[int, list[str]]:
        verdicts, problems = self.record.verdicts(case_id), []
        for verdict in verdicts:
            votes, name = verdict["votes"], verdict["item"]
            if verdict["verdict"] not in ("pass", "fail"):
                problems.append(f"the verdict on {name} is neither pass nor fail")
            elif not votes or any(isinstance(vote, str | list | dict) for vote in votes):
                problems.append(f"the votes on {name} are not numbers or booleans")
            elif all(vote is (verdict["verdict"] == "fail") for vote in votes):
                problems.append(
                    f"the verdict on {name} contradicts its votes, which are what counts"
                )
        return len(verdicts), problems

    def remove(self, doomed: list[Entry]) -> None:
        by_case, calls_by_case = defaultdict(set), defaultdict(set)
        for entry in doomed:
            if entry.is_call:
                calls_by_case[entry.case or ""].add(entry.record["number"])
            elif entry.is_baseline:
                (version, *_) = self.record.versions(CASE, entry.case or "")
                red = {key: value for key, value in version.value.items() if key == "red"}
                self.record.put(CASE, entry.case or "", red)
            else:
                by_case[entry.case or ""].add(entry.fingerprint)
        for case_id, gone in by_case.items():
            kept = [v for v in self.record.verdicts(case_id) if v["fingerprint"] not in gone]
            self.record.put(JUDGMENTS, case_id, kept)
        for case_id, numbers in calls_by_case.items():
            calls = enumerate(self.record.calls(case_id), 1)
            self.record.put(CALLS, case_id, [call for n, call in calls if n not in numbers])
        self.record.save()

    def reds_without_a_case(self, live: Collection[str]) -> list[str]:
        gone = (each for each in self.record.ids(CASE) if each not in live)
        return [e for e in gone if any("red" in v.value for v in self.record.versions(CASE, e))]

    def stale_files(self, gone: Collection[str]) -> list[Path]:
        """Those that hold what has been replaced, and media that only these cases may name."""
        kept = (each for each in self.record.ids(CASE) if each not in gone)
        values = (version.value for each in kept for version in self.record.versions(CASE, each))
        used = {media["sha256"] for value in values for media in media_in(value)}
        media = sorted(MediaStore(self.path.parent).committed.glob("[0-9a-f]*.*"))
        packs = [pack.path for pack in self.record.look(writing.stale_packs)]
        return [*packs, *(path for path in media if path.stem not in used)]

    def prune(self, reds: Iterable[str]) -> None:
        for case_id in reds:
            self.record.put(CASE, case_id, None)
        self.record.save()
        with writing.locked(self.path) as index:
            writing.prune(self.path, index)
        self.record = Record(self.path)
        for path in self.stale_files(()):
            if path.suffix != SUFFIX:
                path.unlink()


def _baseline_entry(baseline: JsonObject) -> Entry:
    fingerprint, providers = jsontext.digest(baseline), baseline["providers"]
    settings = providers.get("subject") or providers.get("judge") or {}
    model = str(settings.get("model") or settings.get("function") or settings.get("command") or "")
    record = {"type": "baseline", "case": baseline["id"], "fingerprint": fingerprint, **baseline}
    return Entry(fingerprint, model, record, baseline["id"])


def _call_entries(case_id: str, calls: list[Recording]) -> Iterator[Entry]:
    for number, call in enumerate(calls, 1):
        fingerprint = jsontext.digest([case_id, number, call])
        own = {"type": "call", "case": case_id, "number": number, "fingerprint": fingerprint}
        model = readable_parts(call["path"], call["request"]).get("model", "")
        yield Entry(fingerprint, model, {**own, **call}, case_id)


def _verdict_entry(case_id: str, verdict: JsonObject) -> Entry:
    """Under fakellm's field names, so that one script can read either store."""
    names = {"model": "judge_model", "excerpt": "response_excerpt"}
    record = {
        "type": "judgment",
        "case": case_id,
        **{names.get(k, k): v for k, v in verdict.items()},
    }
    fields = (verdict[key] for key in ("criterion", "verdict", "item"))
    return Entry(verdict["fingerprint"], verdict["model"], record, case_id, *fields)
