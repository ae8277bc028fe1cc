"""Gets the providers behind the tap from heyllm-lint."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from heyllm_core.cli import programs
from heyllm_core.errors import Refusal, suggest
from heyllm_core.kinds.unseen import is_an_app
from heyllm_core.providers.model import Model
from heyllm_core.runtime.child_settings import ChildSettings
from heyllm_core.runtime.env_vars import EnvVars
from heyllm_core.suite.templates import PLACEHOLDER, replaced, strings
from heyllm_core.text import jsontext


def providers_of(options: Mapping[str, Any]) -> list[Model]:
    printed = programs.lint({key: options[key] for key in ("config", "profile")}, "--providers")
    if printed is None:
        raise Refusal("the tap needs a valid config, which names its provider")
    config = jsontext.loads(printed)
    models = {name: each for name, each in config["providers"].items() if not is_an_app(each)}
    names = options["provider"] or list(models)
    if not options["provider"] and len(names) != 1:
        raise Refusal(f"name a model with --provider; {suggest('', models)}")
    for name in (name for name in names if name not in models):
        raise Refusal(f"the config has no model named '{name}'; {suggest(name, models)}")
    root = Path(config["root"])
    env_vars = EnvVars(root, config["envFile"])
    env_vars.register_secrets(config["secrets"])
    is_asked = not options.get("replay")
    return [
        Model(
            {"name": name, **_filled(models[name], env_vars, is_asked)},
            env_vars,
            ChildSettings(root, {}),
        )
        for name in names
    ]


def _filled(settings: Any, env_vars: EnvVars, is_asked: bool) -> Any:
    """There is no layer to declare its variables, so any may be used."""
    for path, text in list(strings(settings)):
        names = PLACEHOLDER.findall(text)
        for name in (name for name in names if is_asked and env_vars.get(name) is None):
            raise Refusal(env_vars.why_missing(name))
        filled = PLACEHOLDER.sub(lambda found: env_vars.get(found[1]) or "", text)
        settings = replaced(settings, path, filled) if path[-1] != text else settings
    return settings
