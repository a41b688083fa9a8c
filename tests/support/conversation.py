"""What the browser tests of the conversation share."""

from playwright.sync_api import expect

# The structure and the text, less what only tells the time or was fetched on demand.
SNAPSHOT = """() => {
  const copy = document.createElement("div");
  copy.append(...["#scroller", "#dock"].map((part) => document.querySelector(part).cloneNode(true)));
  copy.querySelectorAll("time, [data-body]").forEach((part) => part.replaceChildren());
  copy.normalize();
  const describe = (node) => node.data ?? [
    node.localName,
    [...node.attributes].filter((it) => !it.name.startsWith("data-htmx"))
      .map((it) => `${it.name}=${it.value}`).sort().join(" "),
    ...[...node.childNodes].filter((it) => it.data?.trim() !== "" || node.closest("pre")).map(describe),
  ];
  return describe(copy);
}"""
FROM_THE_END = "() => scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight"


def connected(page, state="online"):
    expect(page.locator("html")).to_have_attribute("data-connection", state)
    return page


def visit(page, session, query=""):
    page.goto(f"s/{session.id}{query}")
    return connected(page)


def say(page, text):
    box = page.get_by_role("textbox", name="Message", exact=True)
    box.fill(text)
    box.press("Enter")


def settled(page):
    """Waits for two frames, by when the page has folded and scrolled."""
    page.evaluate("() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")


def until(page, condition):
    """Playwright's own `wait_for_function` evaluates strings in a way that the security policy forbids."""
    page.evaluate(f"""async () => {{
      for (const end = Date.now() + 30000; !({condition}); await new Promise(requestAnimationFrame)) {{
        if (Date.now() > end) throw new Error("never true");
      }}
    }}""")


def assert_same_as_reloaded(page, session):
    fresh = visit(page.context.new_page(), session)
    fresh.bring_to_front()
    for attempt in range(100, -1, -1):
        settled(page)
        live, loaded = page.evaluate(SNAPSHOT), fresh.evaluate(SNAPSHOT)
        if live == loaded or not attempt:
            break
    fresh.close()
    assert live == loaded
