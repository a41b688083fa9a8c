"""Actions that change a page, and what their results report."""

import asyncio
import re
import threading
from pathlib import Path

import pytest

from tests.support.agent_browser import ref_of
from tests.support.context import until
from tools.browser.actions import mouse, targets
from tools.browser.execution import downloads, report, runner

pytestmark = pytest.mark.asyncio(loop_scope="module")

LOG = """<p id=out></p>
<script>const log = (words) => void (out.appendChild(document.createElement("li")).textContent = words)</script>"""


@pytest.mark.slow
async def test_history_and_failed_navigations(agent, site, own_site):
    first, second = site.page("/first", "<title>One</title><h1>First</h1>"), site.page("/second", "<h1>Second</h1>")
    assert f'Title: One\nAddress: {first}\nheading "First"' in await agent.ok("navigate", url=first)
    assert "no later page" in await agent.fails("forward")
    await agent.ok("navigate", url=second)
    assert 'heading "First"' in await agent.ok("back")
    assert (await agent.call("url")).details["value"] == {"url": first, "title": "One"}
    assert 'heading "Second"' in await agent.ok("forward")
    site.page("/second", "<h1>Changed</h1>")
    assert 'heading "Changed"' in await agent.ok("reload")
    assert "HTTP 404" in await agent.ok("navigate", url=f"{site.url}/nowhere")
    for address in (Path(__file__).as_uri(), "javascript:alert(1)", "chrome://version"):
        assert "http" in await agent.fails("navigate", url=address)
    for address in (own_site.url, site.redirect("/away", own_site.url)):
        assert "Moorage" in await agent.fails("navigate", url=address)
    assert not own_site.visits
    assert 'heading "First"' in await agent.ok("navigate", url=first)


async def test_a_click_reports_what_changed_also_after_a_request(agent, site):
    site.page("/answer", lambda _: threading.Event().wait(0.3) or "Fetched")
    seen = await agent.open(
        "<h1>Stays</h1><p id=old>Old</p><button>Idle</button><a href=/next>Next</a>"
        "<button onclick=\"old.remove(); this.textContent = 'Busy'; console.error('Oops')\">Start</button>"
        f"<button onclick=\"fetch('/answer').then((it) => it.text()).then(log)\">Load</button>{LOG}"
    )
    start = ref_of(seen, 'button "Start"')
    result = await agent.call("click", ref=start)
    assert '+ button "Busy"' in result.text and re.search(r"- paragraph.*: Old", result.text)
    assert "Stays" not in result.text and "New in `console`: 1 error." in result.text
    assert result.details["element"] == "button “Start”"
    assert await agent.ok("click", target_text="Idle") == "Nothing on the page changed."
    assert "Fetched" in await agent.ok("click", role="button", name="Load")
    await agent.ok("hover", ref=start)  # Its name has changed, and it is the same element.
    site.page("/next", "<title>Next</title><button>Erase</button>")
    assert "Title: Next" in await agent.ok("click", role="link", name="Next")
    assert "stale" in await agent.fails("click", ref=start)


async def test_a_target_must_be_one_element_that_can_be_used(agent, monkeypatch):
    monkeypatch.setattr(targets, "APPEAR_SECONDS", 0)
    await agent.open(
        "<button onclick=log(1)>Save</button><button onclick=log(2)>Save all</button><button disabled>Send</button>"
        f"<button onclick=log('a')>Twin</button><button onclick=\"log('second twin')\">Twin</button>{LOG}"
    )
    assert re.search(r"listitem.*: 1", await agent.ok("click", role="button", name="Save"))
    rivals = await agent.fails("click", role="button", name="Twin")
    assert "2 elements match" in rivals
    assert "second twin" in await agent.ok("click", ref=re.findall(r"ref=(\w+)", rivals)[1])
    assert "No visible element" in await agent.fails("click", target_text="Nothing")
    assert "selector" in await agent.fails("click", selector="[[")
    monkeypatch.setattr(mouse, "ACTIONABLE_MS", 1500)
    assert "not enabled" in await agent.fails("click", target_text="Send")


