"""The Extensions section of /settings."""

import pytest
from playwright.sync_api import expect

from tests.support.axe import serious_faults
from tests.support.extensions import MATHS, put_file, put_servers, small_server
from tests.support.pages import button, visit
from tests.support.settings import item

MARKUP = "<b hx-get=/x>bold</b>"


@pytest.mark.slow
def test_each_extension_shows_its_tools_or_its_error_and_can_be_started_again(app, page, phone):
    visit(page, "/settings")
    expect(page.get_by_text("No extensions yet")).to_be_visible()

    put_file(app.home, "maths.py", MATHS.replace("Triples", MARKUP) + "triple.read_only = True")
    put_file(app.home, "charts.py", "import pathlib\npathlib.Path('../key').read_text()\nTOOLS = []")
    dying = {"command": "sh", "args": ["-c", f"echo '{MARKUP}' $KEY >&2; exit 4"], "env": {"KEY": "top-secret"}}
    put_servers(app.home, **{"a/b #1": small_server("ebb", "flow"), "dying": dying, "off": {"disabled": True}})
    visit(page, "/settings")
    expect(item(page, "a/b #1")).to_contain_text("2 tools")
    expect(item(page, "dying")).to_contain_text(f"It exited with status 4. Its last output:\n{MARKUP} [hidden]")
    expect(item(page, "off")).to_contain_text("Off")
    expect(item(page, "charts.py")).to_contain_text("FileNotFoundError")
    item(page, "maths.py").locator("summary").click()
    description = item(page, "maths.py").get_by_text(f"{MARKUP} a number.")
    expect(description).to_be_visible()
    expect(item(page, "maths.py")).to_contain_text("Read-only")
    assert not serious_faults(page)

    (app.home / "key").touch()
    button(item(page, "charts.py"), "Reload").click()
    expect(item(page, "charts.py")).to_contain_text("0 tools")
    expect(description).to_be_visible()
    with page.expect_response("**/reconnect") as reconnection:
        button(item(page, "a/b #1"), "Reconnect").click()
    assert reconnection.value.status == 202

    (app.home / "mcp.json").write_text("{\n  mcpServers: {}}")
    visit(phone, "/settings")
    expect(phone.get_by_text("not valid JSON at line 2, column 3")).to_be_visible()
    expect(item(phone, "a/b #1")).to_contain_text("2 tools")
    assert phone.locator("#extensions").evaluate("section => section.scrollWidth <= section.clientWidth")
