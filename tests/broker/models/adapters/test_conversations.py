"""What holds on every adapter."""

import itertools
import random

import pytest

from broker.models.adapters.levels import LEVELS
from broker.models.exchange import ModelOutput, ModelReply, ToolReturn, UserInput
from broker.protocol.blocks import TextBlock, ThinkingBlock, ToolCall, Usage
from tests.support.provider import APIS, Call, CutOff, Say, Think
from tests.support.provider.client import image, outline


async def test_thinking_text_and_calls_stream_and_come_back_in_order(client):
    parts = [
        Think(["Let me ", "look."]),
        Say(["Two ", "steps ✓"]),
        Call("bash", command="ls"),
        Call("bash", command="é"),
    ]
    reply = await client.ask(parts)
    assert outline(reply) == ["Let me look.", "Two steps ✓", ("bash", {"command": "ls"}), ("bash", {"command": "é"})]
    assert client.deltas == [("thinking", "Let me "), ("thinking", "look."), ("text", "Two "), ("text", "steps ✓")]
    assert reply.stop == "tool_calls"


async def test_cached_tokens_are_counted_apart(client, provider):
    provider.cached = 30
    reply = await client.ask(Say("forty characters make ten tokens of four"))
    assert (reply.stop, reply.usage) == ("end", Usage(input=client.sent.tokens - 30, output=10, cache_read=30))


async def test_an_answer_that_reaches_its_limit_says_so(client):
    assert (await client.ask([Say("So far"), CutOff()])).stop == "length"
    assert (await client.ask([Call("bash", command="rm -r"), CutOff()])).stop == "length"


async def test_an_empty_answer_is_unusable(client):
    assert (await client.ask([])).kind == "unusable"


async def test_a_request_without_tools_or_a_system_prompt_is_valid(client):
    await client.step(Call("bash", command="ls"))
    assert outline(await client.ask(tools=(), system="", cache_key=None, max_tokens=5)) == ["Notes"]


async def test_what_was_signed_goes_back(client):
    reply = await client.step([Think("A plan."), Say("Looking."), Call("bash", command="ls")], thinking="high")
    await client.step([Think("Found it."), Say("Done.")], thinking="high")
    await client.ask(thinking="high")
    assert "A plan." in client.sent.text and "Found it." in client.sent.text
    signature = {
        "openai-completions": lambda: '"reasoning_content": "A plan."',
        "openai-responses": lambda: reply.blocks[0].echo["item"]["encrypted_content"],
        "anthropic-messages": lambda: reply.blocks[0].echo["signature"],
        "google-generative-ai": lambda: reply.blocks[2].echo["call"]["provider_specific_fields"]["thought_signature"],
    }[client.model.api]()
    assert signature in client.sent.text


async def test_a_tool_loop_goes_on_when_its_thinking_has_been_stripped(client):
    await client.step([Think("A plan."), Call("bash", command="ls"), Call("bash", command="pwd")], thinking="high")
    client.strip()
    await client.step(Call("bash", command="date"), thinking="high", system="Another prompt.")
    assert outline(await client.ask(thinking="high", system="Another prompt.")) == ["ok"]
    assert "A plan." not in client.sent.text


async def test_thinking_without_an_echo_is_never_sent(client):
    client.messages += [ModelOutput([ThinkingBlock(text="Half a tho"), TextBlock(text="Well")]), UserInput("Go on")]
    client.messages += [ModelOutput([ThinkingBlock(text="Half a tho")]), UserInput("And on")]
    assert isinstance(await client.ask(thinking="high"), ModelReply)
    assert "Half a tho" not in client.sent.text


async def test_an_answer_of_thinking_alone_leaves_the_history_valid(client):
    await client.step([Think("On and on"), CutOff()], thinking="high")
    assert isinstance(await client.ask(thinking="high"), ModelReply)
    assert "On and on" not in client.sent.text


async def test_images_reach_the_model_from_the_user_and_from_tools(client):
    red, green, blue = image("red"), image("green"), image("blue")
    calls = [ToolCall(id=f"call0000{number}", name="bash", arguments={}) for number in range(3)]
    client.messages = [
        UserInput("Look", [red]),
        ModelOutput(calls),
        ToolReturn("call00000", "bash", "a picture", images=[green]),
        ToolReturn("call00001", "bash", "it failed", is_error=True, images=[blue]),
        ToolReturn("call00002", "bash", "only text"),
        UserInput("And hurry"),
    ]
    assert isinstance(await client.ask(), ModelReply)
    assert [client.sent.text.count(each.base64) for each in (red, green, blue)] == [1, 1, 1]


async def test_every_thinking_level_is_accepted(client):
    for level in (None, *LEVELS):
        assert isinstance(await client.ask(thinking=level), ModelReply)


async def test_a_model_that_cannot_think_is_not_asked_to(client, connect):
    plain = connect(client.model.api, reasoning=False)
    await plain.ask(thinking="high")
    assert "think" not in plain.sent.text.lower() and "reasoning" not in plain.sent.text


async def test_a_character_split_between_deltas_is_joined_and_nul_is_replaced(connect):
    client = connect("openai-completions")
    reply = await client.ask(Say(["a\ud83d", "\ude00b", "\0\u2028", "\ude00"]))
    assert outline(reply) == ["".join(text for _, text in client.deltas)] == ["a😀b\ufffd\u2028\ufffd"]


async def test_a_long_run_of_equal_deltas_arrives_whole(client):
    assert outline(await client.ask(Say(["again "] * 150, gap=0.002))) == ["again " * 150]


@pytest.mark.parametrize(("first", "second"), list(itertools.permutations(APIS, 2)))
@pytest.mark.slow
async def test_a_random_conversation_moves_between_any_two_apis(connect, first, second):
    chance, messages = random.Random(first + second), [UserInput("Hello")]
    for api in (first, second, first):
        client = connect(api)
        client.messages = messages
        client.strip()
        for _ in range(4):
            calls = [Call("bash", command=str(chance.random())) for _ in range(chance.randrange(3))]
            parts = [Think("Hm.")] * chance.randrange(2) + [Say("So.")] * (chance.randrange(2) or not calls) + calls
            images = [image()] * chance.randrange(2)
            reply = await client.step(parts, images=images, thinking=chance.choice([None, *LEVELS]))
            assert len(reply.blocks) == len(parts)
