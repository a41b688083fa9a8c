"""Each preset from its row to the request, at a server that refuses what the provider's models refuse."""

import pytest

from broker.models.adapters.levels import LEVELS
from broker.models.providers.presets import PRESETS
from tests.support.provider import Call, Say, Think
from tests.support.provider.client import Client

FIELDS = "thinking output_config reasoning reasoning_effort enable_thinking thinking_budget tool_stream"
ON, OFF, ADAPTIVE = {"type": "enabled"}, {"type": "disabled"}, {"type": "adaptive", "display": "summarized"}
KEPT = {"thinking": ON | {"clear_thinking": False}, "tool_stream": True}


def effort(name):
    return {"output_config": {"effort": name}}


@pytest.fixture
def connect(machine, provider):
    async def connect(ref, **facts):
        name, _, id = ref.partition("/")
        api = PRESETS[name].api
        provider.dialect = f"{FIELDS} unsigned" + " unbudgeted" * (name == "deepseek")
        machine.write(**{name: {"api": api, "baseUrl": provider.base_url(api), "models": [{"id": id, **facts}]}})
        client = Client(machine.adapters, provider, api)
        client.model = await (await machine.start()).find(ref)
        return client

    return connect


async def fields_at(client, level):
    await client.step(thinking=level)
    return {name: value for name, value in client.sent.body.items() if name in FIELDS.split()}


@pytest.mark.parametrize(
    "ref",
    [f"{it.id}/{it.default_model}" for it in PRESETS.values() if it.kind == "hosted" and it.base_url]
    + ["anthropic/claude-sonnet-5-5", "google/gemma-4-31b-it", "moonshotai/kimi-k2.7-code", "bailian/glm-5.3"]
    + ["openai/gpt-6.3-astra", "xiaomi/mimo-v2.6-pro-ultraspeed", "moonshotai/kimi-k2.7-code-highspeed"],
)
async def test_a_tool_loop_is_taken_at_every_level(connect, ref):
    client = await connect(ref)
    assert client.model.reasoning
    for level in (None, *LEVELS):
        await client.step([Think("A plan."), Call("bash", command="ls")], thinking=level)
    client.strip()
    await client.step(Say("Done."), thinking="high")


@pytest.mark.parametrize(
    ("ref", "off", "top"),
    [
        ("deepseek/deepseek-v4-pro", {"thinking": OFF}, {"thinking": ON} | effort("max")),
        ("minimax/MiniMax-M3", {"thinking": OFF}, {"thinking": ADAPTIVE} | effort("high")),
        ("stepfun/step-3.7-flash", effort("low"), effort("high")),
        ("moonshotai/kimi-k3", {"reasoning_effort": "low"}, {"reasoning_effort": "max"}),
        ("moonshotai/kimi-k2.7-code", {"thinking": ON}, {"thinking": ON}),
        ("moonshotai/kimi-k2.6", {"thinking": OFF}, {"thinking": ON}),
        ("glm/glm-5.3", KEPT | {"reasoning_effort": "low"}, KEPT | {"reasoning_effort": "max"}),
        ("glm/glm-4.7", KEPT | {"thinking": OFF}, KEPT),
        ("bailian/qwen3.8-max", {"enable_thinking": False}, {"enable_thinking": True, "reasoning_effort": "xhigh"}),
        ("bailian/qwen3.7-plus", {"enable_thinking": False}, {"enable_thinking": True, "thinking_budget": 16_384}),
        ("bailian/qwen3-vl-32b-thinking", {"enable_thinking": True}, {"enable_thinking": True}),
        ("xai/grok-4.3", {"reasoning": {"effort": "none"}}, {"reasoning": {"effort": "xhigh", "summary": "auto"}}),
        ("groq/qwen/qwen3.8-27b", {"reasoning_effort": "none"}, {"reasoning_effort": "high"}),
    ],
)
@pytest.mark.slow
async def test_the_lowest_and_the_highest_level_are_sent_in_the_providers_terms(connect, ref, off, top):
    client = await connect(ref)
    assert [await fields_at(client, level) for level in ("off", "max")] == [off, top]


@pytest.mark.parametrize(
    ("ref", "efforts"),
    [("ollama/qwen3.8:27b", "none max"), ("llama.cpp/Qwen3.8-27B", "none xhigh"), ("vllm/gpt-oss-20b", "low high")],
)
async def test_a_local_model_is_told_to_stop_thinking_if_it_can(connect, ref, efforts):
    client = await connect(ref, reasoning=True)
    assert [(await fields_at(client, level))["reasoning_effort"] for level in ("off", "high")] == efforts.split()


@pytest.mark.parametrize(("id", "marked"), [("qwen/qwen3.8-max", True), ("deepseek/deepseek-v4-pro", False)])
async def test_alibabas_models_get_cache_marks_at_openrouter(connect, id, marked):
    client = await connect(f"openrouter/{id}")
    await client.step()
    assert ("cache_control" in client.sent.text) == marked
