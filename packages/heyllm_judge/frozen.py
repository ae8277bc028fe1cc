"""One case's frozen verdicts, under `--judgments frozen` or `update`."""

import shlex

from heyllm_core.errors import Unverified
from heyllm_core.identity.changes import without_ignored
from heyllm_core.identity.judging import frozen_key
from heyllm_core.model.values import JsonObject
from heyllm_core.runtime.environment import CaseEnvironment
from heyllm_core.store.cache import keeps_outputs
from heyllm_core.store.frozen import Judgments
from heyllm_core.text import secrets
from heyllm_core.text.display import excerpt
from heyllm_judge import prompt
from heyllm_judge.ballots import Ballot, Item
from heyllm_judge.graders import Graders
from heyllm_judge.scoring import Judgment, Ruling
from heyllm_judge.votes import Unreadable, read_answer

_EXCERPT = 280


class Frozen:
    def __init__(self, environment: CaseEnvironment, graders: Graders) -> None:
        self._environment = environment
        self._graders = graders
        self._spec = graders.spec
        self._files = Judgments(environment.root / ".heyllm")
        self._id: str = environment.case.get("probeOf") or environment.case["id"]
        self._stored = {v["fingerprint"]: v for v in self._files.get(self._id)}
        self._current: dict[str, JsonObject] = {}

    def ruling(self, ballot: Ballot, item: Item) -> Ruling | None:
        keys = [self._fingerprint(each, item) for each in ballot.stored_forms()]
        key = next((key for key in keys if key in self._stored), keys[0])
        verdict = self._current.get(key) or self._stored.get(key)
        if verdict is None or verdict.get("asked", 1) < self._votes(ballot):
            return None
        try:
            answers = [read_answer(item, vote, ballot) for vote in verdict["votes"]]
        except Unreadable:
            answers = []
        if not answers:
            raise Unverified(
                f"the frozen votes on {item.id} are damaged; restore them from git", "judge"
            )
        if not keeps_outputs(self._environment.case):
            verdict = {
                k: v for k, v in verdict.items() if k not in ("reasoning", "excerpt", "span")
            }
            verdict |= {"criterion": item.question} if item.claim else {}
        self._current[key] = verdict
        words = self._environment.restore([verdict.get("reasoning", ""), verdict.get("span")])
        return Ruling(item, answers, *words)

    def miss(self, item: Item) -> Unverified:
        profile = self._environment.case.get("suite", {}).get("profile")
        words = ["heyllm", "run", "--judgments", "update", "--id", self._id]
        command = shlex.join(words + (["--profile", profile] if profile else []))
        return Unverified(
            f"no frozen verdict on {item.id} for this output; run: {command}", "judge"
        )

    def add(self, judgment: Judgment) -> None:
        for ruling in judgment.rulings:
            item = ruling.item
            verdict = {
                "item": item.id,
                "criterion": item.claim or item.question,
                "verdict": "pass" if judgment.holds(item, self._spec) else "fail",
                "votes": ruling.answers,
                "asked": self._votes(judgment.ballot),
            }
            if keeps_outputs(self._environment.case):
                verdict["reasoning"] = ruling.reasoning
                verdict["excerpt"] = excerpt(judgment.ballot.response, _EXCERPT)
                verdict |= {"span": ruling.span} if ruling.span else {}
            elif item.claim:
                verdict["criterion"] = item.question
            keys = [self._fingerprint(each, item) for each in judgment.ballot.stored_forms()]
            if self._current.keys().isdisjoint(keys):
                own = {"fingerprint": keys[0], "model": self._model(judgment.ballot)}
                self._current[keys[0]] = secrets.mask(verdict) | own

    def save(self, *, complete: bool) -> None:
        """Stale verdicts go only once every ballot has been settled."""
        verdicts = self._current if complete else self._stored | self._current
        if verdicts != self._stored:
            self._files.put(self._id, list(verdicts.values()))

    def _votes(self, ballot: Ballot) -> int:
        return int(self._graders.of(ballot).spec.get("votes", 1))

    def _model(self, ballot: Ballot) -> str:
        return self._graders.name_of(ballot)

    def _fingerprint(self, ballot: Ballot, item: Item) -> str:
        context = without_ignored(dict(ballot.background), self._spec)
        asked = [item.id, item.question, item.ask, list(item.rules), item.cite, item.claim]
        return frozen_key(
            prompt.VERSION, self._model(ballot), ballot.scale, [ballot.response, context, asked]
        )
