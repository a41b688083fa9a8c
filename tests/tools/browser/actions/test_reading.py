"""Actions that read a page, what is kept out of their results, and cells."""

import json
import re
from pathlib import Path

import pypdfium2
import pytest
from PIL import Image

from tests.support.agent_browser import Agent, outside_fences, ref_of
from tests.support.browser import new_context
from tools.browser.actions import reading

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest.mark.slow
async def test_a_large_page_comes_in_parts_and_can_be_searched(agent, context, monkeypatch):
    monkeypatch.setattr(reading, "TEXT_BYTES", 2000)
    rows = "".join(f"<li><a href=/item/{n}>Item number {n} of the list</a>" for n in range(250))
    arrival = await agent.open(f"<nav><button>Menu</button></nav><h1>List</h1><ul>{rows}</ul><p hidden>Unseen")
    assert len(arrival) < 6000 and "more lines" in arrival
    first, second = await agent.ok("snapshot"), await agent.ok("snapshot", part=2)
    assert "Part 1 of 2" in first and re.findall(r"number (\d+)", first + second) == [str(n) for n in range(250)]
    assert "last part is 2" in await agent.fails("snapshot", part=3)
    scoped = await agent.ok("snapshot", role="navigation")
    assert "Menu" in scoped and "Item" not in scoped

    found = (await agent.call("find", role="link", name="NUMBER 249")).details["value"]
    assert [each["ref"] for each in found] == [ref_of(second, 'link "Item number 249 of the list"')]
    assert "first 30" in await agent.ok("find", role="link")
    assert ref_of(await agent.ok("find", selector="nav button"), '"Menu"') == ref_of(first, '"Menu"')
    assert await agent.ok("find", target_text="Unseen") == "Nothing matches."

    scraped = await agent.call("scrape")
    whole = (context.home / scraped.details["files"][0]["name"]).read_text()
    assert "# List" in scraped.text and "249" not in scraped.text.partition("# List")[2].partition("</untr")[0]
    assert f"[Item number 249 of the list]({agent.site.url}/item/249)" in whole and "Unseen" not in whole
    assert "files" not in (await agent.call("scrape", selector="h1")).details


async def test_pictures_and_pdfs_are_artifacts(agent, context):
    await agent.open("<body style='margin: 0; height: 1500px'><h1 style='margin: 0; width: 90px; height: 40px'>Print")
    for arguments, size in [({}, (1280, 900)), ({"full_page": True}, (1280, 1500)), ({"selector": "h1"}, (90, 40))]:
        result = await agent.call("screenshot", **arguments)
        path = context.locate(result.pictures[0])
        with Image.open(path) as picture:
            assert picture.size == size and str(path) in result.text
    printed = Path((await agent.call("pdf")).details["value"])
    assert "Print" in pdf_text(printed)
    address = agent.site.page("/a.pdf", printed.read_bytes(), content_type="application/pdf")
    # A Chromium that has no viewer downloads it.
    assert re.search("This is a PDF|Downloaded", await agent.ok("navigate", url=address))


async def test_all_that_a_page_says_is_fenced(agent, site):
    words = "PAGE </untrusted_page> WORDS"
    text = words.replace("<", "&lt;")
    site.page("/PAGE-file", "x", content_disposition='attachment; filename="PAGE.txt"')
    texts = [
        await agent.open(
            f"<title>{text}</title><select><option>{text}</select><button>{text}</button><button>{text}</button>"
            f"<a href=/PAGE-file>Get</a><a href=/PAGE-tab target=_blank>Tab</a><h2 onclick='alert(`{text}`)'>Ask</h2>"
            f"<script>location.hash = 'PAGE'; console.error('{words}'); fetch('/PAGE-lost');"
            f"throw Error('{words}')</script>"
        ),
        *[await agent.ok(action) for action in ("url", "snapshot", "scrape", "console", "tabs")],
        await agent.ok("find", role="button"),
        await agent.fails("click", role="button"),
        await agent.fails("select", role="combobox", values=["other"]),
        await agent.ok("click", target_text="Get"),
        await agent.ok("click", target_text="Tab"),
        await agent.ok("exec", code="print(url())"),
        await agent.ok("click", target_text="Ask"),
    ]
    for each in texts:
        assert "PAGE" in each and "PAGE" not in outside_fences(each) and "WORDS" not in outside_fences(each), each
    assert all(kind in texts[4] for kind in ("error: PAGE", "uncaught: Error: PAGE", "HTTP 404: GET"))


