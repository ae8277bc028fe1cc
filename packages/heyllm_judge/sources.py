"""Where a case's votes come from: frozen verdicts, the cache, or its judge or embedder."""

import enum
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from heyllm_core.errors import Obstacle, Unverified
from heyllm_core.exchange.budget import Meter, OutOfBudget
from heyllm_core.exchange.cassette import AttemptCassette
from heyllm_core.identity.changes import without_ignored
from heyllm_core.identity.judging import frozen_key, judge_identity, judge_name, votes_key
from heyllm_core.model.cases import GRADERS
from heyllm_core.model.recorded import JUDGMENTS
from heyllm_core.model.values import JsonObject
from heyllm_core.providers.model import Model
from heyllm_core.runtime.environment import CaseEnvironment
from heyllm_core.store import personal
from heyllm_core.store.cache import Cache, Journal, Policy, keeps_outputs
from heyllm_core.store.local import LocalStore, StoreError
from heyllm_core.store.record import record_at, record_in
from heyllm_core.text import secrets
from heyllm_core.text.display import excerpt
from heyllm_judge import prompt
from heyllm_judge.ballots import Ballot, Item, Purpose
from heyllm_judge.embedding import Embedder
from heyllm_judge.options import Options
from heyllm_judge.polling import Judge, UnreadableVotes
from heyllm_judge.scoring import Judgment, Ruling, rulings_of
from heyllm_judge.votes import Unreadable, read_answer

_EXCERPT = 280


@dataclass
class Graders:
    environment: CaseEnvironment
    spec: Mapping[str, Any]
    meter: Meter
    has_asked_upstream: bool  # heyllm-exec has just had answers from the case's other providers

    def of(self, ballot: Ballot) -> Judge | Embedder:
        return self._embedder if ballot.purpose is Purpose.SIMILARITY else self._judge

    def name_of(self, ballot: Ballot) -> str:
        return judge_name(self.of(ballot).model.settings)

    @cached_property
    def _judge(self) -> Judge:
        return Judge(self._model("judge"), self.spec, self.meter, self.environment.root)

    @cached_property
    def _embedder(self) -> Embedder:
        return Embedder(self._model("embedder"), {}, self.meter)

    def _model(self, role: str) -> Model:
        model = Model.of(self.environment, role)
        others = self.environment.case["providers"].keys() - GRADERS
        for other in others if self.has_asked_upstream else ():
            model.note_answer_from(self.environment.provider(other))
        return model


