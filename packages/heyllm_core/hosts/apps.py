"""Sends HTTP requests straight into the user's ASGI or WSGI app."""

from heyllm_core.errors import Failed, Unverified
from heyllm_core.hosts.host import HostError, TimedOut
from heyllm_core.hosts.services import service
from heyllm_core.model.arrival import Chunk
from heyllm_core.model.values import JsonObject
from heyllm_core.runtime.child_settings import ChildSettings
from heyllm_core.runtime.http import AppResponse


class App:
    def __init__(self, target: str, child: ChildSettings) -> None:
        self._target = target
        self._service = service("app", target, child)
        self._alone = child.alone
        self.show_output = self._service.show_output
        self.raised = ""  # the exception behind the last 5xx

    def __call__(self, request: JsonObject, timeout: float) -> AppResponse:
        try:
            response, seconds = self._service.call(
                {**request, "alone": self._alone, "timeout": timeout}, timeout
            )
        except TimedOut as error:
            raise Unverified(f"{self._target} {error}; it restarts for the next case") from error
        except HostError as error:
            raise Failed(f"{self._target} crashed: {error}\n{error.trace}".rstrip()) from error
        raised = response["raised"]
        self.raised = (
            f"{self._target} raised {raised['error']}\n{raised['trace']}" if raised else ""
        )
        if raised and response["status"] < 500:
            raise Failed(self.raised)  # too late for an error page, but no success either
        chunks = [Chunk(at, text.encode("latin-1")) for at, text in response["chunks"]]
        return AppResponse(response["status"], response["headers"], chunks, seconds)
