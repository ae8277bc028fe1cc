"""All providers of the suite, each translated once and given a name."""

import re
from dataclasses import replace

from heyllm_core.model.values import JsonObject
from heyllm_core.text.jsontext import digest
from heyllm_import.providers import clouds, endpoints, models, own_code
from heyllm_import.providers.provider import DEFAULT_EMBEDDER, VENDORS, Provider, Written
from heyllm_import.source import At, NotCarried, script_in
from heyllm_import.workspace import Names, Topic, Workspace, slug

_FIXED = "fixed-output"
_STAND_IN = "todo-name-a-provider"
_KEYS = ("id", "label", "config", "transform", "env", "delay", "prompts")


class Providers:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._names = Names()
        self._made: dict[str, Provider] = {}
        config = workspace.config
        listed = config.get("providers" if "providers" in config.value else "targets")
        self.listed = [_unwrapped(each) for each in listed.loaded()]
        for each in [config.get("env"), *self.listed]:
            workspace.keys.learn(each.plain())

    def in_place_of_the_listed(self, own: Provider, at: At) -> Provider:
        """promptfoo transforms the output of a test's own provider as that of the listed ones."""
        transforms = [each.get("transform") for each in self.listed]
        if any(each.value != transforms[0].value for each in transforms):
            raise NotCarried(at, "it stands in for providers whose transforms differ; keep one")
        return replace(own, transform=transforms[0] if transforms else None)

    def subject(self, at: At, more: dict[str, At] | None = None) -> Provider:
        """`more` holds the settings that a prompt or a test adds."""
        return self._translated(_unwrapped(at), more or {}, is_subject=True)

    def fixed_output(self, at: At) -> Provider:
        if _FIXED not in self._made:
            provider = own_code.fixed_output(Written(at, own_code.ECHO, {}, {}, self._workspace))
            provider.settings["thinkTags"] = False
            self._made[_FIXED] = replace(provider, name=self._names.take(_FIXED), parses="compact")
        return self._made[_FIXED]

    def with_context(self, subject: Provider, steps: own_code.Steps) -> Provider:
        """The same subject, for a judge that needs the context which it retrieved."""
        if subject.loss:
            raise subject.loss
        inner = subject
        if subject.as_function:
            function = subject.as_function()
            paced = {k: v for k, v in subject.settings.items() if k == "requestsPerMinute"}
            settings = function.settings | paced | {"thinkTags": False}
            inner = replace(
                subject, settings=settings, adapt=function.adapt, parses=function.parses
            )
        if "function" not in inner.settings:
            raise NotCarried(steps.context, "it takes the context from a model's own reply")
        provider = own_code.around(inner, steps, self._workspace)
        # Two endpoints may share one function, since each case holds its own request.
        if (key := digest([subject.name, provider.settings])) not in self._made:
            name = self._names.take(f"{subject.name}-with-context")
            self._made[key] = replace(provider, name=name)
        return self._made[key]

    def stand_in(self) -> Provider:
        """For a stub whose own provider was not carried. It never answers."""
        if _STAND_IN not in self._made:
            settings = {"kind": "command", "command": "false"}
            name = self._names.take(_STAND_IN)
            self._made[_STAND_IN] = Provider(self._workspace.config, name=name, settings=settings)
        return self._made[_STAND_IN]

    def grader(self, at: At, *, embeds: bool) -> Provider:
        """The judge or embedder that `at` names, or else the one that promptfoo would choose."""
        at = next(at.loaded(), at)
        if isinstance(at.value, dict) and at.value.keys() & {"text", "embedding"}:
            at = at.get("embedding" if embeds else "text")
        at = _unwrapped(at)
        if at.value is None or (embeds and "embed" not in str(_id_of(at).value)):
            at = self._workspace.config.holding(
                DEFAULT_EMBEDDER if embeds else self._usual_grader()
            )
            said = f"no {'embedder' if embeds else 'judge'} is named, so it is {at.value}"
            self._workspace.remarks.add(Topic.TO_DO, f"{said}; change that in heyllm.yaml")
        at = next((each for each in self.listed if each.get("label").value == at.value), at)
        provider = self._translated(at, {}, is_subject=False)
        if provider.loss:
            raise provider.loss
        if embeds and provider.is_own_code:
            raise NotCarried(at, "this embedder is code; write it as a `python` provider")
        return provider

    def named(self, name: str) -> Provider:
        return next(each for each in self._made.values() if each.name == name)

    def settings_of(self, names: set[str]) -> JsonObject:
        return {each.name: each.settings for each in self._made.values() if each.name in names}

    def variables_of(self, names: set[str]) -> list[str]:
        used = (each for each in self._made.values() if each.name in names)
        return sorted({variable for each in used for variable in each.variables})

    def _usual_grader(self) -> str:
        used = (models.vendor_of(str(_id_of(each).value)) for each in self.listed)
        name = next((name for name in used if name and VENDORS[name].grader), "openai")
        return f"{name}:{VENDORS[name].grader}"

    def _translated(self, at: At, more: dict[str, At], *, is_subject: bool) -> Provider:
        key = digest([at.plain(), {name: each.plain() for name, each in more.items()}, is_subject])
        if key not in self._made:
            self._workspace.keys.learn(at.plain())
            try:
                provider = self._new(at, more, is_subject)
            except NotCarried as loss:
                provider = Provider(at, loss=loss)
            given = [each.value for each in (at.get("label"), _id_of(at))]
            labels = tuple(each for each in given if isinstance(each, str))
            wanted = self._name_for(at, provider) + ("" if is_subject else "-grader")
            self._made[key] = replace(provider, labels=labels, name=self._names.take(wanted))
        return self._made[key]

    def _name_for(self, at: At, provider: Provider) -> str:
        provider_id = str(_id_of(at).value)
        script = script_in(provider_id)
        last = (
            re.split(r"[/:\s]", script[0])[-1].rpartition(".")[0]
            if script
            else provider_id.partition(":")[0]
        )
        wanted = str(at.get("label").value or provider.settings.get("model") or last)
        return slug("" if self._workspace.keys.are_in(wanted) else wanted, "provider")

    def _new(self, at: At, more: dict[str, At], is_subject: bool) -> Provider:
        workspace, provider_id = self._workspace, _id_of(at).text("a provider's `id`")
        env = workspace.config.get("env").items() | at.get("env").items()
        written = Written(at, provider_id, at.get("config").items() | more, env, workspace)
        if models.vendor_of(provider_id):
            provider = models.translate(written, is_subject=is_subject)
        elif clouds.is_on_a_cloud(provider_id):
            provider = clouds.translate(written, is_subject=is_subject)
        elif endpoints.is_endpoint(provider_id) and is_subject:
            # promptfoo keeps the settings of prompts and tests from an HTTP provider.
            provider = endpoints.translate(
                replace(written, config=at.get("config").items(), variables=written.variables)
            )
        elif own_code.is_own_code(provider_id):
            provider = own_code.translate(written)
            if not is_subject:
                said = "this grader will get heyllm's prompt, and must answer as that asks"
                workspace.remarks.add(Topic.TO_DO, said, at)
        elif not is_subject:
            raise NotCarried(at, "this grader is no vendor's model; name one, and import again")
        else:
            raise NotCarried(
                at, f"the provider '{provider_id.partition(':')[0]}' has no counterpart"
            )
        for key in at.value.keys() - _KEYS if isinstance(at.value, dict) else ():
            said = f"promptfoo too ignores `{key}` outside a provider's `config`"
            workspace.remarks.add(Topic.LEFT_OUT, said, at.get(key))
        if is_subject and not provider.as_function:
            provider.settings["thinkTags"] = False  # promptfoo checks them as a part of the reply.
        delay = at.get("delay").value or workspace.config.get("evaluateOptions").get("delay").value
        if isinstance(delay, int | float) and delay > 0:
            provider.settings["requestsPerMinute"] = round(60_000 / delay, 2)
        if workspace.keys.are_in([provider.settings, provider.tools]):
            raise NotCarried(at, "a key stands among its settings; write {{env.NAME}} there")
        provider.variables = list(dict.fromkeys(written.variables))
        provider.transform = at.get("transform") if at.get("transform").value else None
        return provider


def _unwrapped(at: At) -> At:
    """A provider may be written as a mapping from its id to the rest."""
    if isinstance(at.value, dict) and len(at.value) == 1 and "id" not in at.value:
        ((provider_id, rest),) = at.items().items()
        if isinstance(rest.value, dict):
            return at.holding({"label": rest.value.get("id"), **rest.value, "id": provider_id})
    return at


def _id_of(at: At) -> At:
    return at.get("id") if isinstance(at.value, dict) else at
