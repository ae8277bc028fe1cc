"""Rules for a layer's `app`, `serve`, `tap` and `inputs.sentBy`."""

from collections.abc import Iterator

from heyllm_core import kinds
from heyllm_core.errors import suggest
from heyllm_core.kinds.unseen import is_an_app
from heyllm_core.matchers.validate import Problem
from heyllm_core.suite.endpoints import is_endpoint
from heyllm_core.suite.templates import PLACEHOLDER, strings
from heyllm_core.text.key_shapes import KEY_IN_YAML, KEY_SHAPE
from heyllm_lint.model import Layer


def layer_problems(layer: Layer) -> Iterator[Problem]:
    yield from _server_problems(layer)
    if layer.tap:
        yield from _tap_problems(layer)
    if sender := layer.keys.get("inputs", {}).get("sentBy"):
        earlier = [each for each in layer.suite.layers if each.position < layer.position]
        names = [each.name for each in earlier if each.tap]
        if sender not in names:
            fix = suggest(sender, names)
            yield ("inputs", "sentBy"), f"no earlier layer with a `tap` is named '{sender}'; {fix}"


def _server_problems(layer: Layer) -> Iterator[Problem]:
    keys = [key for key in ("app", "serve") if key in layer.keys]
    if len(keys) > 1:
        yield ("serve",), "cannot stand beside `app`; keep one"
    elif keys and not layer.kind.calls_server and not _asks_an_endpoint(layer):
        served = ", ".join(kind.name for kind in kinds.cheapest_first() if kind.calls_server)
        yield (keys[0],), f"serves only {served} layers, and providers of the kind http"
    for path, text in strings(layer.keys.get("serve", {}), ("serve",)):
        if KEY_SHAPE.search(text):
            yield path, f"{KEY_IN_YAML}, and list it under `env`"
        for name in (name for name in PLACEHOLDER.findall(text) if name not in layer.names):
            fix = (
                "write $PORT" if name == "PORT" else "declare it under the layer's `vars` or `env`"
            )
            yield path, f"{{{{{name}}}}} is not defined; {fix}"


def _tap_problems(layer: Layer) -> Iterator[Problem]:
    for name in layer.tap["providers"]:
        if is_an_app(settings := layer.suite.providers.active.get(name, {})):
            yield ("tap",), f"'{name}' is of the kind {settings['kind']}; name the model behind it"
    has_a_subject = layer.suite.subject and layer.kind.model_role
    if layer.cases and not has_a_subject and not any(case.is_tapped for case in layer.cases):
        yield ("tap",), "no case here runs an app that could call through it; remove it"
    if "port" in layer.tap and layer.keys.get("concurrency", 1) > 1:
        yield ("concurrency",), "must be 1 with a fixed port, or calls could not be told apart"


def _asks_an_endpoint(layer: Layer) -> bool:
    """A profile, or `--subject`, may have put a model in its place."""
    places = (place for each in layer.suite.providers.places.values() for place in each)
    return bool(layer.kind.model_role) and any(is_endpoint(place.value) for place in places)
