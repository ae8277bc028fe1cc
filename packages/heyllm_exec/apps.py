"""Sends HTTP requests straight into the user's ASGI or WSGI app."""

from heyllm_core.errors import Failed, Unverified
from heyllm_core.hosts.host import HostError, TimedOut
from heyllm_core.hosts.services import service
from heyllm_core.model.values import JsonObject
from heyllm_core.runtime.http import AppResponse
from heyllm_exec.context import Context


class App:
    def __init__(self, context: Context) -> None:
        self._target = context.case["layer"]["app"]
        self._service = service("app", self._target, context.environment.child_settings)
        self._alone = context.environment.child_settings.alone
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
        return AppResponse(response["status"], response["headers"], response["body"], seconds)