class Frozen:
    def __init__(
        self, environment: CaseEnvironment, graders: Graders, folder: str | None, seen: object
    ) -> None:
        """With a `folder`, its verdicts go there in place of the record.

        `seen` is all that happened in the case, whose personal data a judge may quote.
        """
        self._folder = folder
        self._patterns = personal.with_matches(personal.patterns_of(environment.case), seen)
        self._environment = environment
        self._graders = graders
        self._spec = graders.spec
        self._id: str = environment.case.get("probeOf") or environment.case["id"]
        is_anew = folder and environment.case.get("freezesAnew")
        stored = [] if is_anew else record_at(environment.root).verdicts(self._id)
        self._stored = {verdict["fingerprint"]: verdict for verdict in stored}
        self._current: dict[str, JsonObject] = {}

    def ruling(self, ballot: Ballot, item: Item) -> Ruling | None:
        keys = self._keys(ballot, item)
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
        miss = Unverified(
            f"no frozen verdict on {item.id} for this output; run: {command}", "judge"
        )
        miss.obstacle = Obstacle.FROZEN
        return miss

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
                verdict["excerpt"] = self._excerpt(judgment.ballot.response)
                verdict |= {"span": ruling.span} if ruling.span else {}
            elif item.claim:
                verdict["criterion"] = item.question
            keys = self._keys(judgment.ballot, item)
            if self._current.keys().isdisjoint(keys):
                own = {"fingerprint": keys[0], "model": self._model(judgment.ballot)}
                if shape := self._shape(judgment.ballot, item):
                    own["shape"] = shape
                self._current[keys[0]] = secrets.mask(verdict) | own

    def save(self, *, complete: bool) -> None:
        """Stale verdicts go only once every ballot has been settled."""
        verdicts = self._current if complete else self._stored | self._current
        ordered = sorted(verdicts.values(), key=lambda each: (each["item"], each["fingerprint"]))
        if self._patterns:  # The record could not find them by what a verdict holds.
            found = personal.found_in(ordered, self._patterns)
            stand_ins = personal.stand_ins_for([f for f in found if f.sort == personal.PATTERN])
            ordered = personal.replaced(ordered, stand_ins, self._patterns)
        if self._folder:
            record_in(Path(self._folder)).put(JUDGMENTS, self._id, ordered)
        elif verdicts != self._stored:
            case = self._environment.case
            record_at(self._environment.root).put(JUDGMENTS, self._id, ordered, case)

    def _excerpt(self, response: str) -> str:
        """Masked first, since half of an address would not be found."""
        if len(response) <= _EXCERPT:
            return excerpt(response, _EXCERPT)
        stand_ins = personal.stand_ins_for(personal.found_in(response, self._patterns))
        return excerpt(personal.replaced(response, stand_ins, self._patterns), _EXCERPT)

    def _keys(self, ballot: Ballot, item: Item) -> list[str]:
        """A frozen reply may have a stand-in where the judge saw personal data."""
        keys = [self._key(each, self._judged(each, item)) for each in ballot.stored_forms()]
        if personal.may_have_stand_ins(self._judged(ballot, item)):
            shape = self._shape(ballot, item)
            keys += [key for key, verdict in self._stored.items() if verdict.get("shape") == shape]
        return keys

    def _shape(self, ballot: Ballot, item: Item) -> str:
        """Its key with all personal data numbered. Empty if it has none."""
        judged = self._judged(ballot, item)
        numbered = personal.stand_ins_for(personal.found_in(judged, self._patterns))
        shape = personal.replaced(judged, numbered, self._patterns)
        return self._key(ballot, shape) if numbered else ""

    def _votes(self, ballot: Ballot) -> int:
        return int(self._graders.of(ballot).spec.get("votes", 1))

    def _model(self, ballot: Ballot) -> str:
        return self._graders.name_of(ballot)

    def _judged(self, ballot: Ballot, item: Item) -> list[Any]:
        context = without_ignored(dict(ballot.background), self._spec)
        asked = [item.id, item.question, item.ask, list(item.rules), item.cite, item.claim]
        return [ballot.response, context, asked]

    def _key(self, ballot: Ballot, judged: list[Any]) -> str:
        return frozen_key(prompt.VERSION, self._model(ballot), ballot.scale, judged)


class Origin(enum.StrEnum):
    LIVE = "live"
    CACHE = "cache"
    FROZEN = "frozen"


@dataclass(frozen=True)
class Sourced:
    judgment: Judgment
    origin: Origin
    model: str | None = None


