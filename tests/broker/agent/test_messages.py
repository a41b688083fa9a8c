import base64
import io
import itertools
import random
from dataclasses import replace

import pytest
from PIL import Image

from broker.agent import pictures
from broker.agent.history import Conversation
from broker.agent.messages import MessageBuilder
from broker.models.exchange import ModelOutput, ToolReturn, UserInput
from broker.models.model import Model
from broker.protocol import events as e
from broker.protocol.blocks import TextBlock, ThinkingBlock, ToolCall
from broker.state.folder import SessionFolder
from broker.state.session import EPOCH
from tests.support.harness import of
from tests.support.provider import Call, Drop, Say, Think
from tools.base.result import Artifact

APIS = ["openai-completions", "openai-responses", "anthropic-messages", "google-generative-ai"]
MODEL = Model("p", "m", "M", "anthropic-messages")
PREFIX = e.PrefixSet(system="", tools=())
THOUGHT = ThinkingBlock(text="hm", echo={"signature": "s"})


def png(size=(40, 30), mode="RGB"):
    Image.effect_noise(size, 80).convert(mode).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def answer(*blocks, model=MODEL.ref, stop="end"):
    return e.AssistantMessage(blocks=blocks, model=model, stop=stop)


@pytest.fixture
def folder(tmp_path):
    return SessionFolder(tmp_path, "s")


def build(folder, *events, model=MODEL, changed_at=0):
    entries = [e.LogEntry(seq, EPOCH, event) for seq, event in enumerate(events, 1)]
    return MessageBuilder(folder).build(Conversation(PREFIX, None, entries, changed_at), model)


@pytest.mark.parametrize("seed", range(5))
def test_a_builder_that_has_built_earlier_requests_gives_what_a_new_one_does(folder, seed):
    chance, builder, entries, changed_at = random.Random(seed), MessageBuilder(folder), [], 0
    models = [replace(MODEL, vision=True, max_pictures=2), replace(MODEL, id="other")]
    shown = (Artifact(name="gone.png", media_type="image/png"),)
    for number in range(60):
        result = e.ToolResult(call=f"c{number}", asked_in=0, text="done", pictures=chance.choice([(), (), shown]))
        call = answer(THOUGHT, ToolCall(id=result.call, name="read", arguments={}))
        events = chance.choice([[call, result]] * 4 + [[e.UserMessage(text="and")], [answer(TextBlock(text="so"))]])
        if chance.random() < 0.1:
            del entries[chance.randrange(len(entries) + 1) :]
        if chance.random() < 0.1:
            changed_at = len(entries)
        for event in events:
            entries.append(e.LogEntry(len(entries) + 1, EPOCH, event))
            conversation, model = Conversation(PREFIX, None, entries.copy(), changed_at), models[chance.random() < 0.1]
            assert builder.build(conversation, model) == MessageBuilder(folder).build(conversation, model)


def test_only_the_latest_answer_is_converted_again(folder):
    events = [it for text in "abc" for it in (e.UserMessage(text=text), answer(TextBlock(text=text)))]
    entries = [e.LogEntry(seq, EPOCH, event) for seq, event in enumerate(events, 1)]
    builder = MessageBuilder(folder)
    before, after = (builder.build(Conversation(PREFIX, None, entries[:end], 0), MODEL) for end in (4, 6))
    assert [one is other for one, other in zip(before[:4], after, strict=False)] == [True, True, True, False]


@pytest.mark.parametrize(
    ("fields", "changed_at", "replayed"),
    [({}, 0, True), ({"model": "p/other"}, 0, False), ({"stop": "interrupted"}, 0, False), ({}, 3, False)],
)
def test_thinking_goes_back_only_to_its_model_whole_and_after_the_same_past(folder, fields, changed_at, replayed):
    said = TextBlock(text="so", echo={"phase": "final"})
    messages = build(folder, e.UserMessage(text="go"), answer(THOUGHT, said, **fields), changed_at=changed_at)
    assert messages[1] == ModelOutput([THOUGHT, said] if replayed else [TextBlock(text="so")])


def test_no_log_gives_an_invalid_history(folder):
    call = ToolCall(id="a", name="", arguments={})
    stray = e.ToolResult(call="nobody", asked_in=0, text="stray")
    messages = build(
        folder, answer(TextBlock(text=" \n"), call), stray, answer(THOUGHT), answer(), answer(TextBlock(text="x"))
    )
    assert [type(message) for message in messages] == [UserInput, ModelOutput, ToolReturn, ModelOutput, UserInput]
    assert [block.name for block in messages[1].blocks] == ["invalid_tool_name"] and messages[2].is_error


