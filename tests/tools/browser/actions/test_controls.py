"""Controls that have no role, changes that no line shows, and gestures that are easy to get wrong."""

import re
import threading
import time

import pytest

from tests.support.agent_browser import ref_of

pytestmark = pytest.mark.asyncio(loop_scope="module")

LOG = """<p id=out></p>
<script>const log = (words) => void (out.appendChild(document.createElement("li")).textContent = words)</script>"""
PICTURE = "<svg xmlns='http://www.w3.org/2000/svg' width='16' height='16'><rect width='16' height='16'/></svg>"
SORTABLE = """<ul id=list style='user-select: none'><li>One<li>Two<li>Three<li>Four</ul><script>
let held;
list.onmousedown = (event) => (held = event.target);
onmouseup = () => (held = null);
list.onmousemove = ({ target, y, movementY }) => {
  if (!held || target === held || target === list) return;
  const { top, height } = target.getBoundingClientRect();
  if (movementY < 0 && y < top + height / 2 - 1) target.before(held);
  if (movementY > 0 && y > top + height / 2 + 1) target.after(held);
};
</script>"""


def line_with(text, words):
    lines = [each.strip() for each in text.splitlines() if words in each]
    assert len(lines) == 1, text
    return lines[0]


def ref_in(text, words):
    return re.search(r"\[ref=(\w+)\]", line_with(text, words))[1]


async def test_a_control_without_a_role_has_a_ref_and_a_hint(agent, site):
    site.page("/bin.svg", PICTURE, content_type="image/svg+xml")
    site.page(
        "/listens", "A <b>framed</b> word<script>document.querySelector('b').addEventListener('click', focus)</script>"
    )
    site.page(
        "/far", "A <b>distant</b> word<script>document.querySelector('b').addEventListener('click', focus)</script>"
    )
    await agent.open(
        "<style>.trash { content: url(/bin.svg) } u:hover { cursor: pointer }</style>"
        "<div style='cursor: pointer' onclick='log(event.target.className)'>Mail from Ada <span class=trash></span>"
        "<img class=star title='Mark it' src=/bin.svg></div><button><img src=/bin.svg></button>"
        "<p>Plain <i>words</i>, <span id=a>heard</span>, <span tabindex=0>tabbed</span> and <u>hovered</u></p>"
        "<label><input type=checkbox hidden checked>Drawn box</label>"
        f"<iframe src=/listens></iframe><iframe src={site.other_origin}/far></iframe>{LOG}"
        "<script>a.addEventListener('click', () => log('it works'))</script>"
    )
    await agent.ok("wait", target_text="distant")
    seen = await agent.ok("snapshot")
    for words in ("hint=trash bin.svg", "Mark it", ": heard", ": tabbed", ": hovered", ": framed", ": distant"):
        assert "[clickable]" in line_with(seen, words), seen
    assert "[checked] [clickable]" in line_with(seen, "Drawn box") and "button" in line_with(seen, "[hint=bin.svg]")
    assert "text: Plain words," in seen
    result = await agent.call("click", ref=ref_in(seen, "hint=trash"))
    assert ": trash" in result.text and result.details["element"] == "generic “trash bin.svg”"
    assert "it works" in await agent.ok("click", ref=ref_in(seen, ": heard"))


