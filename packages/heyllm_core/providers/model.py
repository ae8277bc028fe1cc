"""Asks a provider of any kind, with retries and metering."""

import contextlib
import importlib
import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from heyllm_core import wire
from heyllm_core.errors import Unverified
from heyllm_core.exchange.budget import Meter
from heyllm_core.exchange.exchange import Exchange
from heyllm_core.exchange.handlers import Forward, Handler, Metered, behind
from heyllm_core.model.chat import Attachment, Message, Reply, Request, Settings
from heyllm_core.model.provider_error import ProviderError
from heyllm_core.model.usage import Tokens, own_price
from heyllm_core.providers.throttle import LONGEST_WAIT, Pace, Throttle, backoff
from heyllm_core.runtime import http
from heyllm_core.runtime.child_settings import ChildSettings
from heyllm_core.runtime.env_vars import EnvVars
from heyllm_core.runtime.environment import CaseEnvironment
from heyllm_core.suite import endpoints
from heyllm_core.suite.endpoints import is_endpoint
from heyllm_core.suite.overlay import merged
from heyllm_core.text import jsontext
from heyllm_core.wire import frames, framing

if TYPE_CHECKING:
    from heyllm_core.exchange.cassette import AttemptCassette, CaseCassette

_RETRIES = 2
_TIMEOUT_MS = 120_000
_MOST_EXCUSED = 50
_MOST_PAUSES = 5
_ADDRESS = ("kind", "baseUrl", "region", "model", "apiKeyEnv", "command", "function", "url")
_CLOUDS = {
    "bedrock": "the AWS credentials, and their access to this model",
    "vertex": "the Google credentials, and their access to this `project`",
}

_limits: dict[tuple[Any, ...], tuple[Throttle, Pace | None]] = {}


