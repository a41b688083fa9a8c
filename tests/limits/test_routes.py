"""Every route and socket is closed without a credential, reads a bounded body, and has its list's limit stated."""

import re
import socket

from pydantic import TypeAdapter
from websockets.exceptions import ConnectionClosed, InvalidStatus

from broker.memory import files as memory
from broker.models.settings import settings as model_settings
from broker.permissions import trust
from broker.sessions import inbox
from broker.sessions.transfer.lines import MAX_IMPORT_BYTES
from broker.state import reducer
from broker.store import machines
from broker.workspaces.worktrees import planning
from server.api import events, paging
from server.files.uploads import MAX_UPLOAD_BYTES, RAW_BODY
from server.middleware.limits import MAX_BODY_BYTES, MAX_PAYLOAD_BYTES, MAX_UNAUTHENTICATED_BODY_BYTES
from server.routes import all_routers
from server.settings import Settings
from tests.limits.test_table import PAGE
from tests.support.webhooks import signed
from tools.agents import library
from tools.skills.scan import ScanLimits

ROUTES = {
    f"{method} {route.path}": route
    for router in all_routers()
    for route in router.routes
    for method in getattr(route, "methods", ["SOCKET"])
}
# Why each is open, and the status for someone who has nothing to show.
PUBLIC = {
    "GET /healthz": ("A monitor has no token", 200),
    "HEAD /healthz": ("A monitor has no token", 200),
    "GET /manifest.webmanifest": ("A browser fetches it without credentials", 200),
    "GET /signin": ("It asks for the token", 200),
    "POST /signin": ("It checks the token", 401),
    "POST /signin/device": ("It checks a ticket", 401),
    "POST /signout": ("It ends only the sign-in that it is sent", 303),
    "GET /auth/callback": ("It checks the `state` of a sign-in that was begun", 400),
    "POST /hooks/{id}": ("It checks a signature", 401),
    "GET /preview/{secret}/{path:any}": ("It checks the secret in its address", 404),
    "GET /shared/{secret}": ("It checks the secret in its address", 404),
    "GET /shared/{secret}/earlier": ("It checks the secret in its address", 404),
    "GET /shared/{secret}/pictures/{seq}/{index}": ("It checks the secret in its address", 404),
    "SOCKET /shared/{secret}/live": ("It checks the secret in its address", 4404),
}
# The lists in these answers are fixed, or describe one thing whose size has a limit.
NO_COLLECTION = {
    *("/browser", "/instructions", "/local-servers", "/notifications/recipients/{id}", "/presets", "/providers/{id}"),
    *("/schedules/{id}", "/skills/{source}/{name}", "/webhooks/{id}", "…", "…/context"),
}
LISTS = PAGE.partition("## Lists in the API")[2].partition("\n## ")[0]


def address_of(name, /, **values):
    method, path = name.split()
    return method, re.sub(r"{(\w+).*?}", lambda found: values.get(found[1], "1"), path)


def status_of(app, client, name):
    method, path = address_of(name)
    if method != "SOCKET":
        return client.request(method, path, params={"before": 1}).status_code
    try:
        return app.tab(headers={}, path=path).socket.recv(60)
    except InvalidStatus as refused:
        return refused.response.status_code
    except ConnectionClosed as closed:
        return closed.rcvd.code