async def test_a_drawing_and_a_handle_have_a_box_and_take_paths_holds_and_modifiers(agent):
    seen = await agent.open(
        "<body style='margin: 0'><canvas width=200 height=100 style='display: block' onmousedown='at = Date.now()' "
        "onmousemove='event.buttons && event.x == 50 && event.y == 80 && log(`corner`)' "
        "onmouseup='log(`up ${event.x},${event.y} shift ${event.shiftKey} long ${Date.now() - at > 250}`)'></canvas>"
        "<svg width=90 height=90 style='display: block'><circle cx=20 cy=20 r=10 fill=red onclick=log(1) /></svg>"
        "<span class=ui-slider-handle style='position: absolute; inset: 5px auto auto 300px; padding: 6px'></span>"
        f"<iframe style='border: 0' srcdoc='<body style=margin:0><canvas id=framed width=9 height=9>'></iframe>{LOG}"
    )
    assert "[box=0,0,200,100]" in line_with(seen, "hint=canvas") and "[box=0,100,90,90]" in line_with(seen, "hint=svg")
    assert "[box=10,110,20,20]" in line_with(seen, "circle red") and "[box=0,19" in line_with(seen, "hint=framed")
    assert "[draggable] [hint=ui-slider-handle] [box=300,5,12,12]" in seen
    for target in ({"role": "canvas"}, {"selector": "svg"}, {"target_text": "slider"}):
        assert "[box=" in await agent.ok("find", **target)
    canvas = ref_in(seen, "hint=canvas")
    assert re.search(r"corner\n.*up 90,20 shift false", await agent.ok("mouse", path=[[0, 0], [50, 80], [90, 20]]))
    assert "shift true long true" in await agent.ok("click", ref=canvas, modifiers=["Shift"], hold=0.3)
    assert "up 0,5 shift true long true" in await agent.ok("mouse", x=0, y=5, modifiers="shift", hold=0.3)
    assert "shift false" in await agent.ok("click", ref=canvas)
    assert "or a `path`" in await agent.fails("mouse")


@pytest.mark.slow
async def test_a_change_that_no_line_shows_is_reported(agent):
    await agent.open(
        "<style>h2:hover { color: red }</style><h2>Glows</h2><p onclick='classList.toggle(`on`)'>Toggle</p>"
        "<h1>Chosen</h1><div id=pane style='height: 50px; overflow: auto'><p style='height: 500px'>Tall</div>"
        "<input aria-label=Name><button onclick='this.after(document.createElement(`canvas`))'>Draw</button>"
    )
    assert "only a `screenshot` can tell" in await agent.ok("hover", target_text="Glows")
    assert re.search(r"~ paragraph.*Toggle \(class \+on\)", await agent.ok("click", target_text="Toggle"))
    assert "(scrolled to 0,40)" in await agent.ok("scroll", selector="#pane", dy=40)
    assert "(has the focus)" in await agent.ok("click", role="textbox")
    assert "Selected: Chosen" in await agent.ok("click", target_text="Chosen", count=3)
    await agent.ok("click", target_text="Draw")
    stroke = await agent.ok("click", role="canvas")
    assert "Only a `screenshot` can tell" in stroke and "Nothing" not in stroke


async def test_a_drag_drops_past_the_centre_or_on_a_side(agent):
    async def order():
        return re.findall(r"listitem.*: (\w+)", await agent.ok("snapshot"))

    await agent.open(SORTABLE)
    await agent.ok("drag", target_text="Four", to={"target_text": "Two"})
    assert await order() == ["One", "Four", "Two", "Three"]
    await agent.ok("drag", target_text="One", to={"target_text": "Two"})
    assert await order() == ["Four", "Two", "One", "Three"]
    await agent.open(f"<h1>Card</h1><h2 style='height: 100px' onmouseup='log(`at ${{event.offsetY}}`)'>Slot</h2>{LOG}")
    assert re.search(
        r"at (9|10|11)\b", await agent.ok("drag", target_text="Card", to={"target_text": "Slot"}, side="top")
    )


