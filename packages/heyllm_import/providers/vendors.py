"""The vendors that promptfoo's provider ids name, and how each is reached."""

from typing import NamedTuple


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
    "ollama": Vendor(
        url="http://localhost:11434", url_variables=("OLLAMA_BASE_URL",), has_defaults=False
    ),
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
