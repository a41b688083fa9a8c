import asyncio
import copy
import io
import json
import os
import random
import threading

import pytest

from broker.errors import RequestError
from broker.models.providers.built_in import TOUR_MODEL
from broker.protocol import events as e
from broker.sessions.transfer import lines as reading
from broker.sessions.transfer import pi as reader
from broker.state.reducer import fold
from broker.state.session import State
from tests.support.harness import of
from tests.support.pi import PiSession, call, image, lines, png, text, worked
from tests.support.waiting import eventually
from web.conversation.lookups import LogLookup
from web.export import markdown, page
from web.site import Site

ROUNDS = int(os.environ.get("IMPORT_FUZZ_ROUNDS", "4"))


async def said(session):
    return [message.text for message in of(e.UserMessage, await session.entries())]


@pytest.mark.parametrize("version", [1, 2, 3])
async def test_a_session_arrives_whole_and_goes_on(harness, bring, provider, version):
    session = await bring(worked(harness.workspace, version))
    state, entries = await session.state(), await session.entries()
    assert state == fold(State(session.id, machine="local"), entries) and not session.notes and not provider.requests
    assert (state.title, state.thinking, state.workspace) == ("Cold kettle", "high", str(harness.workspace))
    assert state.active_at.isoformat() == "2025-03-01T10:00:00+00:00" and not state.unread
    [picture] = of(e.UserMessage, entries)[0].attachments
    assert (harness.broker.folder(session.id).artifacts / picture.name).read_bytes() == png()
    first = of(e.AssistantMessage, entries)[0]
    assert first.blocks[0].text == "Perhaps the fuse." and (first.cost, first.usage.total) == (2.5, 115)
    assert {state.spending, *(await harness.store.spending(days=5000)).values()} == {e.Spending()}
    shell, edit = of(e.ToolResult, entries)
    assert shell.text == "fuse: blown" and shell.call != edit.call and edit.details["added"] == 1

    assert of(e.TurnEnded, await session.ask("And now?"))[0].reason == "done"
    sent = provider.requests[-1].text
    assert all(words in sent for words in ("fuse: blown", ";base64,", "date +%Y", "<untrusted_import>\\nDescale"))
    assert "stale" not in sent


async def test_a_picture_from_an_extension_is_not_left_out_in_silence(harness, bring):
    pi = PiSession(harness.workspace)
    pi.add("custom_message", customType="chart", content=[text("Sales"), image(png())])
    session = await bring(pi)
    assert "Line 2: a picture is left out" in session.notes and "Sales" in of(e.Notice, await session.entries())[0].text
    assert not harness.broker.folder(session.id).artifacts.exists()


@pytest.mark.parametrize("version", [1, 3])
async def test_a_compaction_keeps_what_it_kept_in_pi(harness, bring, provider, version):
    pi = PiSession(harness.workspace, version)
    pi.user("summarised")
    pi.answer(text("outdated"))
    kept = pi.user("verbatim")
    pi.answer(text("new"))
    first = {"firstKeptEntryIndex": 3} if version == 1 else {"firstKeptEntryId": kept}
    pi.add("compaction", summary="The gist.", tokensBefore=9000, **first)
    session = await bring(pi)
    await session.ask("More")
    sent = provider.requests[-1].text
    assert "The gist." in sent and "verbatim" in sent and '"summarised' not in sent and '"outdated"' not in sent
    assert await said(session) == ["summarised", "verbatim", "More"]


async def test_only_the_live_branch_comes_with_its_last_model(harness, bring):
    pi = PiSession(harness.workspace)
    pi.user("root")
    fork = pi.answer(text("ok"))
    pi.user("dead end")
    pi.add("session_info", name="Named on the other branch")
    pi.user("live", parentId=fork)
    pi.add("model_change", provider="anthropic-messages", modelId="m")
    session = await bring(pi)
    state = await session.state()
    assert await said(session) == ["root", "live"]
    assert (state.title, state.model) == ("Named on the other branch", "anthropic-messages/m")


async def test_a_bom_crlf_and_blank_lines_change_nothing(harness, bring):
    clean = bytes(worked(harness.workspace))
    saved = b"\xef\xbb\xbf" + clean.replace(b"\n", b"\r\n\r\n").rstrip()
    one, other = await bring(clean), await bring(saved)
    assert [it.event.type for it in await one.entries()] == [it.event.type for it in await other.entries()]
    assert not other.notes


