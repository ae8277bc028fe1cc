"""A .heyllm folder: baselines, misses, and frozen judgments and calls."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

from heyllm_core.exchange.recordings import as_played, unplayable
from heyllm_core.identity.requests import readable_parts
from heyllm_core.model.calls import Recording
from heyllm_core.model.chat import media_in
from heyllm_core.model.values import JsonObject
from heyllm_core.store import files
from heyllm_core.store.baselines import Baselines, Misses
from heyllm_core.store.files import shared_names
from heyllm_core.store.frozen import FrozenCalls, Judgments
from heyllm_core.store.media import MediaStore, name_of
from heyllm_core.text import jsontext
from heyllm_snap.entries import Entry, Findings


class OwnStore:
    has_cases = True

    def __init__(self, path: Path) -> None:
        self.path = path
        self._baselines = Baselines(path)
        self._judgments = Judgments(path)
        self._misses = Misses(path)
        self._calls = FrozenCalls(path)

    @staticmethod
    def is_at(path: Path) -> bool:
        if (path / "judgments" / "judgments.json").exists():  # that is a .fakellm folder
            return False
        return any(
            (path / name).exists() for name in ("baselines", "judgments", "calls", "baseline.json")
        )

    def entries(self) -> Iterator[Entry]:
        loaded = map(self._baselines.load, self._baselines.paths())
        for baseline in (self._baselines.from_npm | {b["id"]: b for b in loaded}).values():
            yield _baseline_entry(baseline)
        for path in self._judgments.paths():
            case_id, verdicts = self._judgments.load(path)
            yield from (_verdict_entry(case_id, verdict) for verdict in verdicts)
        for path in self._calls.paths():
            case_id, calls = self._calls.load(path)
            yield from _call_entries(case_id, [as_played(call) for call in calls])

    def verify(self) -> Findings:
        checks = [(path, self._check_baseline) for path in self._baselines.paths()]
        checks += [(path, self._check_judgments) for path in self._judgments.paths()]
        checks += [(path, self._check_miss) for path in self._misses.paths()]
        checks += [(path, self._check_calls) for path in self._calls.paths()]
        total, problems, unreadable = 0, [], False
        for path, check in [(self._baselines.npm_file, self._check_npm), *checks]:
            try:
                number, found = check(path)
            except files.Unreadable as error:
                problems.append(str(error))
                unreadable = True
            else:
                total += number
                problems += [f"{path.relative_to(self.path)}: {problem}" for problem in found]
        return Findings(total, list(dict.fromkeys(problems)), unreadable)

    def _check_npm(self, _: Path) -> tuple[int, list[str]]:
        return len(self._baselines.from_npm), []

    def _check_baseline(self, path: Path) -> tuple[int, list[str]]:
        baseline = self._baselines.load(path)
        folder = MediaStore(self.path.parent).committed
        names = dict.fromkeys(name_of(media) for media in media_in(baseline))
        lost = [f"media/{n} is missing; commit it too" for n in names if not (folder / n).exists()]
        return 1, _misplaced(path, baseline["id"]) + lost

    def _check_miss(self, path: Path) -> tuple[int, list[str]]:
        return 0, _misplaced(path, self._misses.load(path)["id"])

    def _check_calls(self, path: Path) -> tuple[int, list[str]]:
        case_id, calls = self._calls.load(path)
        problems = _misplaced(path, case_id)
        for number, call in enumerate(calls, 1):
            if why := unplayable(call):
                problems.append(f"call {number} cannot be played: {why}")
            elif as_played(call) != call:
                problems.append(f"call {number} plays something else than its `said`; edit both")
        return len(calls), problems

    def _check_judgments(self, path: Path) -> tuple[int, list[str]]:
        case_id, verdicts = self._judgments.load(path)
        problems = _misplaced(path, case_id)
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
        if len({verdict["fingerprint"] for verdict in verdicts}) < len(verdicts):
            problems.append("two verdicts have one fingerprint")
        return len(verdicts), problems

    def remove(self, doomed: list[Entry]) -> None:
        by_case, calls_by_case = defaultdict(set), defaultdict(set)
        for entry in doomed:
            if entry.is_call:
                calls_by_case[entry.case or ""].add(entry.record["number"])
            elif entry.is_baseline:
                self._baselines.remove(entry.case or "")
            else:
                by_case[entry.case or ""].add(entry.fingerprint)
        for case_id, gone in by_case.items():
            kept = [v for v in self._judgments.get(case_id) if v["fingerprint"] not in gone]
            self._judgments.put(case_id, kept)
        for case_id, numbers in calls_by_case.items():
            calls = enumerate(self._calls.get(case_id), 1)
            self._calls.put(case_id, [call for number, call in calls if number not in numbers])

    def stale_misses(self, live: Collection[str]) -> list[Path]:
        return [path for path in self._misses.paths() if self._misses.load(path)["id"] not in live]

    def unused_shared_files(self, doomed: list[Entry]) -> list[Path]:
        """Those that no baseline or call will refer to once the `doomed` are gone."""
        gone = {entry.case for entry in doomed if entry.is_baseline}
        used: set[str] = set()
        for path in self._baselines.paths():
            if (packed := files.read(path, id=str))["id"] not in gone:
                used.update(shared_names(packed), (media["sha256"] for media in media_in(packed)))
        gone_calls = {(entry.case, entry.record["number"]) for entry in doomed if entry.is_call}
        for path in self._calls.paths():
            packed = files.read(path, id=str, calls=list)
            for number, call in enumerate(packed["calls"], 1):
                if (packed["id"], number) not in gone_calls:
                    used.update(shared_names(call["request"]))
        texts = self._baselines.shared.folder.glob("*.json")
        media = MediaStore(self.path.parent).committed.glob("[0-9a-f]*.*")
        return [path for path in sorted([*texts, *media]) if path.stem not in used]


def _misplaced(path: Path, case_id: str) -> list[str]:
    right = files.case_file(path.parent.parent, case_id)
    return [] if path == right else [f"no run will find it; {case_id} belongs in {right.name}"]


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
