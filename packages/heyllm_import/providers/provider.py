"""A provider as the config has it, and as the suite will."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from heyllm_core.model.values import JsonObject
from heyllm_import import keys
from heyllm_import.source import At, NotCarried
from heyllm_import.workspace import Topic, Workspace

# {{env.NAME}}, perhaps with a default
FROM_ENV = re.compile(
    r"""\{\{\s*env\.(\w+)\s*(?:(?:\|\s*default\(|or\s)\s*(?:'([^']*)'|"([^"]*)")[^}]*)?\}\}"""
)


class Vendor(NamedTuple):
    key: str = ""  # the variable that holds it
    url: str = ""
    kind: str = "openai-compatible"
    url_variables: tuple[str, ...] = ()  # any of which moves it to another address
    has_defaults: bool = True  # promptfoo asks it at temperature 0, for at most 1024 tokens
    grader: str = ""  # promptfoo's choice, if a config names none


VENDORS = {
    "openai": Vendor(
        "OPENAI_API_KEY",
        url_variables=("OPENAI_API_BASE_URL", "OPENAI_BASE_URL"),
        grader="gpt-6-sol",
    ),
    "anthropic": Vendor(
        "ANTHROPIC_API_KEY", "", "anthropic", ("ANTHROPIC_BASE_URL",), grader="claude-sonnet-5"
    ),
    "google": Vendor(
        "GOOGLE_API_KEY", "", "gemini", ("GOOGLE_API_BASE_URL",), False, "gemini-3.8-flash"
    ),
    "ollama": Vendor("", "http://localhost:11434", "ollama", ("OLLAMA_BASE_URL",), False),
    "azure": Vendor("AZURE_API_KEY", url_variables=("AZURE_API_BASE_URL",)),
    "mistral": Vendor(
        "MISTRAL_API_KEY",
        "https://api.mistral.ai/v1",
        url_variables=("MISTRAL_API_BASE_URL",),
        grader="mistral-large-latest",
    ),
    "alibaba": Vendor(
        "DASHSCOPE_API_KEY", "https://dashscope-intl.aliyuncs.com/compatible-mode/v1"
    ),
    "cerebras": Vendor("CEREBRAS_API_KEY", "https://api.cerebras.ai/v1"),
    "deepseek": Vendor("DEEPSEEK_API_KEY", "https://api.deepseek.com/v1"),
    "fireworks": Vendor("FIREWORKS_API_KEY", "https://api.fireworks.ai/inference/v1"),
    "groq": Vendor("GROQ_API_KEY", "https://api.groq.com/openai/v1"),
    "huggingface": Vendor("HF_TOKEN", "https://router.huggingface.co/v1"),
    "hyperbolic": Vendor("HYPERBOLIC_API_KEY", "https://api.hyperbolic.xyz/v1"),
    "litellm": Vendor("LITELLM_API_KEY", "http://localhost:4000"),
    "nvidia": Vendor("NVIDIA_API_KEY", "https://integrate.api.nvidia.com/v1"),
    "openrouter": Vendor("OPENROUTER_API_KEY", "https://openrouter.ai/api/v1"),
    "perplexity": Vendor("PERPLEXITY_API_KEY", "https://api.perplexity.ai"),
    "togetherai": Vendor("TOGETHER_API_KEY", "https://api.together.xyz/v1"),
    "xai": Vendor("XAI_API_KEY", "https://api.x.ai/v1"),
}
OTHER_NAMES = {"azureopenai": "azure", "palm": "google"}
DEFAULT_EMBEDDER = "openai:embedding:text-embedding-3-large"


@dataclass
class Provider:
    at: At
    labels: tuple[str, ...] = ()  # what a test's `providers` may call it
    name: str = ""
    settings: JsonObject = field(default_factory=dict)
    variables: list[str] = field(default_factory=list)  # for the `env` of its layers
    tools: list[JsonObject] = field(default_factory=list)
    # When promptfoo hands code an object in place of the text: "always", or if it is "compact".
    parses: str = ""
    transform: At | None = None
    is_own_code: bool = False  # Then checks can be given all that it returned.
    # Given the test's vars and the prompt, the keys that a case needs in order to ask it.
    adapt: Callable[[JsonObject, str | None], JsonObject] | None = None
    # For `kind: http`: the same endpoint as a function, which other code can call.
    as_function: "Callable[[], Provider] | None" = None
    loss: NotCarried | None = None


@dataclass
class Written:
    at: At
    id: str
    config: dict[str, At]
    env: dict[str, At]  # the config's, and over it the provider's own
    workspace: Workspace
    variables: list[str] = field(default_factory=list)

    def take(self, *names: str) -> Any:
        """The first of these settings that is there. What is never taken is not carried."""
        found = [self.config.pop(name) for name in names if name in self.config]
        return self.filled(found[0].plain(), found[0], names[0]) if found else None

    def take_text(self, name: str) -> str:
        if name in self.config and self.config[name].value not in (None, ""):
            self.config[name].text(f"`{name}`")
        return self.take(name) or ""

    def take_mapping(self, name: str) -> JsonObject:
        if (at := self.config.get(name)) and not isinstance(at.value, dict | None):
            raise NotCarried(at, f"`{name}` must be a mapping")
        return self.take(name) or {}

    def from_env(self, *names: str) -> Any:
        return next((self.env[name].value for name in names if name in self.env), None)

    def filled(self, value: Any, at: At, name: str) -> Any:
        """With a placeholder for each variable, and for each key that is written out."""
        if isinstance(value, dict):
            return {key: self.filled(item, at, key) for key, item in value.items()}
        if isinstance(value, list):
            return [self.filled(item, at, name) for item in value]
        if keys.is_numeric_key(name, value):
            value = str(value)
        if not isinstance(value, str):
            return value
        text = FROM_ENV.sub(lambda found: self._variable(found, at, name), value)
        is_key = keys.is_key_name(name) or self.workspace.keys.are_in(text)
        if "://" in text and keys.in_url(text):
            raise NotCarried(at, "its URL holds a key; write {{env.NAME}} there, and import again")
        if keys.assigned_in(text) and not keys.is_key_name(name):
            raise NotCarried(
                at, f"`{name}` holds a key; write {{{{env.NAME}}}} there, and import again"
            )
        if not is_key or "{{" in text:
            return text
        scheme = re.match(r"(Bearer|Basic|Token) +|", text)
        variable = re.sub(r"\W+", "_", f"imported_{name}", flags=re.ASCII).upper()
        variable = self.workspace.variable_for(text, variable)
        self.variables.append(variable)
        said = f"set {variable} to the key that is written here, which was not copied"
        self.workspace.remarks.add(Topic.TO_DO, said, at)
        return f"{scheme[0] if scheme else ''}{{{{{variable}}}}}"

    def refuse_the_rest(self) -> None:
        for name, at in self.config.items():
            raise NotCarried(at, f"the setting `{name}` of {self.id} has no counterpart")

    def _variable(self, found: re.Match[str], at: At, setting: str) -> str:
        name, default = found[1], found[2] or found[3]
        if not keys.is_key_name(name) and not keys.is_key_name(setting):
            if name in self.env:
                return str(self.env[name].value)
            if default:
                said = f"{name} is not read; its default was written out"
                self.workspace.remarks.add(Topic.DIFFERENT, said, at)
                return default
        self.variables.append(name)
        return f"{{{{{name}}}}}"
