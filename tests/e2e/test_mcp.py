"""MCP servers in /settings: adding one, signing in, and switching it off for a project."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import httpx2
import pytest
from mcp.server.auth.provider import AccessToken
from playwright.sync_api import expect

from tests.support.axe import serious_faults
from tests.support.extensions import put_servers
from tests.support.mcp_oauth import HostedServer
from tests.support.pages import button, visit
from tests.support.provider import Call, Say
from tests.support.settings import field, item
from tests.support.waiting import wait

OIDC_PROVIDER = "oidc-provider@9.16.1"


def tide(app, provider):
    provider.script([Call("sea_tide")], Say("Done."))
    session = app.session()
    session.ask("Tide?")
    return str([event for event in session.events() if event["type"] == "tool_result"])


def open_sign_in(page):
    button(item(page, "sea"), "Sign in").click()
    with page.context.expect_page() as opened:
        page.get_by_role("link", name="Open sea").click()
    return opened.value


@pytest.mark.slow
def test_a_server_is_added_signed_in_to_switched_off_and_removed(app, provider, page, problems):
    with HostedServer().running() as hosted:
        problems.allow(f"A request went to {hosted.site}")
        visit(page, "/settings")
        button(page, "Add an MCP server").click()
        field(page, "Name").fill("sea")
        field(page, "Address or command").fill(hosted.url)
        page.get_by_text("Keys and sign-in").click()
        field(page, "Headers").fill("X-Team: our: crew\nX-Old: 1")
        button(page, "Add").click()
        expect(item(page, "sea")).to_contain_text("Needs a sign-in")
        tab = open_sign_in(page)
        expect(tab.get_by_role("heading")).to_have_text("You are signed in")
        tab.close()
        button(page, "Got it").click()
        expect(item(page, "sea")).to_contain_text(re.compile("1 tool.*signed in", re.DOTALL))
        assert "High at noon" in tide(app, provider)

        (app.workspace / ".mcp.json").write_text('{"mcpServers": {"<b>db</b>": {"command": "true"}}}')
        page.get_by_text("MCP servers by project").click()
        expect(item(page, "<b>db</b> in this project")).to_contain_text("You have not trusted it yet")
        for name in ("sea", "<b>db</b>"):
            with page.expect_response("**/settings/mcp-project?*"):
                field(page, f"Use {name} in this project").uncheck()
        assert "no tool named" in tide(app, provider)
        assert not serious_faults(page)
        page.set_viewport_size({"width": 390, "height": 800})
        assert page.locator("#extensions").evaluate("section => section.scrollWidth <= section.clientWidth")
        page.emulate_media(color_scheme="dark")
        page.locator("#extensions").evaluate("s => s.scrollIntoView()")
        page.wait_for_timeout(500)

        button(item(page, "sea"), "Change").click()
        expect(field(page, "Headers")).to_have_value("X-Old:\nX-Team:\n")
        field(page, "Headers").fill("X-Team:")
        field(page, "Start this server").uncheck()
        button(page.get_by_role("dialog"), "Save").click()
        expect(item(page, "sea")).to_contain_text("Off")
        saved = (app.home / "mcp.json").read_text()
        assert "X-Team" in saved and "X-Old" not in saved and "our: crew" not in saved
        button(item(page, "sea"), "Change").click()
        button(page, "Remove…").click()
        button(page, "Remove").click()
        expect(page.get_by_text("No extensions yet")).to_be_visible()
        wait(lambda: not hosted.grants.refresh)


class Introspection:
    """Asks an authorization server about each token, as a hosted MCP server does."""

    def __init__(self, issuer):
        self.issuer, self.accepted = issuer, []

    def ask(self, token):
        url = f"{self.issuer}/token/introspection"
        return httpx2.post(url, data={"token": token}, auth=("hosted", "hosted"), trust_env=False).json()

    async def verify_token(self, token):
        if not (found := self.ask(token))["active"]:
            return None
        self.accepted.append(token)
        return AccessToken(
            token=token, client_id=found["client_id"], scopes=found["scope"].split(), resource=found["aud"]
        )


@pytest.mark.skipif(not os.environ.get("MOORAGE_TEST_OIDC"), reason="it needs npm and the network")
def test_a_sign_in_at_a_real_oidc_provider_outlasts_crashes(app, provider, page, tmp_path, problems, request):
    problems.allow_outage()
    problems.allow("status of 404|A request went to")
    subprocess.run(["npm", "install", "--no-audit", "--no-fund", "--prefix", tmp_path, OIDC_PROVIDER], check=True)
    script = shutil.copy(Path(__file__).parents[1] / "support" / "oidc_provider.mjs", tmp_path)
    hosted = HostedServer()
    node = subprocess.Popen(["node", script, hosted.url], stdout=subprocess.PIPE, text=True)
    request.addfinalizer(lambda: (node.kill(), node.communicate()))
    tokens = Introspection(next(line for line in node.stdout if line.startswith("issuer ")).split()[1])
    page.context.route(re.compile("^https:"), lambda route: route.abort())  # Its pages ask for a web font.
    request.addfinalizer(page.context.unroute_all)
    with hosted.running(tokens.issuer, tokens):
        put_servers(app.home, sea={"url": hosted.url})
        tab = open_sign_in(visit(page, "/settings"))
        tab.locator("[name=login]").fill("sailor")
        tab.locator("[name=password]").fill("any")
        button(tab, "Sign-in").click()
        button(tab, "Continue").click()
        expect(tab.get_by_role("heading")).to_have_text("You are signed in")
        tab.close()
        for _ in range(2):
            wait(lambda: app.get("/api/extensions")["extensions"][0]["status"] == "ready")
            assert "High at noon" in tide(app, provider)
            app.crash()
            wait(lambda: not tokens.ask(tokens.accepted[-1])["active"])
            hosted.refusals = 0
            app.start()
        wait(lambda: app.get("/api/extensions")["extensions"][0]["status"] == "ready")
        assert len(set(tokens.accepted)) >= 3 and not hosted.refusals
        assert app.http.post("/api/mcp/signout", json={"server": "sea"}).json() == {"revoked": True}
        assert not tokens.ask(tokens.accepted[-1])["active"]