async def test_controls_in_other_origins_and_shadow_roots_and_their_refs(agent, site):
    site.page("/inner", "<button onclick=\"this.after('Deep done')\">Deep</button><a href=/inner>Again</a>")
    seen = await agent.open(
        f"<iframe src={site.other_origin}/inner></iframe><div><template shadowrootmode=open>"
        "<button onclick=\"this.after('Shade done')\">Shade</button></template></div>"
        "<div style='height: 9000px'></div><iframe loading=lazy src=/never-seen></iframe>"
    )
    seen = await agent.ok("wait", role="button", name="Deep") and await agent.ok("snapshot")
    deep, shade = ref_of(seen, 'button "Deep"'), ref_of(seen, 'button "Shade"')
    assert "Deep" not in await agent.ok("snapshot", ref=shade)
    assert "Deep done" in await agent.ok("click", ref=deep)
    assert "Shade done" in await agent.ok("click", ref=shade)
    scraped = await agent.ok("scrape")
    assert "Deep done" in scraped and "Shade done" in scraped
    await agent.ok("click", role="link", name="Again")
    await agent.ok("wait", target_text="Deep done", gone=True)
    assert "stale" in await agent.fails("click", ref=deep)


async def test_a_form_is_filled_in_every_way(agent, site, context):
    site.page("/sent", lambda request: b"<pre>" + request.body)
    await agent.open(
        "<form method=post action=/sent enctype=multipart/form-data><label>Name <input name=who></label>"
        "<label>Size <select name=size><option>Small<option value=l>Large</select></label>"
        "<label><input type=checkbox name=gift> Gift</label><input type=file name=file id=file hidden>"
        "<button type=button onclick=file.click()>Attach</button><button>Send</button></form>"
    )
    name, size, gift = ({"role": role} for role in ("textbox", "combobox", "checkbox"))
    assert ": Zoë 🙂" in await agent.ok("type", **name, text="Zoë 🙂", slowly=True)
    assert ": x" in await agent.ok("press", **name, keys="ctrl+a Delete x")
    assert "not a key" in await agent.fails("press", **name, keys="y Entr")
    assert "Small, Large" in await agent.fails("select", **size, values=["Huge"])
    assert '"Large" [selected]' in await agent.ok("select", **size, values="l")
    assert "[checked]" in await agent.ok("check", **gift)
    assert "[checked]" not in await agent.ok("check", **gift, checked=False)
    assert "Filled 1 of 2" in await agent.fails("fill_form", fields=[name | {"value": 5}, gift | {"value": "maybe"}])
    fields = [name | {"value": "Ada"}, size | {"value": "Small"}, gift | {"value": True}]
    assert "Filled 3 of 3" in await agent.ok("fill_form", fields=fields)

    (context.workspace / "a b.txt").write_text("the letter")
    (context.home / "key").write_text("private")
    context.off_limits.append(context.home)
    assert "off limits" in await agent.fails("upload", selector="#file", paths=["../home/key"])
    assert "not a file" in await agent.fails("upload", selector="#file", paths=["."])
    await agent.ok("upload", selector="#file", paths=["a b.txt"])
    await agent.ok("upload", target_text="Attach", paths=["a b.txt"])
    sent = await agent.ok("type", **name, text="Grace", submit=True)
    assert all(each in sent for each in ('"who" Grace', '"size" Small', '"gift" on', "a b.txt", "the letter"))


async def test_controls_that_a_site_draws_itself(agent):
    await agent.open(
        "<label><input type=checkbox style='position: absolute; opacity: 0; z-index: -1'>Agree</label>"
        "<div contenteditable role=textbox>Old</div>"
    )
    assert "[checked]" in await agent.ok("check", role="checkbox")
    assert await agent.ok("check", role="checkbox") == "Nothing on the page changed."
    assert re.search(r'~ checkbox "Agree" \[ref=\w+\]\n', await agent.ok("click", role="checkbox"))
    assert "New words" in await agent.ok("type", role="textbox", text="New words")


async def test_an_application_with_frames_timers_and_lists_that_it_reorders(agent, site):
    site.page("/framed", "<p>Framed words")
    years = "".join(f"<option {'selected' * (year == 1990)}>{year}" for year in range(1950, 2000))
    seen = await agent.open(
        "<body onkeydown='event.key == `Escape` && log(`escaped`)'><div style='position: fixed; inset: 0'>"
        "<iframe src=/framed></iframe><ul id=list><li>Kiwi<li>Pear<li>Fig</ul><input type=date><input type=file>"
        f"<button onclick=list.append(list.children[1])>Sort</button><select>{years}</select>"
        f"<button onclick=\"setTimeout(log, 250, 'late')\">Timer</button><p>{'word ' * 300}needle</p>"
        f"<input type=search oninput='setTimeout(log, 250, `suggested`)'>{LOG}</div>"
    )
    assert '"1990" [selected]' in seen and "1991" not in seen and "(37 more" in seen
    assert "1991" in await agent.ok("snapshot", role="combobox")
    assert re.findall(r"> listitem.*: (\w+)", await agent.ok("click", target_text="Sort")) == ["Fig", "Pear"]
    assert "late" in await agent.ok("click", target_text="Timer")
    assert "suggested" in await agent.ok("type", role="searchbox", text="t")
    assert "escaped" in await agent.ok("press", selector="body", keys="Escape")
    assert "such as 2031-12-24" in await agent.fails("type", selector="[type=date]", text="12/03/2026")
    assert "Use `upload`" in await agent.fails("click", selector="[type=file]")
    assert "word needle" in await agent.ok("find", target_text="Needle")
    assert "Framed words" in await agent.ok("scrape", selector="iframe")
    await agent.open("<body onload=document.documentElement.remove()>")
    assert "(empty)" in await agent.ok("snapshot")


