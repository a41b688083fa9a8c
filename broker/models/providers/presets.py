"""Lists the providers that Moorage knows by name. Where Pi has the same provider, the id is Pi's."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal
from urllib.parse import urlsplit

from broker.models.exchange import ModelError
from broker.models.model import Api, Model
from broker.models.providers import quirks as q

Kind = Literal["hosted", "cloud", "local", "custom"]


@dataclass(frozen=True)
class Preset:
    id: str
    name: str
    api: Api
    base_url: str | None = None
    key_variables: tuple[str, ...] = ()
    family: str | None = None
    """What litellm's catalogue calls the provider."""
    default_model: str | None = None
    kind: Kind = "hosted"
    """A hosted provider needs a key, a cloud can use the machine's own credentials, and a local server is free."""
    url_variables: tuple[str, ...] = ()
    """These send a key from the environment to another address, as they do in the provider's SDK."""
    chat_url: str | None = None
    """The Chat Completions address of a provider whose own adapter here is another. It is the one that Pi uses."""
    lists_models: bool = True
    bearer: bool = False
    quirks: q.Quirks = field(default_factory=dict)
    free_model: str | None = None
    """Answers in place of `default_model` for a key whose free plan lacks that."""

    def address(self, api: Api) -> str | None:
        return self.chat_url if self.chat_url and api == CHAT else self.base_url

    def free_model_for(self, failed: Model, error: ModelError) -> str | None:
        """Returns the model to ask after this refusal. Any but the usual model was a choice, and is not replaced."""
        return self.free_model if error.obstacle == "free_plan" and failed.id == self.default_model else None


CHAT: Api = "openai-completions"
RESPONSES: Api = "openai-responses"
MESSAGES: Api = "anthropic-messages"
GEMINI: Api = "google-generative-ai"
LITELLM: Api = "litellm"

