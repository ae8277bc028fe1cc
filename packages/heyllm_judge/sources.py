"""Where a ballot's votes come from: frozen files, the cache, or the judge itself."""

import enum
from dataclasses import dataclass, replace

from heyllm_core.errors import Unverified
from heyllm_core.exchange.budget import OutOfBudget
from heyllm_core.exchange.cassette import JournalCassette
from heyllm_core.identity.changes import without_ignored
from heyllm_core.identity.judging import judge_identity, votes_key
from heyllm_core.runtime.environment import CaseEnvironment
from heyllm_core.store.cache import Cache, Journal, Policy
from heyllm_core.store.local import LocalStore, StoreError
from heyllm_core.text import secrets
from heyllm_judge import prompt
from heyllm_judge.ballots import Ballot, Purpose
from heyllm_judge.frozen import Frozen
from heyllm_judge.graders import Graders
from heyllm_judge.polling import Judge, UnreadableVotes
from heyllm_judge.scoring import Judgment, Ruling, rulings_of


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
        judgments: str | None,
        policy: Policy,
        notices: list[str],
    ) -> None:
        self._environment = environment
        self.graders = graders
        self._notices = notices
        self._policy = policy
        self._cache = Cache(store, environment.case["id"])
        self._store = store
        self.updating = judgments == "update"
        self.frozen = Frozen(environment, graders) if judgments in ("frozen", "update") else None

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

    def _resumable(self, ballot: Ballot, slot: str) -> JournalCassette | None:
        """So that the votes before an interruption are not lost."""
        grader, policy = self.graders.of(ballot), self._policy
        if grader.spec.get("votes", 1) == 1 or not policy.keeps_outputs:
            return None
        journal = Journal(self._store, self._environment.case["id"], policy)
        return JournalCassette(
            journal, f"ballot {slot}", self._fingerprint(ballot), self._environment.env_vars
        )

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