async def test_the_mouse_and_the_raw_keyboard(agent, browser):
    await agent.open(
        "<body style='margin: 0; height: 3000px'><canvas tabindex=0 width=200 height=100 style='display: block' "
        "onmouseup='log(`up ${event.x},${event.y}`)' onwheel='log(`wheel ${event.deltaY}`); return false' "
        "onkeydown='log(`key ${event.ctrlKey} ${event.key}`)'></canvas>"
        "<h2 draggable=true>Card</h2><h2 ondragover='return false' ondrop='log(`dropped`)'>Bin</h2>"
        "<h2 onmouseenter='log(`hovered`)' ondblclick='log(`twice`)' oncontextmenu='log(`menu`)'>Spot</h2>"
        f"<div id=pane style='height: 50px; overflow: auto'><p style='height: 550px; margin: 0'>Tall</div>{LOG}"
    )
    assert "hovered" in await agent.ok("hover", target_text="Spot")
    assert "twice" in await agent.ok("click", target_text="Spot", count=2)
    assert "menu" in await agent.ok("click", target_text="Spot", button="right")
    await agent.ok("mouse", x=0, y=0)
    assert "dropped" in await agent.ok("drag", target_text="Card", to={"target_text": "Bin"})
    assert "up 50,30" in await agent.ok("mouse", gesture="drag", x=10, y=10, dx=40, dy=20)
    assert "wheel 30" in await agent.ok("mouse", gesture="wheel", x=10, y=10, dy=30) + await agent.ok("snapshot")

    assert "/settings" in await agent.fails("keyboard", text="a")
    await browser.choose(raw_keyboard=True)
    typed = await agent.ok("keyboard", text="a", keys="ctrl+B")
    await browser.choose(raw_keyboard=False)
    assert "key false a" in typed and "key true b" in typed

    assert "Now at 120 of 500 pixels" in await agent.ok("scroll", selector="#pane", dy=120)
    assert "Now at 700 of 2,100 pixels" in await agent.ok("scroll")


@pytest.mark.slow
async def test_without_the_raw_keyboard_keys_reach_only_the_element_that_is_named(agent, browser, site):
    site.page("/note", "<input id=note>")
    await agent.open(
        "<body onkeydown='event.target == document.body && log(`page got ${event.key}`)'><h1>Title</h1>"
        "<form onsubmit='log(`sent`); return false'><input id=first><input id=other><button>Send</button></form>"
        "<input id=skips oninput=other.focus()><input id=trap onfocus=other.focus()><iframe src=/note></iframe>"
        f"<input id=renewed oninput='const next = cloneNode(); replaceWith(next); next.focus()'>{LOG}"
    )
    page = browser.tabs_of(agent.context.session).open_tabs()[0].page
    for field in ("#note", "#other"):
        await agent.ok("click", selector=field)
        assert f"page got {field[1]}" in await agent.ok("press", selector="body", keys=field[1])
    await agent.ok("exec", code="click(selector='#other')\npress(selector='html', keys='c')")
    for target in ("h1", "form", "iframe", "#trap"):
        await agent.ok("click", selector="#other")
        assert "does not take the focus" in await agent.fails("press", selector=target, keys="x")
    assert "does not take the focus" in await agent.fails("type", selector="#trap", text="x")
    assert "Pressed 2 of 3" in await agent.fails("press", selector="#first", keys="a Tab x")
    assert "Pressed 2 of 3" in await agent.fails("exec", code="press(selector='#first', keys='a Tab x')")
    assert "characters: the focus has left" in await agent.fails("type", selector="#skips", text="xy", slowly=True)
    assert "Enter was not pressed" in await agent.fails("type", selector="#skips", text="x", submit=True)
    assert await page.input_value("#other") == await page.frames[1].input_value("#note") == ""
    assert "sent" not in await agent.ok("snapshot")
    assert ": abc" in await agent.ok("type", selector="#renewed", text="abc", slowly=True, submit=True)

    await browser.choose(raw_keyboard=True)
    try:
        await agent.ok("press", selector="#first", keys="Tab x")
    finally:
        await browser.choose(raw_keyboard=False)
    assert await page.input_value("#other") == "x"