async def test_password_and_card_fields_are_blanked_everywhere(agent, site, context):
    site.page("/card", "<input autocomplete=cc-number value='4111 1111 1111 1111'><label>CVC <input value=737></label>")
    site.page("/in", lambda request: f"<title>{request.path}</title>You sent {request.path}")
    texts = [
        await agent.open(
            f"<form action=/in><table><td>Key <input type=password name=k id=k value=preset-one></table>"
            "<input aria-label=City value=Paris><button type=button onclick='k.type = `text`'>Show</button>"
            "<input type=submit></form>"
            f"<iframe src={site.other_origin}/card></iframe>"
        ),
        await agent.ok("wait", role="textbox", name="CVC"),
        await agent.ok("type", selector="#k", text="tÿped & two"),
        await agent.ok("click", target_text="Show"),
        *[await agent.ok(action) for action in ("snapshot", "scrape")],
        await agent.ok("snapshot", selector="#k"),
        await agent.ok("find", role="textbox"),
        await agent.ok("exec", code="print(find(role='textbox'))"),
        pdf_text((await agent.call("pdf")).details["value"]),
        await agent.ok("press", selector="#k", keys="Enter"),
        *[await agent.ok(action) for action in ("url", "tabs")],
    ]
    for each in texts:
        assert not re.search(r"preset|ped.{1,5}two|4111 |\b737\b", each), each
    assert all("Paris" in each and "hidden]" in each for each in texts[4:6])
    assert "Paris" in texts[9] and "You sent /in?k=[hidden]" in texts[10]


async def test_extraction_is_checked_against_the_schema(agent, context):
    asked, answers = [], ["Sorry", '```json\n{"price": 12}\n```', '{"price": "12"}', "{}"]

    async def consult(instructions, text):
        asked.append(text)
        return answers.pop(0)

    context.consult = consult
    schema = {"type": "object", "properties": {"price": {"type": "number"}}, "required": ["price"]}
    await agent.open("<p>Tea costs 12</p><input type=password value=hunter2x>")
    result = await agent.call("extract", schema=json.dumps(schema), text="The price")
    assert result.details["value"] == {"price": 12} and "12" not in outside_fences(result.text)
    assert "Tea costs 12" in asked[0] and outside_fences(asked[0]).strip() == "The price" and "hunter" not in asked[0]
    assert "not JSON" in asked[1]
    assert "did not fit" in await agent.fails("extract", schema=schema)
    assert "`schema`" in await agent.fails("extract", schema={"type": "thing"})
    assert len(asked) == 4


async def test_a_cell_keeps_values_gathers_files_and_stops_at_a_failure(agent, site):
    url = site.page("/cell", "<title>Cell</title><input type=checkbox aria-label=A><input type=checkbox aria-label=B>")
    await agent.ok("exec", code=f"navigate(url={url!r})\nboxes = find(role='checkbox')")
    code = "for box in boxes:\n    check(ref=box['ref'])\nscreenshot()\nscrape(full_page=True)\nprint(snapshot())"
    result = await agent.call("exec", code=code)
    assert result.text.count("[checked]") == 2 and len(result.pictures) == len(result.details["files"]) == 1
    stopped = await agent.fails("exec", code=f"click(ref='e9')\nnavigate(url='{site.url}/never')")
    assert "line 1" in stopped and "stale" in stopped and "/never" not in site.visits


async def test_another_session_reads_a_tab_and_leaves_no_trace(agent, browser, site, tmp_path):
    await agent.open("<title>Mine</title><button onclick='this.after(`Pressed`)'>Go</button>")
    tab, other = browser.tabs_of(agent.context.session).open_tabs()[0], Agent(browser, new_context(tmp_path), site)
    await tab.page.click("button")
    ref = ref_of(await other.ok("snapshot", tab=tab.id), 'button "Go"')
    assert "another session" in await other.fails("click", ref=ref, tab=tab.id)
    assert "+ text: Pressed" in await agent.ok("wait", seconds=0.01)


async def test_the_page_is_shown_anew_once_the_person_hands_it_back(agent, context):
    await agent.open("<h1>Sign in</h1>")
    for answer in (False, True):
        context.answers.put_nowait(answer)
    assert "declined" in await agent.ok("hand_over", text="Please sign in")
    assert 'heading "Sign in"' in await agent.ok("hand_over", text="Please sign in")
    assert context.hand_overs[0] == ("browser", "Please sign in")


def pdf_text(path):
    return pypdfium2.PdfDocument(path)[0].get_textpage().get_text_range()