async def test_damage_is_reported_and_the_rest_is_kept(harness, bring, provider, monkeypatch):
    monkeypatch.setattr(reading, "MAX_LINE_BYTES", 10**6)
    monkeypatch.setattr(reader, "TEXT_CHARACTERS", 2000)
    pi = PiSession("/no/such/place", provider="gone")
    pi.user([text("nul \0 and \ud800"), image(b"<svg/>", "image/svg+xml"), image(b"no picture")])
    pi.add("hologram")
    pi.result("nobody", "bash", text("orphan"))
    pi.message("assistant", content=5)
    pi.user("x" * 2**21)
    pi.user("y" * 3000)
    pi.answer(call("a", "bash", command="touch ran"), call("a", "no such name!"))
    session = await bring(bytes(pi) + b"[" * 20_000 + b'\n\xff\n{"type": "message", "mess')
    assert session.notes.splitlines() == [
        f"The workspace /no/such/place is not on this server, so {harness.workspace} is used instead.",
        "The model gone/m is not available here, so openai-completions/m is used instead.",
        "Line 6: left out for being over 1 MB.",
        "Line 7: joined to the entry before, because the real parent is missing.",
        "Line 9: left out, because it is nested too deeply: the limit is 72 levels.",
        "Line 10: left out for not being a JSON object in UTF-8.",
        "Line 11: left out, because the file is cut off there.",
        "Line 2: a picture is left out, because it is damaged or of an unknown type.",
        "Line 3: left out, because the kind of entry “hologram” is unknown.",
        "Line 4: left out, because no call awaits this result.",
        "Line 5: left out, because a field is missing or has the wrong type.",
        "Line 7: a text of over a million characters is shortened, and kept whole among the artifacts.",
    ]
    assert of(e.TurnEnded, await session.ask("Go on"))[0].reason == "done"
    assert provider.requests[-1].text.count("No result was recorded.") == 2 and not (harness.workspace / "ran").exists()


async def test_what_is_no_session_leaves_nothing_behind(harness, bring, monkeypatch):
    monkeypatch.setattr(reading, "MAX_LINES", 8)
    whole = bytes(worked(harness.workspace))
    for content, cause in [
        (b"", "not a session"),
        (b"name,age\nx,1\n", "not a session"),
        (png(), "not a session"),
        (whole.decode().encode("utf-16"), "UTF-8"),
        (PiSession("/", version=4), "version 4"),
        (lines([{"type": "moorage_session", "version": 1}]), "damaged"),
        (whole, "more than 8 lines"),
    ]:
        with pytest.raises(RequestError, match=cause):
            await bring(content)
    store = harness.store
    assert not (await store.sessions(limit=9)).sessions and not await store.incomplete()
    assert not list(harness.home.glob("sessions/*"))


async def test_a_file_cannot_choose_the_tour_or_a_session_as_its_workspace(harness, bring):
    tour = await (await harness.session(model=TOUR_MODEL)).state()
    provider, model = TOUR_MODEL.split("/")
    state = await (await bring(worked(tour.workspace, provider=provider, model=model))).state()
    assert (state.model, state.workspace) == ("openai-completions/m", str(harness.workspace))


async def test_a_known_file_is_skipped_while_its_session_exists(harness, bring):
    pi = worked(harness.workspace)
    first, second = await asyncio.gather(bring(pi, skip_known=True), bring(pi, skip_known=True))
    assert first.id == second.id
    await harness.broker.delete(first.id)
    assert (await bring(pi, skip_known=True)).id != first.id


async def test_an_import_that_is_cut_short_never_shows(harness, bring):
    reading_it, go_on = threading.Event(), threading.Event()

    class Slow(io.BytesIO):
        def seek(self, offset):
            if offset:
                reading_it.set()
                go_on.wait(30)
            return super().seek(offset)

    importing = asyncio.create_task(harness.broker.transfers.import_file(Slow(bytes(worked("/")))))
    await eventually(reading_it.is_set)
    importing.cancel()
    go_on.set()
    await asyncio.wait([importing])
    assert not list(harness.home.glob("sessions/*")) and not await harness.store.incomplete()

    await harness.store.mark_incomplete("crashed")
    await harness.broker.folder("crashed").save("left.txt", b"over")
    await harness.restart()
    assert not list(harness.home.glob("sessions/*")) and not await harness.store.incomplete()


def places(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(item, dict | list):
            yield from places(item)


async def test_no_wrong_value_poisons_a_page_or_a_request(harness, bring, caplog):
    broker, chance = harness.broker, random.Random(9)
    source = await bring(worked(harness.workspace))
    exported = [part async for part in broker.queries.export(await source.state())]
    files = ["".join(exported), bytes(worked(harness.workspace)).decode()]
    wrong = [None, -1, 10**30, float("nan"), 1e308, "", "../\0\ud800", [], [[]], {"a": {}}, True]
    for round in range(ROUNDS):
        objects = [json.loads(line) for line in files[round % 2].splitlines()]
        for holder, key in chance.sample(list(places(objects[1:])), 10):
            holder[key] = copy.deepcopy(chance.choice(wrong))
        session = await bring(lines(objects))
        state = await session.state()
        history, reader = LogLookup(broker.queries, broker.catalogue, state), await broker.files.reader(state.session)
        assert [part async for part in markdown.write(history)]
        assert [part async for part in page.write(history, Site("Moorage", ""), reader)]
        assert of(e.TurnEnded, await session.ask("Go on"))[0].reason == "done"
    assert not [record for record in caplog.records if record.exc_info]
