"""An answer as it is written, and once it is finished."""

import asyncio
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from broker.protocol.events import Delta
from tests.support.conversation import assert_same_as_reloaded, say, visit
from tests.support.provider import CutOff, Hold, Say, Think
from web.conversation.draft import Draft
from web.links import SessionLinks
from web.text import markdown

PIECES = [
    "# A heading\n\n",
    "Setext\n======\n\n",
    "A paragraph that is long enough to be extended word by word, with **bold**, `calc.py` and more words.\n\n",
    "One line of a paragraph that goes on\nand another line, with www.example.com in it, and then the end.\n\n",
    "1. the first item of a list, which is long\n\n2. the second\n   - nested, and long enough to be extended\n\n",
    "- [x] a task that has been done at long last\n- [ ] one that has not\n\n",
    "```python\ndef f():\n\n    return `1` < 2\n```\n",
    "~~~\n\n  indented & <plain>\n~~~\n\n",
    "- item\n  ```js\n  let a = 1;\n  ```\n\n",
    "| a | b |\n|--:|:-:|\n| 1 | 2 |\n| 3 | 4 |\n\n",
    "> a quotation that is long enough to be extended too\n> and goes on\n\n",
    "---\n\n",
    "    indented code\n\n    goes on\n\n",
]
PLAY = """async ([fragments, expected]) => {
  const { swap } = await import(document.querySelector("[src$='frame/index.js']").src.replace("index", "swap"));
  const draft = document.querySelector(".draft");
  draft.replaceChildren();
  fragments.forEach((fragment) => swap(fragment));
  const whole = Object.assign(document.createElement("div"), { innerHTML: expected });
  return [draft.firstElementChild, whole].map((it) => it.innerHTML.replace(/>\\s+</g, "><"));
}"""
SELECT = """([text, length]) => {
  const texts = document.createTreeWalker(document.querySelector(".draft"), NodeFilter.SHOW_TEXT);
  while (!texts.nextNode().data.includes(text));
  const start = texts.currentNode.data.indexOf(text);
  getSelection().setBaseAndExtent(texts.currentNode, start, texts.currentNode, start + length);
}"""


def test_two_tabs_show_an_answer_as_it_is_written(page, shared_session, shared_provider):
    go_on = threading.Event()
    shared_provider.script([Think("Let me see."), Say("Use **List<int>**, "), Hold(go_on), Say("of course.")])
    tabs = [visit(page, shared_session), visit(page.context.new_page(), shared_session)]
    say(page, "Which type?")
    tabs.append(visit(page.context.new_page(), shared_session))
    for tab in tabs:
        expect(tab.locator(".draft strong")).to_have_text("List<int>")
        expect(tab.locator(".bubble")).to_have_text("Which type?")
        expect(tab.locator("#activity")).to_contain_text("Working")
        expect(tab.get_by_text("Let me see.")).to_be_hidden()
    go_on.set()
    for tab in tabs:
        expect(tab.locator("[data-seq] > .prose")).to_have_text("Use List<int>, of course.")
        expect(tab.locator("footer.charge")).to_contain_text("cost unknown")
        expect(tab.locator("#activity")).to_be_empty()
    assert_same_as_reloaded(page, shared_session)


