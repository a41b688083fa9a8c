"""The story's steps outside any session: what a person sets up in /settings.

Nothing that stays switched on names a real address, since the recorded home is opened on other machines.
"""

from tests.release.releases import PROVIDER_URL
from tests.support.mcp_oauth import HostedServer, agree
from tests.support.sign_in_services import OpenAi, PlanApi
from tests.support.waiting import wait

SKILL = "---\nname: tidy\ndescription: Tidies a recipe.\n---\nKeep each step to one line.\n"
SECRET = "opens-the-tea-caddy"


def call(app, method, path, **content):
    response = app.http.request(method, path, **content)
    assert response.is_success, response.text
    return response.json() if response.content else None


def choose_settings(app):
    provider = {"id": "lab", "base_url": PROVIDER_URL, "key": app.provider.key}
    model = {"id": "m", "name": "Lab model", "reasoning": True, "input_price": 3, "output_price": 15}
    call(app, "POST", "/api/providers", json=provider)
    call(app, "POST", "/api/providers/lab/refresh")
    call(app, "PUT", "/api/providers/lab/models", json=model)
    call(app, "PUT", "/api/models/star", json={"model": "lab/m"})
    call(app, "PATCH", "/api/settings", json={"model": "lab/m", "thinking": "low"})
    call(app, "PUT", "/api/spending/caps", json={"session": 50, "day": 200})
    call(app, "PATCH", "/api/spending/backstop", json={"dollars": 30})
    call(app, "PATCH", "/api/permissions", json={"mode": "ask"})
    call(app, "PATCH", "/api/browser", json={"raw_keyboard": True})
    for content in (SKILL.replace("one line", "two lines"), SKILL):
        call(app, "PUT", "/api/skills/user/tidy", json={"content": content})
    call(app, "PUT", "/api/skills/user/spare", json={"content": SKILL.replace("tidy", "spare")})
    call(app, "PATCH", "/api/skills/user/spare", json={"disabled": True})
    call(app, "PUT", "/api/secrets/CADDY", json={"value": SECRET, "hosts": ["shop.invalid"]})
    call(app, "PUT", "/api/instructions", json={"text": "Answer in short sentences."})


def connect_services(app, session):
    call(app, "POST", f"{session.path}/shares", json={})
    call(app, "POST", f"{session.path}/previews", json={"port": app.reserve_port()})
    call(app, "POST", "/api/notifications/push-key")
    call(app, "POST", "/api/notifications/addresses", json={"url": "json://notes.invalid/tea", "name": "Notes"})
    _sign_in_to_an_mcp_server(app)
    _sign_in_to_a_plan_and_out(app)


def _sign_in_to_an_mcp_server(app):
    with HostedServer().running() as hosted:
        call(app, "POST", "/api/mcp/servers", json={"name": "sea", "target": hosted.url})
        _sign_in(app, agree, service="mcp", server="sea")
        call(app, "PATCH", "/api/mcp/project", json={"project": str(app.workspace), "server": "sea", "enabled": False})
        call(app, "PATCH", "/api/mcp/servers/sea", json={"enabled": False})


def _sign_in_to_a_plan_and_out(app):
    with PlanApi() as api, OpenAi(api) as service:
        app.stop()
        app.prelude = service.prelude
        _sign_in(app.start(), service.agree, service="chatgpt")
        call(app, "POST", "/api/providers/chatgpt/sign-out")
    app.prelude = ""


def _sign_in(app, agree, **form):
    started = call(app, "POST", "/api/authorizations", json=form)
    app.client().get(agree(started["url"]))
    wait(lambda: app.get(f"/api/authorizations/{started['id']}")["state"] == "done")
