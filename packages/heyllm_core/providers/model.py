"""Asks a provider of any kind, with retries and metering."""

import random
import time
from dataclasses import dataclass, replace

from heyllm_core.errors import Unverified
from heyllm_core.hosts.services import Workplace
from heyllm_core.providers import (
    anthropic,
    command,
    gemini,
    http_errors,
    openai_chat,
    openai_responses,
    python,
)
from heyllm_core.providers.budget import Meter
from heyllm_core.providers.types import (
    UNMETERED,
    Finish,
    ProviderError,
    Reply,
    Request,
    Settings,
)
from heyllm_core.providers.wire import WireFormat
from heyllm_core.runtime import transport
from heyllm_core.runtime.environment import Environment
from heyllm_core.suite.overlay import merged
from heyllm_core.text import jsontext
from heyllm_core.text.display import show

_FORMATS: dict[str, WireFormat] = {
    "openai-compatible": openai_chat,
    "openai-responses": openai_responses,
    "anthropic": anthropic,
    "gemini": gemini,
}
_RETRIES = 2
_TIMEOUT_MS = 120_000
_LONGEST_WAIT = 120.0
_MOST_PAUSES = 5


@dataclass(frozen=True)
class Model:
    settings: Settings
    environment: Environment
    workplace: Workplace

    def ask(self, request: Request, meter: Meter) -> Reply:
        """One whole reply, or ProviderError or OutOfBudget."""
        request = replace(
            request,
            temperature=None if self.settings.get("omitTemperature") else request.temperature,
            max_tokens=request.max_tokens or self.settings.get("maxTokens"),
        )
        try:
            reply = self._with_retries(request, meter)
            for _ in range(_MOST_PAUSES):
                if reply.paused:
                    reply = self._resume(request, reply, meter)
            if reply.paused:
                raise ProviderError(f"the reply was still paused after {_MOST_PAUSES} resumptions")
        except ProviderError as error:
            error.message = f"{self.settings['name']}: {error.message}{self._hint(error)}"
            raise
        return reply

    def _resume(self, request: Request, paused: Reply, meter: Meter) -> Reply:
        rest = self._with_retries(replace(request, turns=[*request.turns, paused]), meter)
        return replace(
            rest,
            text=paused.text + rest.text,
            calls=[*paused.calls, *rest.calls],
            raw=paused.raw + rest.raw,
            seconds=paused.seconds + rest.seconds,
        )

    def _with_retries(self, request: Request, meter: Meter) -> Reply:
        tries = 0
        while True:
            meter.budget.check()
            tries += 1
            try:
                return self._once(request, meter)
            except ProviderError as error:
                if not error.retry or tries > self.settings.get("retries", _RETRIES):
                    error.message += f" (tried {tries} times)" if tries > 1 else ""
                    raise
                if (error.delay or 0) > _LONGEST_WAIT:
                    error.message += f" (the server asks for a wait of {error.delay:.0f} s)"
                    raise
                backoff = min(8.0, 0.5 * 2 ** min(tries - 1, 4)) * random.uniform(0.75, 1)
                time.sleep(backoff if error.delay is None else error.delay)

    def _once(self, request: Request, meter: Meter) -> Reply:
        if self.settings["kind"] in _FORMATS:
            return self._over_http(_FORMATS[self.settings["kind"]], request, meter)
        ask = python.ask if self.settings["kind"] == "python" else command.ask
        reply, usage = ask(self.settings, request, self.workplace)
        meter.charge(usage)
        return reply

    def _over_http(self, wire: WireFormat, request: Request, meter: Meter) -> Reply:
        answer = self._post(wire, request)
        try:
            body = jsontext.loads(answer.text, lenient=True)
        except ValueError:
            body = None
        if answer.status == 400 and http_errors.error_in(body).get("code") == "content_filter":
            meter.charge(UNMETERED)  # Azure's way of refusing a prompt
            return Reply("", (), Finish.REFUSED, "content_filter", raw={}, seconds=answer.seconds)
        if not 200 <= answer.status < 300 or http_errors.error_in(body):
            raise http_errors.classify(answer, body)
        meter.charge(wire.usage(body) if isinstance(body, dict) else UNMETERED)
        try:
            return replace(wire.parse(body), seconds=answer.seconds)
        except (LookupError, TypeError, AttributeError) as error:
            raise ProviderError(
                f"HTTP {answer.status}, but not a reply in the {self.settings['kind']} format; "
                f"check baseUrl and kind. It holds {show(answer.text, 200)}"
            ) from error

    def _post(self, wire: WireFormat, request: Request) -> transport.Answer:
        try:
            payload = wire.build(self.settings, request, self._key())
            call = transport.Call(
                "POST",
                payload.url,
                {"content-type": "application/json"}
                | payload.headers
                | {k: jsontext.as_text(v) for k, v in self.settings.get("headers", {}).items()},
                jsontext.dumps(merged(payload.body, self.settings.get("extraBody", {}))),
                self.settings.get("timeoutMs", _TIMEOUT_MS) / 1000,
            )
            return transport.send(call)
        except Unverified as error:
            retry = isinstance(error, transport.Unreachable)
            raise ProviderError(error.message, retry=retry) from error
        except ValueError as error:
            raise ProviderError(f"baseUrl is not a URL: {error}") from error

    def _key(self) -> str | None:
        name = self.settings.get("apiKeyEnv")
        if name is None:
            return None
        key = self.environment.get(name)
        if key is None:
            raise ProviderError(f"{name} is not set; export it, or put it in .env")
        return key.strip()

    def _hint(self, error: ProviderError) -> str:
        if error.status in (401, 403):
            name = self.settings.get("apiKeyEnv")
            return f"; check {name}" if name else "; name the key's variable under `apiKeyEnv`"
        if error.status == 404:
            return "; check `baseUrl` and `model`"
        if error.status == 400 and "temperature" in error.message:
            return "; if this model takes no temperature, set `omitTemperature: true`"
        return ""