def status_for_declared_body(app, size, method, path, **headers):
    headers = {"Host": "localhost", "Authorization": f"Bearer {app.token}", "Content-Length": size, **headers}
    headers["Content-Type"] = "application/x-www-form-urlencoded"  # A route for a form reads no other kind.
    lines = (f"{method} {path} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items()), "", "")
    with socket.create_connection(("127.0.0.1", app.port), timeout=60) as connection:
        connection.sendall("\r\n".join(lines).encode())
        return int(connection.recv(100).split()[1])


def test_only_the_listed_routes_are_open_to_a_stranger(shared_app):
    script = shared_app.client(**{"HX-Request": "true"})
    expected = dict.fromkeys(ROUTES, 401) | {name: status for name, (_, status) in PUBLIC.items()}
    assert {name: status_of(shared_app, script, name) for name in ROUTES} == expected


def test_a_stranger_s_browser_gets_the_way_to_sign_in_whatever_it_opens(shared_app, shared_session):
    browser, plain = shared_app.client(Accept="text/html"), shared_app.client()

    def page(path):
        return re.sub(r"\d{10}", "TIME", browser.get(path).text)

    loaders = {page("/nowhere"), page("/api/nowhere")}
    for name in (name for name in ROUTES.keys() - PUBLIC.keys() if name.startswith("GET ")):
        _, path = address_of(name, id=shared_session.id)
        assert page(path) in loaders, name
        answer = plain.get(path)
        assert answer.status_code == 401 or answer.headers["location"].startswith("/signin"), name


def test_every_body_is_refused_unread_past_its_limit(shared_app, shared_session):
    skill = {"content": "---\nname: menu\ndescription: Plans a menu.\n---\nCook.\n"}
    shared_app.http.put("/api/skills/user/menu", json=skill).raise_for_status()
    limits = {name: MAX_BODY_BYTES for name, route in ROUTES.items() if route.dependant.body_params}
    limits |= {name: MAX_UPLOAD_BYTES for name, it in ROUTES.items() if getattr(it, "openapi_extra", None) == RAW_BODY}
    limits["POST /api/sessions/import"] = MAX_IMPORT_BYTES
    for name, limit in limits.items():
        method, path = address_of(name, id=shared_session.id, name="menu")
        assert status_for_declared_body(shared_app, limit + 1, method, f"{path}?name=a") == 413, name


def test_a_stranger_s_body_has_a_lower_limit(shared_app):
    for name in (name for name in PUBLIC if ROUTES[name].dependant.body_params):
        size = MAX_UNAUTHENTICATED_BODY_BYTES + 1
        assert status_for_declared_body(shared_app, size, *address_of(name), Authorization="") == 413, name
    webhook = shared_app.http.post("/api/webhooks", json={"prompt": "Read it"}).json()
    headers = signed(webhook["secret"], b"") | {"Authorization": ""}
    assert (
        status_for_declared_body(shared_app, MAX_PAYLOAD_BYTES + 1, "POST", f"/hooks/{webhook['id']}", **headers) == 413
    )


def test_every_list_has_a_row_in_the_reference():
    def has_a_list(route):
        fields = TypeAdapter(route.response_model).json_schema(mode="serialization").get("properties", {}).values()
        return any(field.get("type") in ("array", "object") for field in fields)

    paths = {it.path_format for name, it in ROUTES.items() if name.startswith("GET /api/") and has_a_list(it)}
    short = {path.removeprefix("/api").replace("/sessions/{id}", "…") for path in paths}
    assert sorted(path for path in short - NO_COLLECTION if f"`{path}`" not in LISTS) == []


def test_the_reference_gives_the_lists_the_sizes_that_the_code_does():
    sizes = {
        "/sessions": Settings.model_fields["session_list_max_limit"].default,
        "…/messages": Settings.model_fields["message_page_max_limit"].default,
        "…/events": events.MAX_EVENT_PAGE,
        "…/jobs": reducer.FINISHED_JOBS_KEPT,
        "/questions": inbox.MAX_SESSIONS,
        "/agents": library.MAX_FILES,
        "/skills": ScanLimits.max_files,
        "/settings": model_settings.MAX_PROVIDERS,
        "/machines": machines.MAX_MACHINES,
        "/memory": memory.MAX_PROJECTS,
        "/trust": trust.MAX_PROJECTS,
        "/worktrees": planning.MAX_WORKTREES,
        "/running`, `…/changes`, `…/rewind/{seq}": paging.PAGE_SIZE,
    }
    assert [path for path, size in sizes.items() if f"| `{path}` | {size:,} " not in LISTS] == []
