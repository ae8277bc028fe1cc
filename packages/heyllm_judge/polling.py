"""Collects the votes on a ballot from a live judge."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from heyllm_core.errors import Unverified, restated
from heyllm_core.exchange.budget import Meter
from heyllm_core.model.chat import Attachment, Message, Reply, Request
from heyllm_core.model.provider_error import ProviderError
from heyllm_core.model.status import Finish
from heyllm_core.providers.model import Model
from heyllm_core.store.media import MediaStore
from heyllm_core.text import jsontext
from heyllm_judge import prompt
from heyllm_judge.ballots import Ballot
from heyllm_judge.votes import Unreadable, Vote, read_vote


class UnreadableVotes(Unverified):
    """The judge answered, but not with votes. Its replies are not worth keeping."""


@dataclass(frozen=True)
class _Features:
    """What a judge's server accepts. We start with the most, and give up what it rejects."""

    temperature: bool = True
    schema: bool = True
    json: bool = True

    def after(self, error: ProviderError, request: Request) -> "_Features | None":
        said = error.message.lower()
        if error.status not in (400, 422) and not (
            error.is_about_format and error.status in (404, 500, 501)
        ):
            return None
        if request.temperature is not None and "temperature" in said:
            return replace(self, temperature=False)
        if self.schema:
            return replace(self, schema=False)
        return replace(self, json=False) if self.json else None


# The last that worked, by judge and schema. That one schema is rejected says nothing of another.
_known_features: dict[str, _Features] = {}


@dataclass(frozen=True)
class Poll:
    votes: list[Vote]
    discarded: list[str]  # why, for each vote that was
    model: str | None = None  # the version that was served


@dataclass(frozen=True)
class Judge:
    model: Model
    spec: Mapping[str, Any]
    meter: Meter
    root: Path  # of the project, which holds the media

    def poll(self, ballot: Ballot) -> Poll:
        """Raises Unverified once half of the votes are discarded."""
        wanted = self.spec.get("votes", 1)
        votes, discarded, served = [], [], None
        cause: Callable[[str, str], Unverified] = Unverified
        for _ in range(wanted):
            try:
                vote, served = self._vote(ballot)
                votes.append(vote)
            except Unreadable as error:
                found = f" (it gave {error.found})" if error.found else ""
                discarded.append(f"the judge's reply was unreadable twice: {error}{found}")
                cause = UnreadableVotes
            except ProviderError as error:
                discarded.append(error.message)
                cause = partial(restated, error)
            if 2 * len(discarded) >= wanted:
                share = f"{len(discarded)} of {wanted} votes were discarded: " if wanted > 1 else ""
                raise cause(share + discarded[-1], "judge")
        return Poll(votes, discarded, served)

    def _vote(self, ballot: Ballot) -> tuple[Vote, str | None]:
        try:
            return self._read(ballot, "")
        except Unreadable as error:
            return self._read(ballot, str(error))

    def _read(self, ballot: Ballot, complaint: str) -> tuple[Vote, str | None]:
        reply = self._ask(ballot, complaint)
        if reply.finish is Finish.LENGTH:
            raise Unreadable("it was cut off", "too much; raise judgeParams.maxTokens")
        if reply.finish is Finish.REFUSED:
            raise Unreadable("it was refused or filtered")
        return read_vote(reply.text, ballot), reply.model

    def _message(self, ballot: Ballot) -> Message:
        message, store = Message("user", prompt.user(ballot)), MediaStore(self.root)
        parts: list[str | Attachment] = []
        for number, media in enumerate(ballot.media, 1):
            parts += [prompt.ATTACHMENT.format(number=number), store.attachment(media)]
        message.parts = [*parts, message.content] if parts else ()
        return message

    def _ask(self, ballot: Ballot, complaint: str) -> Reply:
        params = self.spec.get("judgeParams", {})
        schema = prompt.reply_schema(ballot)
        judge = jsontext.digest(dict(self.model.settings))
        key = jsontext.digest([judge, schema])
        features = _known_features.get(key) or _known_features.get(judge, _Features())
        while True:
            request = Request(
                [self._message(ballot)],
                prompt.system(ballot, complaint),
                temperature=params.get("temperature", 0) if features.temperature else None,
                max_tokens=params.get("maxTokens"),
                json=features.json,
                schema=schema if features.schema else None,
            )
            try:
                reply = self.model.ask(request, self.meter)
            except ProviderError as error:
                if (plainer := features.after(error, request)) is None:
                    raise
                features = plainer
            else:
                _known_features[key] = features
                _known_features[judge] = _Features(temperature=features.temperature)
                return reply
