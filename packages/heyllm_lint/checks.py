"""Runs the checks that a schema cannot make, over a loaded suite."""

import os
import re
from collections.abc import Iterator
from typing import Any

from heyllm_core import kinds, wire
from heyllm_core.errors import Unverified, suggest
from heyllm_core.identity.code import is_users_own, tool_names_of
from heyllm_core.identity.project_files import watched_by
from heyllm_core.kinds.fault_fields import fault_problems
from heyllm_core.kinds.model_inputs import missing_phrases, misspelt_tools
from heyllm_core.kinds.shapes import bad_pattern
from heyllm_core.kinds.unseen import is_an_app, unseen
from heyllm_core.matchers.functions import targets_in
from heyllm_core.matchers.match import as_list
from heyllm_core.matchers.validate import Problem
from heyllm_core.model.cases import side_of
from heyllm_core.model.values import JsonObject, Spec
from heyllm_core.store.media import MediaStore
from heyllm_core.suite import endpoints
from heyllm_core.suite.endpoints import is_claude_on_vertex, is_endpoint
from heyllm_core.suite.templates import (
    PLACEHOLDER,
    SCHEMES,
    Yields,
    is_literal,
    mentions,
    ref_in,
    strings,
    without_literals,
)
from heyllm_core.text import jsontext
from heyllm_core.text.display import some
from heyllm_core.text.key_shapes import KEY_IN_YAML, KEY_SHAPE
from heyllm_lint import endpoint_rules, functions, placeholders, services
from heyllm_lint.model import NOT_IN_SPEC, PROVIDER_ROLES, Layer, Subject, Suite, SuiteCase
from heyllm_lint.problems import Place, Problems
from heyllm_lint.providers import place_of
from heyllm_lint.schema import inherited_fields

ORIGINS = ("exec", "file", "inline", "absent")
_ADMITS = {"required": ORIGINS[:3], "file": ORIGINS[:2], "exec": ORIGINS[:1]}
_FIXES = {
    "required": "add `system`",
    "file": "use system: file:PATH or exec:COMMAND",
    "exec": "use system: exec:COMMAND, so that the app's own code builds it",
}
_HAVE_EMBEDDINGS = "openai-compatible openai-responses gemini bedrock vertex ollama python".split()


def origin(case: SuiteCase) -> str:
    system: Any = case.inputs.get("system", "")
    if ref := isinstance(system, str) and ref_in(system, Yields.TEXT):
        return ref.scheme
    return "inline" if without_literals(system).strip() else "absent"


def check_contract(case: SuiteCase, problems: Problems) -> None:
    contract = case.layer.keys.get("inputs")
    if not contract or not case.inputs:
        return
    found, wanted = origin(case), contract.get("system", "required")
    system = case.inputs.get("system", "")
    if found not in _ADMITS[wanted] and not (
        contract.keys() == {"sentBy"} and "messages" in case.inputs
    ):
        message = f"is {found}, but the layer's inputs contract says {wanted}; {_FIXES[wanted]}"
        problems.error(case.place, case.layer.kind.place_of_input(("system",)), message)
    is_final = found == "inline" and (is_literal(system) or not PLACEHOLDER.search(system))
    if is_final and (breach := missing_phrases(contract, without_literals(system))):
        problems.error(case.place, case.layer.kind.place_of_input(("system",)), breach)


def check_suite(suite: Suite, problems: Problems) -> None:
    """What must hold of every case, selected or not."""
    _check_watch(suite, problems)
    services.check_suite(suite, problems)
    for layer in suite.layers:
        _check_layer(layer, problems)
        placeholders.check_layer(layer, suite.providers, problems)
        sound: set[bytes | None] = set()
        for case in (case for case in layer.cases if not case.is_repeat):
            if (outline := _outline_of(case)) and outline in sound:
                continue
            before = problems.met
            _check_case(case, problems)
            _check_providers(case, suite, problems)
            endpoint_rules.check_case(case, problems)
            services.check_case(case, problems)
            functions.check_rows(case, problems)
            if problems.met == before:
                sound.add(outline)


def _outline_of(case: SuiteCase) -> bytes | None:
    """All that those checks read of a written case. To them, one plain text is like another."""
    if case.template or not case.whole:
        return None
    spec = dict(case.spec)
    if _is_plain(spec.get("prompt")):
        spec["prompt"] = "plain"
    if isinstance(expect := spec.get("expect"), dict) and _is_plain(expect.get("text")):
        spec["expect"] = {**expect, "text": "plain"}
    return jsontext.dumps([spec, list(case.place.value), case.metadata.get("skip")])


def _is_plain(text: object) -> bool:
    if not isinstance(text, str) or "{{" in text or text.startswith((*SCHEMES, "TODO")):
        return False
    return text[:1].isalnum()