@pytest.mark.slow
def test_however_a_text_is_cut_into_deltas_the_draft_ends_up_as_the_whole_text_would(page, shared_session):
    links = SessionLinks("", "s", "/work")

    async def fragments(text, chance):
        draft, found, done = Draft(links), [], 0
        while done < len(text):
            size = chance.choice([1, 2, 3, 5, 8, 40])
            found.append(await draft.write(Delta(kind="text", text=text[done : done + size])))
            done += size
        return found

    visit(page, shared_session)
    with ThreadPoolExecutor(1) as thread:  # Playwright's loop runs in this one.
        for seed in range(40):
            chance = random.Random(seed)
            text = "".join(chance.choices(PIECES, k=5))
            text = text[: chance.randrange(len(text) // 2, len(text))] + "x"
            sent = thread.submit(asyncio.run, fragments(text, chance)).result()
            whole = "".join(block.html for block in markdown.blocks(text, links, is_growing=True))
            streamed, expected = page.evaluate(PLAY, [sent, whole])
            assert streamed == expected, (seed, text)


@pytest.mark.parametrize("selected", ["finished", "growing"])
@pytest.mark.slow
def test_a_selection_and_an_open_toggle_outlast_the_stream(page, shared_session, shared_provider, selected):
    go_on = threading.Event()
    start = Say("A finished block.\n\nA growing one")
    shared_provider.script([Think("Hm. " * 600), start, Hold(go_on), Say([" with", " **more**", " to it."], gap=0.06)])
    say(visit(page, shared_session), "Go")
    expect(page.locator(".draft")).to_contain_text("A growing one")
    page.locator(".thinking summary").click()
    page.evaluate(SELECT, [selected, 6])
    go_on.set()
    expect(page.locator("footer.charge")).to_be_visible()
    assert page.evaluate("getSelection().toString()") == selected[:6]
    expect(page.locator(".thinking .prose")).to_be_visible()
    expect(page.locator(".thinking .prose")).to_have_text("Hm. " * 600)


def test_what_looks_like_html_stays_text_and_a_remote_picture_loads_nothing(page, shared_session, shared_provider):
    typed = '<b hx-get="/x">for</b> $5 or $10 </hx-partial></template><script>alert(1)</script>'
    shared_provider.script(Say([f"{typed} ", "![chart](https://elsewhere.invalid/?secret) ", "end"], gap=0.06))
    say(visit(page, shared_session), typed)
    expect(page.locator("[data-seq] > .prose")).to_have_text(f"{typed} chart elsewhere.invalid end")
    expect(page.locator(".bubble")).to_have_text(typed)
    expect(page.locator("#thread").locator("img, b, script")).to_have_count(0)


@pytest.mark.parametrize("has_clipboard", [True, False])
@pytest.mark.slow
def test_code_and_answers_are_copied_also_over_plain_http(page, shared_session, shared_provider, has_clipboard):
    if not has_clipboard:
        page.add_init_script("delete Navigator.prototype.clipboard; delete Crypto.prototype.randomUUID")
    answer = "Run **this**:\n\n```sh\necho '<a>' \\\n  && ls\n```"
    shared_provider.script(Say(answer))
    say(visit(page, shared_session), "How?")
    expect(page.locator("footer.charge")).to_be_visible()
    box = page.get_by_role("textbox", name="Message", exact=True)
    for name, copied in (("Copy the code", "echo '<a>' \\\n  && ls"), ("Copy the answer", answer)):
        button = page.get_by_role("button", name=name)
        button.click()
        expect(button).to_contain_class("copied")
        box.fill("")
        box.press("ControlOrMeta+V")
        expect(box).to_have_value(copied)


@pytest.mark.slow
def test_huge_messages_and_an_open_fence_are_cut_short_until_asked_for(page, shared_session, shared_provider):
    go_on = threading.Event()
    code = [f"print({number}) # {'x' * 85}\n" for number in range(1000, 3000)]
    shared_provider.script([Say(["```python\n", *code]), Hold(go_on), CutOff()])
    visit(page, shared_session)
    shared_session.send("prompt", text="word " * 60_000 + "the last word")
    expect(page.locator(".still-writing")).to_contain_text("200 KB so far")
    assert page.evaluate("thread.textContent.length") < 40_000
    go_on.set()
    expect(page.get_by_text("Reached the output limit")).to_be_visible()
    assert page.evaluate("thread.innerHTML.length") < 120_000
    assert "print(2999)" in shared_session.app.http.get(page.locator("footer .copy").get_attribute("data-from")).text
    page.get_by_role("button", name="Show all 200 KB").click()
    expect(page.locator(".code")).to_contain_text("print(2999)")
    page.get_by_role("button", name="Show all 300 KB").click()
    expect(page.locator(".bubble")).to_contain_text("the last word")


def test_a_screen_reader_hears_an_answer_once_it_is_whole(page, shared_session, shared_provider):
    shared_provider.script(Say(["One, ", "two,\n\n", "three."], gap=0.06))
    visit(page, shared_session).evaluate("""() => {
      window.heard = [];
      const note = (changes) => changes.forEach((it) => it.addedNodes.forEach((node) => heard.push(node.ariaLabel)));
      new MutationObserver(note).observe(announcer, { childList: true });
    }""")
    say(page, "Count")
    expect(page.locator("footer.charge")).to_be_visible()
    assert page.evaluate("heard") == ["One, two,\n\nthree."]
    assert not page.evaluate("thread.closest('[aria-live], [role=log], [role=status]')")
