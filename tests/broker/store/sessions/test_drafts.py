from broker.protocol import events as e
from broker.protocol.blocks import TextBlock, ThinkingBlock
from tests.support.logs import Log, answer


def part(*blocks, cost=None):
    return e.AssistantMessage(blocks=blocks, stop="interrupted", model="m", cost=cost)


async def test_parts_are_joined_in_order_with_the_last_cost_and_a_repeated_one_counts_once(store):
    await Log.create(store, "a", e.TurnStarted())
    await store.save_draft("a", part(ThinkingBlock(text="hm"), TextBlock(text="a"), cost=1))
    await store.save_draft("a", part(TextBlock(text="b"), cost=2), 2)
    await store.save_draft("a", part(TextBlock(text="bc"), cost=3), 2)
    await store.save_draft("a", part(cost=4), 10)
    assert (await store.load("a")).draft == part(ThinkingBlock(text="hm"), TextBlock(text="abc"), cost=4)
    await store.save_draft("a", answer("anew"))
    assert (await store.load("a")).draft == answer("anew")


async def test_a_purge_finds_a_text_that_lies_across_two_parts(store, sql):
    await Log.create(store, "a", e.TurnStarted())
    await store.save_draft("a", answer("the axo"))
    await store.save_draft("a", answer("lotl swims"), 1)
    assert "axolotl" in await store.scan("a", 0, lambda *_: None)
    await store.rewrite("a", lambda _, data: data.replace("axolotl", "[purged]"), str)
    assert (await store.load("a")).draft.text == "the [purged] swims"
    assert sql("SELECT count(*) FROM drafts") == [(1,)]
