import pytest

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_a_redirect_does_not_reach_moorage(browser, context, site, own_site):
    async with browser.use(context, "write") as tab:
        await tab.page.goto(site.page("/", "Hello"))
        with pytest.raises(Exception, match="ERR_BLOCKED_BY_CLIENT"):
            await tab.page.goto(site.redirect("/away", own_site.url))
    assert own_site.visits == []