@pytest.mark.parametrize(
    ("size", "mode"), [((20_000, 8), "RGB"), ((2000, 2000), "RGB"), ((50, 50), "P"), ((9, 9), "LA")]
)
@pytest.mark.slow
async def test_a_picture_is_fitted_and_the_original_stays(folder, size, mode):
    picture = await folder.save("a.png", original := png(size, mode))
    [message] = build(folder, e.UserMessage(text="", attachments=(picture,)))
    fitted = Image.open(io.BytesIO(data := base64.b64decode(message.images[0].base64)))
    assert pictures.SHORTEST_SIDE <= min(fitted.size) <= max(fitted.size) <= pictures.LONGEST_SIDE
    assert len(data) <= pictures.MAX_BYTES and fitted.get_format_mimetype() == message.images[0].media_type
    assert (folder.artifacts / picture.name).read_bytes() == original


async def test_a_picture_that_cannot_be_shown_becomes_a_note(folder):
    good, bad = await folder.save("a.png", png()), await folder.save("b.png", png()[:100])
    text_only = Model("p", "m", "M", "openai-completions", vision=False)
    for picture, model, note in ((good, text_only, "text only"), (bad, MODEL, "cannot be read")):
        [message] = build(folder, e.UserMessage(text="see", attachments=(picture,)), model=model)
        assert not message.images and note in message.text


async def test_dozens_of_pictures_are_capped_and_thinking_never_outlives_its_past(folder):
    events, sent_after = [], {}
    for index in range(45):
        events.append(e.UserMessage(text="see", attachments=(await folder.save("a.png", png()),)))
        messages = sent_after[index] = build(folder, *events)
        assert sum(len(getattr(message, "images", ())) for message in messages) <= 20
        assert messages[-1].images
        for place, message in enumerate(messages):
            if isinstance(message, ModelOutput) and THOUGHT in message.blocks:
                assert messages[:place] == sent_after[place // 2]
        events.append(answer(THOUGHT, TextBlock(text="seen")))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.slow
async def test_a_conversation_moves_between_any_two_wires_at_any_point(harness, provider, seed):
    """The strict provider fails the test if any request is one that the real service would refuse."""
    dice = random.Random(seed)
    (harness.workspace / "shot.png").write_bytes(png())
    calls = [Call("read", path="shot.png"), Call("read", path="missing"), Call("find", pattern="*"), Call("nonsense")]
    for pair in itertools.product(APIS, repeat=2):
        chat = await harness.session(thinking=dice.choice(["off", "low", "high"]))
        picture = await harness.broker.folder(chat.id).save("mine.png", png())
        for turn, api in enumerate([*pair, pair[0]]):
            await chat.send("configure", model=f"{api}/m")
            for _ in range(dice.randrange(3)):
                opening = dice.choice([[], [Think("let me see")], [Say("Looking.")], [Think("hm"), Say("Looking.")]])
                provider.script([*opening, *dice.sample(calls, dice.randrange(1, 4))])
            if dice.random() < 0.1:
                provider.script([Think("cut"), Say("short"), Drop()])
            provider.script([Think("so"), Say(f"Answer {turn}.")])
            entries = await chat.ask(f"Question {turn}", attachments=[picture.name] * (dice.random() < 0.4))
            assert of(e.TurnEnded, entries) == [e.TurnEnded(reason="done")], pair
        last = provider.requests[-1].text
        assert all(part in last for part in ("Question 0", "Answer 0.", "Question 1", "Answer 1.")), pair


@pytest.mark.parametrize("api", APIS)
@pytest.mark.slow
async def test_signatures_go_back_where_they_came_from_after_a_restart(harness, provider, api):
    chat = await harness.session(model=f"{api}/m", thinking="high")
    provider.script([Think("first"), Call("ask", question="Tea?")])
    await chat.send("prompt", text="go")
    entries = await chat.until(e.Question)
    await harness.restart()
    await chat.send("answer", question=of(e.Question, entries)[0].question, value="yes")
    await chat.until(e.TurnEnded)
    [asked] = of(e.AssistantMessage, entries)
    assert any(block.echo for block in asked.blocks) and "first" in provider.requests[1].text