# fmt: off
ALL_PRESETS = (
    Preset("anthropic", "Anthropic", MESSAGES, "https://api.anthropic.com",
           ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"), "anthropic", "claude-opus-5-5",
           url_variables=("ANTHROPIC_BASE_URL",)),
    Preset("openai", "OpenAI", RESPONSES, "https://api.openai.com/v1",
           ("OPENAI_API_KEY",), "openai", "gpt-6.2-sol", url_variables=("OPENAI_BASE_URL",), quirks=q.OPENAI),
    Preset("google", "Gemini", GEMINI, "https://generativelanguage.googleapis.com/v1beta",
           ("GEMINI_API_KEY", "GOOGLE_API_KEY"), "gemini", "gemini-4-carbon", url_variables=("GOOGLE_GEMINI_BASE_URL",),
           quirks=q.GOOGLE, free_model="gemini-3.8-flash"),
    Preset("openrouter", "OpenRouter", CHAT, "https://openrouter.ai/api/v1",
           ("OPENROUTER_API_KEY",), "openrouter", "openai/gpt-6.2-sol", quirks=q.OPENROUTER),
    Preset("deepseek", "DeepSeek", MESSAGES, "https://api.deepseek.com/anthropic",
           ("DEEPSEEK_API_KEY",), "deepseek", "deepseek-v4-pro", chat_url="https://api.deepseek.com",
           quirks=q.DEEPSEEK),
    Preset("minimax", "MiniMax", MESSAGES, "https://api.minimax.io/anthropic",
           ("MINIMAX_API_KEY",), "minimax", "MiniMax-M3", quirks=q.MINIMAX),
    Preset("minimax-cn", "MiniMax (China)", MESSAGES, "https://api.minimaxi.com/anthropic",
           ("MINIMAX_CN_API_KEY",), "minimax", "MiniMax-M3", quirks=q.MINIMAX),
    Preset("glm", "GLM (Zhipu)", CHAT, "https://open.bigmodel.cn/api/paas/v4",
           ("ZHIPUAI_API_KEY", "ZHIPU_API_KEY", "BIGMODEL_API_KEY"), "bigmodel", "glm-5.3", quirks=q.GLM),
    Preset("bailian", "Bailian (Alibaba)", CHAT, "https://dashscope.aliyuncs.com/compatible-mode/v1",
           ("DASHSCOPE_API_KEY",), "dashscope", "qwen3.8-max", quirks=q.BAILIAN),
    Preset("xiaomi", "MiMo (Xiaomi)", MESSAGES, "https://api.xiaomimimo.com/anthropic",
           ("XIAOMI_API_KEY", "MIMO_API_KEY"), "xiaomi_mimo", "mimo-v2.6-pro", chat_url="https://api.xiaomimimo.com/v1",
           bearer=True, quirks=q.MIMO),
    Preset("moonshotai", "Moonshot", CHAT, "https://api.moonshot.ai/v1",
           ("MOONSHOT_API_KEY",), "moonshot", "kimi-k3.1-pro", quirks=q.MOONSHOT),
    Preset("moonshotai-cn", "Moonshot (China)", CHAT, "https://api.moonshot.cn/v1",
           ("MOONSHOT_API_KEY",), "moonshot", "kimi-k3.1-pro", quirks=q.MOONSHOT),
    Preset("stepfun", "StepFun", MESSAGES, "https://api.stepfun.com",
           ("STEPFUN_API_KEY", "STEP_API_KEY"), None, "step-3.7-flash", bearer=True, quirks=q.STEPFUN),
    Preset("xai", "xAI", RESPONSES, "https://api.x.ai/v1", ("XAI_API_KEY",), "xai", "grok-4.7"),
    Preset("groq", "Groq", CHAT, "https://api.groq.com/openai/v1", ("GROQ_API_KEY",), "groq", "openai/gpt-oss-120b",
           quirks=q.GROQ),
    Preset("cerebras", "Cerebras", CHAT, "https://api.cerebras.ai/v1",
           ("CEREBRAS_API_KEY",), "cerebras", "gpt-oss-120b", quirks=q.CEREBRAS),
    Preset("zai", "Z.ai Coding Plan", CHAT, "https://api.z.ai/api/coding/paas/v4",
           ("ZAI_API_KEY",), "zai", "glm-5.3", quirks=q.GLM),
    Preset("mistral", "Mistral", LITELLM, None,
           ("MISTRAL_API_KEY",), "mistral", "mistral/mistral-large-latest", lists_models=False),

    Preset("amazon-bedrock", "Amazon Bedrock", LITELLM, None, ("AWS_BEARER_TOKEN_BEDROCK",),
           "bedrock", "bedrock/us.anthropic.claude-opus-5-5", "cloud", lists_models=False),
    Preset("google-vertex", "Google Vertex AI", LITELLM, None, (),
           "vertex_ai", "vertex_ai/gemini-3.8-flash", "cloud", lists_models=False),
    Preset("azure", "Azure OpenAI", LITELLM, None, ("AZURE_OPENAI_API_KEY", "AZURE_API_KEY"),
           "azure", None, "cloud", ("AZURE_OPENAI_BASE_URL", "AZURE_OPENAI_ENDPOINT", "AZURE_API_BASE"),
           lists_models=False),

    Preset("ollama", "Ollama", CHAT, "http://127.0.0.1:11434/v1", kind="local", quirks=q.OLLAMA),
    Preset("lmstudio", "LM Studio", CHAT, "http://127.0.0.1:1234/v1", kind="local", quirks=q.LM_STUDIO),
    Preset("llama.cpp", "llama.cpp", CHAT, "http://127.0.0.1:8080/v1", kind="local", quirks=q.LOCAL),
    Preset("vllm", "vLLM", CHAT, "http://127.0.0.1:8000/v1", kind="local", quirks=q.LOCAL),

    Preset("litellm", "LiteLLM proxy", CHAT, None, ("LITELLM_KEY",), kind="custom"),
    Preset("custom", "Any compatible address", CHAT, kind="custom"),
)
# fmt: on

PRESETS = {preset.id: preset for preset in ALL_PRESETS}
CUSTOM = PRESETS["custom"]
# It is added by signing in, never with a key or an address, so it is not among the others.
CHATGPT = Preset("chatgpt", "ChatGPT", RESPONSES, kind="custom", quirks=q.CHATGPT)


@lru_cache
def preset_at(base_url: str | None) -> Preset:
    """Returns the preset of the hosted provider at an address, or the custom preset."""
    host = urlsplit(base_url or "").hostname
    hosted = (preset for preset in ALL_PRESETS if preset.kind == "hosted" and preset.base_url)
    return next((preset for preset in hosted if urlsplit(preset.base_url or "").hostname == host), CUSTOM)
