"""Signing in to a provider through the API, and what a ChatGPT plan's use then shows as."""

from tests.support.folders import live_contents
from tests.support.provider import Call, Say, Think
from tests.support.server import data_of
from tests.support.sign_in_services import query_of


def test_a_plan_works_through_a_kill_under_a_cap_and_its_tokens_show_nowhere(unstarted, openai):
    unstarted.prelude = openai.prelude
    unstarted.env |= {"MOORAGE_MODEL": "chatgpt/gpt-6.2-sol", "MOORAGE_LOG_LEVEL": "debug"}
    app = unstarted.start()
    started = app.http.post("/api/authorizations", json={"service": "chatgpt"}).json()
    stranger, address = app.client(), openai.agree(started["url"])
    assert stranger.get(address.replace("state=", "state=é")).status_code == 400
    assert "You are signed in" in stranger.get(address).text
    assert app.get(f"/api/authorizations/{started['id']}")["state"] == "done"
    assert app.http.patch("/api/spending/caps", json={"session": 0.000001, "day": 0.000001}).is_success

    openai.api.valid.clear()
    assert app.http.post("/api/providers/chatgpt/refresh").json()["state"] == "ready"
    app.crash()
    session = app.start().session()
    openai.api.script([Think("Let me look."), Call("bash", command="env")], Say("Done"))
    events = session.ask("Show the environment")
    assert "PATH=" in data_of("tool_result", events)[0]["text"]
    last = data_of("assistant_message", events)[-1]
    assert (last["blocks"][0]["text"], last["cost"], last["on_plan"], openai.refreshes) == ("Done", 0, True, 1)
    today = app.get("/api/spending")["days"][0]
    assert (today["cost"], today["unpriced"], today["on_plan"]) == (0, 0, today["requests"])

    planned = {"prompt": "Report", "cron": "@daily"}
    assert "your ChatGPT plan" in app.http.post("/schedules/preview", json=planned).text
    openai.api.script(Call("schedule", action="add", **planned))
    planner = app.session()
    planner.send("prompt", text="Every day")
    assert "your ChatGPT plan" in data_of("question", planner.until("question"))[0]["approval"]["notes"][-1]

    exports = [f"{session.path}/export?format={format}" for format in ("jsonl", "html")]
    pages = [app.http.get(path) for path in (f"/s/{session.id}", "/settings", "/api/settings", *exports)]
    assert all(page.is_success for page in pages)
    for page in (pages[0], pages[1], pages[-1]):
        assert "ChatGPT plan" in page.text
    assert "$0.00" not in pages[0].text + pages[1].text + pages[-1].text
    written = b"".join([app.log.read_bytes(), *live_contents(app.home).values(), *(page.content for page in pages)])
    assert [secret for secret in (*openai.issued, query_of(address)["code"]) if secret.encode() in written] == []

    assert app.http.post("/api/providers/chatgpt/sign-out").json()["state"] == "unusable"
    assert openai.revoked == openai.issued[-1:]
    assert "Sign in again" in data_of("turn_ended", session.ask("And now?"))[0]["message"]


def test_the_way_back_depends_on_how_the_browser_came(shared_app):
    def way_back(service, origin):
        headers = {"Origin": origin, "Host": origin.partition("//")[2]}
        started = shared_app.http.post("/api/authorizations", json={"service": service}, headers=headers).json()
        query = query_of(started["url"])
        return started["returns"], query.get("redirect_uri") or query.get("callback_url")

    tunnel, proxy, other = "http://localhost:4000", "https://moor.localhost", "http://moor.localhost:4000"
    assert way_back("chatgpt", tunnel) == ("callback", "http://127.0.0.1:4000/auth/callback")
    assert way_back("chatgpt", proxy) == ("address", f"{shared_app.url}/auth/callback")
    assert way_back("openrouter", tunnel) == ("callback", f"{tunnel}/auth/callback")
    assert way_back("openrouter", proxy) == ("callback", f"{proxy}/auth/callback")
    assert way_back("openrouter", other) == ("code", None)