@dataclass
class Model:
    settings: Settings
    env_vars: EnvVars
    child_settings: ChildSettings
    cassette: "AttemptCassette | None" = None
    frozen: "CaseCassette | None" = None  # It finds calls by their request, so only a model's API.

    @classmethod
    def of(cls, environment: CaseEnvironment, role: str) -> Self:
        return cls(environment.provider(role), environment.env_vars, environment.child_settings)

    def ask(self, request: Request, meter: Meter) -> Reply:
        """One whole reply, or ProviderError or OutOfBudget."""
        self._require_a_place_for_media(request)
        if self.settings.get("omitTemperature"):
            request = replace(request, temperature=None)
        if "maxTokens" in self.settings and not request.max_tokens:
            request = replace(request, max_tokens=self.settings["maxTokens"])
        with self._named_in_errors():
            reply = self._reply(request, meter)
            for _ in range(_MOST_PAUSES):
                if reply.paused:
                    reply = self._resume(request, reply, meter)
            if reply.paused:
                raise ProviderError(f"the reply was still paused after {_MOST_PAUSES} resumptions")
        return reply

    def embed(self, texts: Sequence[str], meter: Meter) -> list[list[float]]:
        """A vector for each text, from one call if it can be. May raise as `ask` does."""
        from heyllm_core.providers import embeddings

        send: Handler = Forward(self._post)
        if self.settings["kind"] == "python":
            send = partial(embeddings.ask_a_function, self.child_settings)
        vectors = []
        with self._named_in_errors():
            for batch in embeddings.batches_of(self.settings, texts):
                exchange = embeddings.exchange_for(self.settings, batch)
                self._retrying(Metered(meter, self.settings.get("price"), send), meter)(exchange)
                vectors += embeddings.vectors_in(exchange, len(batch))
        return vectors

    @contextlib.contextmanager
    def _named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except ProviderError as error:
            error.message = f"{self.settings['name']}: {error.message}{self._hint(error)}"
            raise

    def note_answer_from(self, other: Settings) -> None:
        """Tell it of a provider that has just answered an earlier tool."""
        if all(self.settings.get(key) == other.get(key) for key in ("kind", "baseUrl", "region")):
            _limits_of(self.settings, self.child_settings.root)[0].vouch()

    def wait_for_turn(self, meter: Meter) -> None:
        """For a call that an app makes: the budget and the pace apply, and retries are its own."""
        meter.budget.check()
        if pace := _limits_of(self.settings, self.child_settings.root)[1]:
            with pace.turn:
                pace.wait()
            meter.budget.check()

    def _require_a_place_for_media(self, request: Request) -> None:
        parts = (part for turn in request.turns if isinstance(turn, Message) for part in turn.parts)
        for part in (part for part in parts if isinstance(part, Attachment)):
            if why := endpoints.why_not(self.settings, part.kind, part.media_type):
                raise ProviderError(f"{self.settings['name']}: {why}")

    def _resume(self, request: Request, paused: Reply, meter: Meter) -> Reply:
        rest = self._reply(replace(request, turns=[*request.turns, paused]), meter)
        return replace(
            rest,
            text=paused.text + rest.text,
            calls=[*paused.calls, *rest.calls],
            hosted=[*paused.hosted, *rest.hosted],
            listed_tools=[*paused.listed_tools, *rest.listed_tools],
            unread=[*paused.unread, *rest.unread],
            raw=paused.raw + rest.raw,
            tokens=_sum_of(paused.tokens, rest.tokens),
            reasoning=paused.reasoning + rest.reasoning,
            seconds=paused.seconds + rest.seconds,
            first_text_seconds=paused.first_text_seconds
            or (rest.first_text_seconds and paused.seconds + rest.first_text_seconds),
        )

    def _reply(self, request: Request, meter: Meter) -> Reply:
        kind, frozen = wire.kind_for(self.settings), self.frozen
        send: Handler
        if kind in wire.FORMATS:
            payload = wire.of_provider(kind).build(self.settings, request)
            body = merged(payload.body, self.settings.get("extraBody", {}))
            exchange = Exchange("POST", payload.path, body, self.settings, kind, payload.headers)
            send = Forward(self._post)
        else:
            said = [turn.content for turn in request.turns if isinstance(turn, Message)]
            exchange = Exchange("POST", "", [request.system, *said], self.settings)
            send, frozen = partial(self._ask_own_code, request), None
        live = self._retrying(Metered(meter, own_price(self.settings), send), meter)
        behind(self.cassette, behind(frozen, live))(exchange)
        assert exchange.reply
        exchange.reply.tokens = exchange.usage.figures
        return exchange.reply

    def _retrying(self, handler: Handler, meter: Meter) -> Handler:
        return partial(self._with_retries, handler, meter)

    def _with_retries(self, handler: Handler, meter: Meter, exchange: Exchange) -> None:
        retries, tries, excused = self.settings.get("retries", _RETRIES), 0, 0
        while True:
            tries += 1
            try:
                self._in_its_turn(handler, meter, exchange)
                return
            except ProviderError as error:
                if (error.delay or 0) > LONGEST_WAIT and error.retry:
                    error.message += f" (the server asks for a wait of {error.delay:.0f} s)"
                    raise
                if error.was_crowded and retries and excused < _MOST_EXCUSED:
                    excused += 1  # and the throttle does the waiting
                    continue
                if not error.retry or tries - excused > retries:
                    error.message += f" (tried {tries} times)" if tries > 1 else ""
                    raise
                time.sleep(
                    _jittered(backoff(tries - excused)) if error.delay is None else error.delay
                )

    def _in_its_turn(self, handler: Handler, meter: Meter, exchange: Exchange) -> None:
        meter.budget.check()
        throttle, pace = _limits_of(self.settings, self.child_settings.root)
        is_remote = self.settings["kind"] in wire.BY_PROVIDER_KIND
        with contextlib.ExitStack() as stack:
            # One call at a time waits for its turn, so the others learn how that one went.
            with pace.turn if pace else contextlib.nullcontext():
                if is_remote:
                    stack.enter_context(throttle.slot())
                if pace:
                    meter.budget.check()
                    pace.wait()
            meter.budget.check()  # it may have run out during the wait
            handler(exchange)

    def _ask_own_code(self, request: Request, exchange: Exchange) -> None:
        if is_endpoint(self.settings):
            from heyllm_core.providers import endpoint

            endpoint.ask(exchange, request, self.child_settings, self.key())
            return
        module = importlib.import_module(f"heyllm_core.providers.{self.settings['kind']}")
        exchange.reply, usage = module.ask(self.settings, request, self.child_settings)
        exchange.usages.append(usage)

    def _post(self, exchange: Exchange) -> http.Answer:
        spoken = wire.of_provider(wire.kind_for(self.settings))
        own = {k: jsontext.as_text(v) for k, v in self.settings.get("headers", {}).items()}
        try:
            url, key = spoken.url(self.settings, exchange.path), self.key()
            headers = {"content-type": "application/json", **exchange.headers}
            headers |= (spoken.key_headers(url, key) if key else {}) | own
            timeout = self.settings.get("timeoutMs", _TIMEOUT_MS) / 1000
            is_stream = bool(self.settings.get("stream"))
            if is_stream and exchange.kind and spoken.STREAM_TYPE == framing.FRAMES:
                frames.require_a_reader()  # Without one, the reply would be paid for in vain.
            call = http.Call("POST", url, headers, exchange.content, timeout, is_stream=is_stream)
            return http.send(self.signed_in(call))
        except ProviderError:
            raise
        except Unverified as error:
            retry = isinstance(error, http.Unreachable)
            raise ProviderError(error.message, retry=retry) from error
        except ValueError as error:
            raise ProviderError(f"baseUrl is not a URL: {error}") from error

    def signed_in(self, call: http.Call) -> http.Call:
        """With a cloud's own credentials, unless it has a key. May raise ProviderError."""
        kind = self.settings["kind"]
        if kind not in _CLOUDS or "apiKeyEnv" in self.settings:
            return call
        headers = {name.lower(): value for name, value in call.headers.items()}
        if "authorization" in headers:  # The provider's `headers` gave one, as for a gateway.
            return call
        from heyllm_core.providers import credentials

        call = replace(call, headers=headers)
        if kind == "bedrock":
            more = credentials.aws_signature(self.settings, self.env_vars, call)
        else:
            more = credentials.google_token(self.env_vars, self.child_settings.root)
        return replace(call, headers=more | headers)

    def key(self) -> str | None:
        name = self.settings.get("apiKeyEnv")
        if name is None:
            return None
        key = self.env_vars.get(name)
        if key is None:
            raise ProviderError(self.env_vars.why_missing(name))
        return key.strip()

    def _hint(self, error: ProviderError) -> str:
        if error.is_a_failure:
            return ""
        if error.status in (401, 403):
            name = self.settings.get("apiKeyEnv") or _CLOUDS.get(self.settings["kind"])
            return f"; check {name}" if name else "; name the key's variable under `apiKeyEnv`"
        if error.status in (301, 302, 303, 307, 308):
            return "; a key must not follow a redirect, so put the new address in `baseUrl`"
        if error.status == 404:
            is_regional = self.settings["kind"] in _CLOUDS and "baseUrl" not in self.settings
            return f"; check `{'region' if is_regional else 'baseUrl'}` and `model`"
        if error.status == 400 and "temperature" in error.message:
            return "; if this model takes no temperature, set `omitTemperature: true`"
        return ""


def _limits_of(settings: Settings, root: Path) -> tuple[Throttle, Pace | None]:
    """Two names for one model at one address share them."""
    where = *map(settings.get, _ADDRESS), str(settings.get("headers")), settings.get("project")
    rate, is_patient = settings.get("requestsPerMinute"), settings.get("retries") != 0
    if (key := (*where, rate, is_patient)) not in _limits:
        pace = Pace(jsontext.digest(where)[:16], rate, root) if rate else None
        _limits.setdefault(key, (Throttle(is_patient=is_patient), pace))
    return _limits[key]


def _sum_of(one: Tokens | None, other: Tokens | None) -> Tokens | None:
    if not one or not other:
        return None
    inputs, outputs = (one[side] + other[side] for side in ("inputTokens", "outputTokens"))
    return {"inputTokens": inputs, "outputTokens": outputs}


def _jittered(seconds: float) -> float:
    return seconds * (1 - os.urandom(1)[0] / 1024)