def check_runnable(selected: list[SuiteCase], problems: Problems, *, running: bool) -> None:
    """What must hold only of the cases that are about to run."""
    may_be_built = False  # an exec case may write a file that a later one refers to
    met = set()
    for case in (case for case in selected if not case.skipped):
        suite = case.layer.suite
        if case.template:
            if (key := (id(case.template), *case.provider_names.values())) in met:
                continue
            met.add(key)
        for role, name in case.provider_names.items():
            profiles = suite.providers.profiles.get(name)
            if profiles and name not in suite.providers.active:
                message = f"only a profile defines '{name}'; pass --profile {' or '.join(profiles)}"
                (problems.error if running else problems.warn)(*case.place_of_role(role), message)
        if not case.layer.kind.refs_may_be_missing:
            _check_files(case, problems, may_be_built)
            _check_media(case, problems, may_be_built)
        may_be_built |= case.layer.kind.runs_commands


def _check_watch(suite: Suite, problems: Problems) -> None:
    for name, settings in suite.providers.active.items():
        place = place_of("watch", suite.providers.places[name])
        for pattern in as_list(settings.get("watch", [])):
            if not is_users_own(settings) and not is_endpoint(settings):
                message = "applies only to a command, a function or an endpoint"
                problems.warn(place, ("watch",), message)
            elif isinstance(pattern, str) and not watched_by(suite.root, pattern):
                message = f"'{pattern}' matches no file, so an edit would go unseen"
                problems.error(place, ("watch",), f"{message}; paths start at the project root")


def _check_layer(layer: Layer, problems: Problems) -> None:
    for key in sorted(
        layer.keys.keys() & inherited_fields().keys() - layer.kind.layer_fields.keys()
    ):
        problems.warn(layer.place, (key,), f"has no effect on {layer.kind.name} cases; remove it")
    if "inputs" in layer.keys and layer.cases and not any(case.inputs for case in layer.cases):
        problems.error(layer.place, ("inputs",), "binds nothing: no case here sends a prompt")
    for path, message in layer_problems(layer):
        problems.error(layer.place, path, message)
    for name, value in layer.keys.get("vars", {}).items():
        if KEY_SHAPE.search(str(value)):
            problems.error(layer.place, ("vars", name), f"{KEY_IN_YAML}, and list it under `env`")
    if not layer.cases and not problems.errors:
        problems.warn(layer.place, (), f"layer '{layer.name}' has no cases")


def _check_case(case: SuiteCase, problems: Problems) -> None:
    own = {k: v for k, v in case.place.value.items() if k not in NOT_IN_SPEC}
    own = {key: case.template.spec[key] for key in own} if case.row and case.template else own
    written = without_literals({key: case.spec[key] for key in own} if case.row else own)
    kind = case.layer.kind
    found = list(kind.check_problems(written))
    if str(case.metadata.get("skip")).lower() in ("no", "n", "off", "false") and case.skipped:
        found.append((("skip",), "is text in YAML 1.2, and would skip the case; write false"))
    if case.whole:
        if "threshold" in written and "rubric" not in written:
            found.append((("threshold",), "applies to a `rubric`; give metrics their own marks"))
        spec = without_literals(case.spec)
        found += kind.problems(spec, case.layer.place.value)
        found += fault_problems(spec)
        found += services.unknown_places(case) if case.is_tapped else ()
        for source in as_list(spec.get("fingerprintIgnore", [])):
            found += bad_pattern(source, ("fingerprintIgnore",))
        if not case.skipped:
            if fix := kind.missing_check(spec):
                name = (case.template or case).name
                found.append(((), f"case '{name}' checks nothing; {fix}"))
            found += todo_marks(case.spec)
            check_contract(case, problems)
        if (
            mentions(spec, b"notToolCalled", b"toolCalls")
            and not found
            and not isinstance(case.inputs.get("tools"), str)
        ):
            suite = case.layer.suite
            provider = suite.providers.active.get(spec.get(kind.model_role or "", ""), {})
            own_names = tool_names_of(
                provider, suite.root, is_an_app=case.is_tapped or kind.may_hide_a_model
            )
            for path, message in misspelt_tools(kind, spec, own_names):
                problems.error(case.place, path, message)
    for path, message in found:
        key = str(path[0]) if path else ""
        if case.row and key in own and key not in PROVIDER_ROLES and case.spec[key] != own[key]:
            problems.error(Place(case.row.file, None, (case.row.line, 1)), path, message)
            continue
        is_inherited = key not in case.place.value and key in case.layer.keys
        problems.error(case.layer.place if is_inherited else case.place, path, message)


