from broker.log.in_flight import OUTPUT_TAIL, InFlight
from broker.protocol import events as e
from tests.support.waiting import eventually


async def test_the_first_delta_goes_at_once_and_the_next_ones_together():
    told = []
    live = InFlight(told.append)
    for piece in "abcd":
        live.write("text", piece)
    assert [delta.text for delta in told] == ["a"]
    await eventually(lambda: len(told) == 2)
    assert told[1].text == "bcd"


async def test_a_batch_goes_at_its_end_and_one_that_never_ends_goes_too():
    told = []
    live = InFlight(told.append)
    for batch in ("abc", "def"):
        for piece in batch:
            live.write("text", piece)
        live.end_batch()
    live.write("text", "g")
    assert [delta.text for delta in told] == ["a", "bc", "def"]
    await eventually(lambda: told[-1].text == "g")


async def test_an_emoji_that_arrives_in_halves_is_told_whole():
    told = []
    live = InFlight(told.append)
    live.write("text", "hi \ud83d")
    live.write("text", "\ude00")
    assert live.draft("aborted").text == "".join(delta.text for delta in told) == "hi 😀"


async def test_only_the_end_of_a_command_s_output_is_held():
    live = InFlight(lambda event: None)
    for _ in range(100):
        live.output("call", "y\n" * 10_000)
    live.flush()
    assert [len(output.text) for output in live.replay()] == [OUTPUT_TAIL]
    live.drop_replaced(e.ToolResult(call="call", asked_in=1, text=""))
    assert not list(live.replay())
