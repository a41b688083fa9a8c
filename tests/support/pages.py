"""Ways to find the frame's parts in a browser's page."""

from playwright.sync_api import expect


def visit(page, path="/"):
    """Opens an address, and waits until the page has caught up."""
    with page.expect_response("**/sidebar?*"):
        page.goto(path)
    expect(page.locator("html")).to_have_attribute("data-connection", "online")
    return page


def message_box(page):
    return page.get_by_role("textbox", name="Message", exact=True)


def say(page, text, key="Enter"):
    message_box(page).fill(text)
    message_box(page).press(key)


def hold_commands(page, type):
    """Returns a list that gets the route of each command of this type. Call it before the page is opened."""
    held = []

    def hold(route):
        if route.request.post_data_json["type"] == type:
            held.append(route)
        else:
            route.fallback()

    page.add_init_script("AbortSignal.timeout = () => new AbortController().signal")  # A held command never expires.
    page.route("**/commands", hold)
    return held


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def row(page, session):
    return page.locator(f"#session-list #row-{session.id}")


def listed(page):
    """The sidebar's headings and titles, in order."""
    return page.locator("#session-list :is(h2, .title)")


def choose(page, action, session=None):
    """From the menu of a session's row, or else from the top bar's."""
    if session:
        row(page, session).hover()
    (row(page, session).get_by_role("button") if session else button(page, "Menu")).click()
    button(page.locator(":popover-open"), action).click()


def titled(app, title, **fields):
    session = app.session(**fields)
    assert app.http.patch(session.path, json={"title": title}).is_success
    return session
