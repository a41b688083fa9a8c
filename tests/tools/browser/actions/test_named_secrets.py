from urllib.parse import quote_plus

import pytest

from tests.support.browser import acquire_tab
from tests.support.context import until
from tests.support.secrets import VALUE, store_secret

pytestmark = pytest.mark.asyncio(loop_scope="module")

FORM = """<form action="/sent"><input id="key" name="q"><textarea id="note"></textarea></form>
<button id="show" onclick="out.textContent = key.value">Show</button><p id="out"></p>
<button id="blank" onclick="window.open('')">Blank</button>"""


async def test_a_secret_is_typed_on_its_host_and_cannot_be_read_back(agent, browser, context, site):
    await store_secret(context, hosts=["127.0.0.1"])
    site.page("/sent", "Thanks")
    await agent.ok("navigate", url=site.page("/form", FORM).replace(site.url, site.other_origin))
    assert "goes only to 127.0.0.1" in await agent.fails("type", selector="#key", text="[secret:KEY]")
    assert "42" in await agent.ok("evaluate", code="6 * 7")

    await agent.ok("navigate", url=f"{site.url}/form")
    assert "no script of yours" in await agent.fails("evaluate", code="key.oninput = () => 0")
    assert "one line" in await agent.fails("type", selector="#note", text="[secret:KEY]")
    assert "whole text" in await agent.fails("type", selector="#key", text="a [secret:KEY]")
    seen = [await agent.ok("fill_form", fields=[{"selector": "#key", "value": "[secret:KEY]"}])]
    assert "no script of yours" in await agent.fails("evaluate", code="btoa(key.value)")
    await agent.ok("screenshot")

    await agent.ok("press", selector="#key", keys="ctrl+a ctrl+c")
    await agent.ok("press", selector="#note", keys="ctrl+v")
    assert "plum" not in await (await acquire_tab(browser, context)).page.input_value("#note")
    seen += [await agent.ok("click", selector="#show"), await agent.ok("snapshot")]
    assert "shows a secret" in await agent.fails("screenshot")
    seen += [await agent.ok("press", selector="#key", keys="Enter"), await agent.ok("network")]
    assert f"/sent?q={quote_plus(VALUE)}" in site.visits and "greengage" not in "".join(seen)

    await agent.ok("navigate", url=f"{site.url}/form")
    await agent.ok("click", selector="#blank")
    tabs = browser.tabs_of(context.session)
    [blank] = await until(lambda: [tab for tab in tabs.open_tabs() if tab.page.url == "about:blank"], 8)
    assert "no script of yours" in await agent.fails("evaluate", code="opener.key.value", tab=blank.id)
