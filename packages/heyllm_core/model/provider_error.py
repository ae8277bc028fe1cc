"""A provider gave no usable reply."""

import re

from heyllm_core.errors import Obstacle, Unverified
from heyllm_core.model.steps import Step


class ProviderError(Unverified):
    def __init__(
        self,
        message: str,
        *,
        status: int | None = None,
        retry: bool = False,
        delay: float | None = None,
    ) -> None:
        super().__init__(message, "provider")
        self.status = status
        self.retry = retry
        self.raised = False  # the user's own code did, which no passRate excuses
        self.delay = delay  # the server's own hint, in seconds
        self.said = message  # before anything is added to it
        self.was_crowded = False  # a 429 that our own other calls may have caused
        self.step: Step | None = None  # what did come: part of a stream, or an error page
        self.is_a_failure = False  # the user's own app answered with it
        if retry:
            self.obstacle = Obstacle.OUTAGE
        elif self.is_barred or status == 403:
            self.obstacle = Obstacle.ACCESS

    @property
    def is_about_format(self) -> bool:
        return any(word in self.said.lower() for word in ("schema", "response_format", "grammar"))

    @property
    def is_barred(self) -> bool:
        """A bad key or address, or no quota: any other request would meet the same."""
        is_key = self.status == 400 and "api key" in self.said.lower()  # as Gemini answers
        return (self.status in (401, 402, 404, 429) or is_key) and not self.retry

    @property
    def may_be_general(self) -> bool:
        return (self.retry or self.is_barred or self.status == 403) and not self.is_about_format

    @property
    def kind(self) -> object:
        """Equal for the same fault, whatever request id or figure it quotes."""
        return self.status, re.sub(r"\S*\d\S*", "", self.said)