async def test_dialogs_are_reported_at_once_and_answered(agent):
    assert "No dialog" in await agent.fails("dialog", accept=True)
    loading = await agent.open(
        "<script>alert('Welcome')</script><button onclick='log(confirm(`Sure?`))'>Delete</button>"
        f"<button onclick='log(prompt(`Who?`)); alert(`Thanks`)'>Ask</button>{LOG}"
    )
    assert "dialog (alert)" in loading and "Welcome" in loading
    assert "Welcome" in await agent.fails("snapshot")
    assert 'button "Delete"' in await agent.ok("dialog", accept=True)
    assert "Sure?" in await agent.ok("click", target_text="Delete")
    assert ": false" in await agent.ok("dialog", accept=False)
    await agent.ok("click", target_text="Ask")
    assert "Thanks" in await agent.ok("dialog", accept=True, text="Ada")
    assert ": Ada" in await agent.ok("dialog", accept=True)


@pytest.mark.slow
async def test_new_tabs_and_downloads_are_reported(agent, site, context, monkeypatch):
    attachment = {"content_type": "text/csv", "content_disposition": 'attachment; filename="../sums.csv"'}
    site.page("/file", "a,b", **attachment)
    site.page("/popup", "<h1>Popped</h1><button onclick=window.close()>Close</button>")
    await agent.open(
        "<a href=/file>Get</a> <a href='data:,made' download=made.txt>Make</a> <a href=/popup target=_blank>Open</a>"
        " <a href=/file target=_blank>Apart</a><iframe srcdoc='<a href=/file>Framed</a>'></iframe>"
    )
    calls = [("click", {"target_text": each}) for each in ("Get", "Make", "Apart", "Framed")]
    for (action, arguments), content in zip(
        [*calls, ("navigate", {"url": f"{site.url}/file"})], ("a,b", "made", "a,b", "a,b", "a,b"), strict=True
    ):
        result = await agent.call(action, **arguments)
        assert "Downloaded to" in result.text, arguments
        path = context.home / result.details["files"][0]["name"]
        assert str(path) in result.text and path.read_text() == content
    tab = re.search(r"Tab (\w+) has opened", await agent.ok("click", target_text="Open"))[1]
    assert "Popped" in await agent.ok("snapshot", tab=tab)
    assert "closed" in await agent.ok("click", target_text="Close", tab=tab)
    assert "Popped" in await agent.ok("open_tab", url=f"{site.url}/popup")

    ended = threading.Event()

    def endless(request):
        request.wfile.write(b"HTTP/1.0 200 OK\r\ncontent-disposition: attachment\r\ncontent-type: text/csv\r\n\r\n")
        try:
            while not ended.wait(0.05):
                request.wfile.write(b"a,b\n" * 1000)
        finally:
            ended.set()

    monkeypatch.setattr(report, "DOWNLOAD_SECONDS", 0)
    assert "still running" in await agent.ok("private", url=site.page("/endless", endless))
    monkeypatch.setattr(downloads, "MAX_BYTES", 1000)
    await until(ended.is_set)
    assert "not saved, since it is larger than" in await agent.ok("wait", seconds=0.1)


async def test_waiting_an_abort_and_a_page_that_hangs(agent, site, monkeypatch):
    go_on = threading.Event()
    site.page("/slow", lambda _: go_on.wait(60) and "x")
    await agent.open(
        "<img src=/slow onerror='location.hash = `done`; this.after(`Ready`)'><button onclick='for (;;);'>Hang</button>"
    )
    assert "had not come after 0.2 s" in await agent.fails("wait", target_text="Ready", seconds=0.2)
    aborted = asyncio.create_task(agent.call("wait", seconds=100))
    await until(lambda: "/slow" in site.visits)
    aborted.cancel()
    go_on.set()
    assert "Ready" in await agent.ok("wait", target_text="Ready", url="#done", seconds=60)
    monkeypatch.setattr(runner, "ACTION_SECONDS", 0.5)
    hung = await agent.fails("click", target_text="Hang")
    assert "outcome unknown" in hung and "close its tab" in hung
    await agent.ok("close_tabs", tab=re.search(r"(\w+) \(active", await agent.ok("tabs"))[1])