def _check_providers(case: SuiteCase, suite: Suite, problems: Problems) -> None:
    providers = suite.providers
    kind = case.layer.kind
    role_of_model = kind.model_role or ""
    needs = {role_of_model: case.inputs, "judge": case.is_judged, "embedder": case.needs_embedder}
    for role, is_needed in needs.items():
        holders = (case.spec, case.place.value, case.layer.place.value)
        if is_needed and not any(role in holder for holder in holders):
            problems.error(case.layer.place, (role,), "is missing; name one of `providers`")
    for role, name in case.provider_names.items():
        if name not in providers.active and name not in providers.profiles:
            fix = suggest(name, {*providers.active, *providers.profiles})
            problems.error(*case.place_of_role(role), f"no provider is named '{name}'; {fix}")
    is_known = case.whole and (case.subject or not role_of_model)
    hidden = unseen(kind, case.spec, case.subject, is_tapped=case.is_tapped) if is_known else ()
    for path, message in hidden:
        problems.error(case.place, path, message)
    embedder = providers.active.get(case.spec.get("embedder", ""), {})
    if embedder.get("kind", "python") not in _HAVE_EMBEDDINGS:
        message = f"the kind {embedder['kind']} has no embeddings; use {some(_HAVE_EMBEDDINGS, 7)}"
        problems.error(*case.place_of_role("embedder"), message)
    elif is_claude_on_vertex(embedder):
        message = "Claude has no embeddings; name one of Google's embedding models"
        problems.error(*case.place_of_role("embedder"), message)
    if case.subject.get("kind") == "command" and case.inputs.get("tools"):
        message = "a command provider cannot call tools; use another kind"
        problems.error(case.place, kind.place_of_input(("tools",)), message)


def _check_files(case: SuiteCase, problems: Problems, may_be_built: bool) -> None:
    named = [(path, target.file) for path, target in targets_in(case.spec)]
    for path, text in strings(case.spec) if mentions(case.spec, b"file:") else ():
        ref = case.layer.kind.ref_at(path, text, captured="capturedAt" in case.metadata)
        if ref and ref.scheme == "file" and "{{" not in ref.target:
            named.append((path, ref.target))
    for path, file in named:
        if not os.path.isfile(case.place.file.parent / file):
            message = f"no file '{file}'; paths start at the folder of this YAML file"
            (problems.warn if may_be_built else problems.error)(case.place, path, message)


def _check_media(case: SuiteCase, problems: Problems, may_be_built: bool) -> None:
    suite = case.layer.suite
    for path, name in case.layer.kind.files_attached(case.spec):
        kind, media_type = str(path[-1]), ""
        try:
            if "{{" not in name:
                found = MediaStore(suite.root).describe(kind, case.place.file.parent / name)
                media_type = found["mediaType"]
        except Unverified as error:
            (problems.warn if may_be_built else problems.error)(case.place, path, error.message)
        for role, provider in case.provider_names.items():
            if side_of(role) not in ("subject", "judge") or provider not in suite.providers.active:
                continue
            if why := endpoints.why_not(suite.providers.active[provider], kind, media_type):
                problems.error(case.place, path, f"cannot be sent to '{provider}': {why}")


def todo_marks(spec: Spec) -> Iterator[Problem]:
    """What `heyllm capture` and `heyllm ingest` leave for a person to write."""
    for path, text in strings(spec) if mentions(spec, b"TODO") else ():
        if not text.startswith("TODO") or "$notContains" in path or "$notPattern" in path:
            continue
        is_criterion = path[0] == "rubric" or "satisfies" in path
        if re.match(r"TODO\b" if is_criterion else r"TODO: \w", text) and (
            is_criterion or "expect" in path
        ):
            yield path, "still has its TODO mark; write the check, or give the case `skip` again"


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
    subject = layer.suite.subject
    if subject and subject.in_place_of in layer.tap["providers"]:
        yield from _move_problems(subject, layer.suite.providers.active)
    has_a_subject = subject and layer.kind.model_role
    if layer.cases and not has_a_subject and not any(case.is_tapped for case in layer.cases):
        yield ("tap",), "no case here runs an app that could call through it; remove it"
    if "port" in layer.tap and layer.keys.get("concurrency", 1) > 1:
        yield ("concurrency",), "must be 1 with a fixed port, or calls could not be told apart"


def _move_problems(subject: Subject, active: dict[str, JsonObject]) -> Iterator[Problem]:
    """The tap changes a call's address and model, and nothing else."""
    old, new = (active.get(name or "", {}).get("kind") for name in reversed(subject))
    if old not in wire.BY_PROVIDER_KIND or new is None:
        return
    vendor = wire.of_provider(old).VENDOR.name
    if new not in wire.BY_PROVIDER_KIND or wire.of_provider(new).VENDOR.name != vendor:
        yield (
            ("tap",),
            f"the app's calls to '{subject.in_place_of}' cannot go to '{subject.name}', since "
            f"their wire formats differ ({old} and {new}); name a provider of the kind {old}",
        )


def _asks_an_endpoint(layer: Layer) -> bool:
    """A profile, or `--subject`, may have put a model in its place."""
    places = (place for each in layer.suite.providers.places.values() for place in each)
    return bool(layer.kind.model_role) and any(is_endpoint(place.value) for place in places)