async def test_editors_and_fields_read_as_they_are(agent):
    seen = await agent.open(
        "<div contenteditable><p>Old</p></div><textarea aria-label=Config>a:\n  b:  1\nend </textarea>"
        "<input type=date aria-label=Day value=2031-01-02><input type=time aria-label=Hour>"
        "<form><input readonly aria-label=Fixed value=7 name=matches></form>"
    )
    assert line_with(seen, "Config").endswith(r': "a:\n  b:  1\nend "')
    assert "[type=date]: 2031-01-02" in seen and "[type=time]" in seen and "[readonly]: 7" in seen
    editor = ref_of(seen, "textbox")
    assert ": Older" in await agent.ok("press", ref=editor, keys="e r")
    assert ": Older!" in await agent.ok("press", selector="div p", keys="!")
    assert ": Older!?" in await agent.ok("press", ref=editor, keys="?")
    started = time.monotonic()
    assert "read-only" in await agent.fails("type", role="textbox", name="Fixed", text="8")
    assert "such as 18:30" in await agent.fails("type", role="textbox", name="Hour", text="6 pm")
    assert "such as" in await agent.fails("type", role="textbox", name="Day", text="tomorrow")
    assert time.monotonic() - started < 7 and "2031-01-02" in await agent.ok("snapshot")


async def test_a_click_lands_on_a_covered_button_and_on_an_icon_that_changes(agent, site):
    site.page("/off.svg", PICTURE, content_type="image/svg+xml")
    site.page("/on.svg", lambda _: threading.Event().wait(0.2) or PICTURE, content_type="image/svg+xml")
    await agent.open(
        "<style>.like { content: url(/off.svg) } .like:hover { content: url(/on.svg) }</style>"
        "<button style='width: 100px; height: 40px' onclick='log(`under`)'>Under</button>"
        "<div style='position: absolute; inset: 0 auto auto 0; width: 80px; height: 50px'></div>"
        "<p><span class=like onclick='log(`liked`)'></span></p><p onclick='log(`on ${event.target.id}`)'>Swap "
        f"<img id=old src=/off.svg onmouseenter='outerHTML = `<img id=new src=/off.svg>`'></p>{LOG}"
    )
    assert ": under" in await agent.ok("click", target_text="Under")
    assert ": liked" in await agent.ok("click", selector=".like")
    assert ": on new" in await agent.ok("click", selector="#old")


async def test_nesting_matches_found_text_and_what_is_out_of_sight(agent):
    seen = await agent.open(
        "<button onclick='this.after(card.content)'>Add</button>"
        "<template id=card><ul><li><a href=/a>A</a></ul></template>"
        "<p>Tea <span>twin</span> or <b>twin</b></p><div>twin</div><h3>twin</h3><p>A <i id=it>needle</i> in hay</p>"
        "<p style='opacity: 0'>Faded</p><div style='height: 0; overflow: hidden'><p>Folded</p></div>"
        "<p>So <span style='font-size: 0'>Tiny</span></p><p style='position: absolute; left: -9999px'>Away</p>"
        "<select style='visibility: hidden'><option>Gone</select><select style='opacity: 0' id=s><option>B</select>"
    )
    assert all("[invisible]" in line_with(seen, each) for each in ("Faded", "Folded", "Tiny", "Away", "combobox"))
    assert "Gone" not in seen and seen.count("[invisible]") == 5
    assert re.search(r"\+ list .*\n\+  listitem .*\n\+   link", await agent.ok("click", target_text="Add"))
    rivals = await agent.fails("click", target_text="twin")
    assert "4 elements match" in rivals and len(set(re.findall(r"ref=(\w+)", rivals))) == 4
    [found] = (await agent.call("find", target_text="needle")).details["value"]
    assert found["text"] == "needle" and found["ref"] == ref_in(await agent.ok("find", selector="#it"), "needle")


async def test_a_change_to_a_password_or_far_into_a_text_is_reported(agent):
    await agent.open(
        f"<input type=password value=abc oninput='dataset.copy = value'><textarea>{'word ' * 300}</textarea>"
        "<button onclick='previousSibling.value += `end`'>Add</button>"
    )
    assert "~ textbox" in await agent.ok("click", target_text="Add")
    typed = await agent.ok("type", selector="input", text="x1z")
    assert "another value" in typed and "=x1z" not in typed