class Sources:
    def __init__(
        self,
        environment: CaseEnvironment,
        graders: Graders,
        store: LocalStore,
        options: Options,
        policy: Policy,
        notices: list[str],
        seen: object,
    ) -> None:
        self._environment = environment
        self.graders = graders
        self._notices = notices
        self._policy = policy
        self._cache = Cache(store, environment.case["id"])
        self._store = store
        self.updating = options.judgments == "update"
        is_frozen = options.judgments in ("frozen", "update")
        self.frozen = Frozen(environment, graders, options.freeze, seen) if is_frozen else None

    def votes_on(self, ballot: Ballot, attempt: int) -> Sourced:
        # By attempt: two attempts with the same text were still judged apart.
        slot = f"{attempt}:{ballot.name}"
        if self.frozen is None:
            return self._cached(ballot, slot) or self._live(ballot, slot)
        found = {
            item.id: ruling for item in ballot.items if (ruling := self.frozen.ruling(ballot, item))
        }
        missing = tuple(item for item in ballot.items if item.id not in found)
        if not missing:
            return Sourced(Judgment(ballot, list(found.values())), Origin.FROZEN)
        if not self.updating:
            raise self.frozen.miss(missing[0])
        rest = replace(ballot, items=missing)
        # The run that is being resumed may have paid for these, and ended before it froze them.
        is_resumed = self._policy.since is not None and not self._policy.changed_only
        fresh = (self._cached(rest, slot) if is_resumed else None) or self._live(rest, slot)
        found |= {ruling.item.id: ruling for ruling in fresh.judgment.rulings}
        replayed = frozenset(found) - {item.id for item in missing}
        return replace(
            fresh, judgment=Judgment(ballot, [found[i.id] for i in ballot.items], replayed)
        )

    def _live(self, ballot: Ballot, slot: str) -> Sourced:
        grader, resumable = self.graders.of(ballot), self._resumable(ballot, slot)
        if resumable and isinstance(grader, Judge):
            grader = replace(grader, model=replace(grader.model, cassette=resumable))
        try:
            poll = grader.poll(ballot)
        except Unverified as error:
            if resumable and isinstance(error, UnreadableVotes):
                resumable.discard()
            if not isinstance(error, OutOfBudget):
                self._remember(slot, "", None)  # older votes must not outlive a judge that broke
            raise
        self._notices += [f"a vote was discarded: {why}" for why in poll.discarded]
        rulings = list(rulings_of(ballot, poll.votes))
        with_words = self._policy.keeps_outputs  # reasoning and quotes repeat the output
        votes = [
            [r.answers, *((r.reasoning, r.span) if with_words else ("", None))] for r in rulings
        ]
        self._remember(slot, self._fingerprint(ballot), votes)
        return Sourced(Judgment(ballot, rulings), Origin.LIVE, poll.model)

    def _resumable(self, ballot: Ballot, slot: str) -> AttemptCassette | None:
        """So that the votes before an interruption are not lost."""
        grader, policy = self.graders.of(ballot), self._policy
        if grader.spec.get("votes", 1) == 1 or not policy.keeps_outputs:
            return None
        journal = Journal(self._store, self._environment.case["id"], policy)
        cassette = AttemptCassette(self._environment.env_vars)
        cassette.note_in(journal, f"ballot {slot}", self._fingerprint(ballot))
        return cassette

    def _remember(self, slot: str, fingerprint: str, votes: object) -> None:
        try:
            self._cache.put_votes(slot, fingerprint, secrets.mask(votes))
        except StoreError as error:
            self._notices.append(f"the cache is off: {error}")

    def _cached(self, ballot: Ballot, slot: str) -> Sourced | None:
        try:
            keys = map(self._fingerprint, ballot.stored_forms() if self._policy.replay else ())
            found = next(filter(None, (self._cache.get_votes(slot, key) for key in keys)), None)
        except StoreError:
            return None  # storing the live votes will say so
        if not found or self._policy.objection(found[1]):
            return None
        votes = zip(ballot.items, self._environment.restore(found[0]), strict=True)
        return Sourced(
            Judgment(ballot, [Ruling(item, *vote) for item, vote in votes]), Origin.CACHE
        )

    def _fingerprint(self, ballot: Ballot) -> str:
        grader = self.graders.of(ballot)
        spec = grader.spec
        context = without_ignored(dict(ballot.background), spec)
        asked = [prompt.system(ballot), prompt.user(replace(ballot, background=context))]
        if ballot.purpose is Purpose.SIMILARITY:  # A prompt would even out the spaces in it.
            asked = [ballot.response, ballot.items[0].question]
        return votes_key(asked, judge_identity(grader.model.settings, self._environment), spec)
