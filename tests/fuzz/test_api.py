import json
import re
from urllib.parse import quote

from server.routes import all_routers
from tests.support.fuzz import SCALE, SEED, assert_showable, damage_text, rounds
from tests.support.pi import worked
from tests.support.server import Session
from tools.common.text import valid

SKILL = "---\nname: menu\ndescription: Plans a menu.\n---\nCook.\n"
ROTATES_THE_TOKEN = "POST /api/token"


def imported(app):
    return Session(app, app.http.post("/api/sessions/import", content=bytes(worked(app.workspace))).json()["id"])


def confine(case, app, session):
    """Keeps a request to this server's own folders and provider, and aims most at things that exist."""
    body, path = case.body if isinstance(case.body, dict) else {}, case.path_parameters or {}
    for fields in (body, case.query or {}):
        fields.update({name: str(app.workspace) for name in ("workspace", "folder", "project") if name in fields})
    if case.path == "/api/clones" and "address" in body:
        body["address"] = str(app.workspace / "no-repository")
    if body.get("type") == "shell" or (case.path.startswith("/api/schedules") and "command" in body):
        body["command"] = "true"
    if case.path.startswith("/api/mcp/servers") and isinstance(case.body, dict):
        body.update(target="true", env={})
    if case.path == "/api/notifications/addresses" and isinstance(case.body, dict):
        body.update(url=f"json://127.0.0.1:{app.port}/healthz")
    if case.path.startswith("/api/providers"):
        path.update({"id": "own"} if path else {})
        if case.method in ("POST", "PATCH") and isinstance(case.body, dict):
            address = app.provider.base_url("openai-completions")
            body.update(preset="custom", api="openai-completions", base_url=address, key=app.provider.key, headers={})
    elif case.path.startswith("/api/sessions/") and "id" in path:
        path["id"] = app.session().id if case.method == "DELETE" else session.id
    elif case.path.startswith("/api/skills/") and len(str(path.get("name", ""))) % 2 == 0 and "name" in path:
        path.update(name="menu", **{"source": "user"} if "source" in path else {})
    if "path" in path:
        path["path"] = "in" + re.sub(r"\.|%2[eE]", "_", str(path["path"]))


def test_schemathesis_finds_no_fault(app):
    import requests
    import schemathesis
    from hypothesis import HealthCheck, Phase, given, seed, settings
    from schemathesis.checks import not_a_server_error
    from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

    schema, session = schemathesis.openapi.from_dict(app.get("/api/openapi.json")), imported(app)
    own = {"id": "own", "base_url": app.provider.base_url("openai-completions"), "key": app.provider.key}
    assert app.http.post("/api/providers", json=own).is_success
    assert app.http.put("/api/skills/user/menu", json={"content": SKILL}).is_success
    operations = [each.ok() for each in schema.get_all_operations()]
    modes = schemathesis.GenerationMode
    with requests.Session() as client:
        client.trust_env = False
        for operation in sorted(operations, key=lambda each: each.method == "delete"):
            if operation.label == ROTATES_THE_TOKEN:
                continue
            cases = operation.as_strategy()
            if SCALE > 1:
                cases |= operation.as_strategy(generation_mode=modes.NEGATIVE)

            @seed(SEED)
            @settings(
                max_examples=2 * SCALE,
                deadline=None,
                database=None,
                phases=[Phase.generate],
                suppress_health_check=list(HealthCheck),
            )
            @given(cases)
            def send(case):
                confine(case, app, session)
                answer = case.call(base_url=app.url, session=client, headers=dict(app.http.headers), timeout=60)
                checks = [not_a_server_error, status_code_conformance, response_schema_conformance]
                case.validate_response(answer, checks=checks)

            send()
    assert_showable(session)
    app.http.put("/api/spending/caps", json={})
    app.http.patch("/api/permissions", json={"mode": "full", "sandbox": "off"})
    app.http.patch("/api/settings", json={"default": None, "thinking": None})


def query_names(dependant):
    for field in dependant.query_params:
        yield from getattr(field.field_info.annotation, "model_fields", [field.alias])
    for inner in dependant.dependencies:
        yield from query_names(inner)


def test_any_search_has_an_answer(app):
    imported(app)
    for chance in rounds(30):
        query = valid(damage_text(chance, chance.choice(("kettle", 'fuse.cfg "too small"', "is"))))[:300]
        assert app.http.get("/api/sessions", params={"q": query}).status_code == 200, query


def test_odd_addresses_of_pages_are_no_fault(app):
    session = imported(app)
    (app.workspace / "notes.md").write_text("# Notes\n")
    routes = [route for router in all_routers() for route in router.routes if "GET" in getattr(route, "methods", ())]
    routes = [route for route in routes if not route.path.startswith("/api/")]
    good = {"id": session.id, "path": "notes.md", "q": 'kettle "fuse.cfg"', "source": "builtin", "name": "browser"}
    for chance in rounds(2):

        def value(name, chance=chance):
            usual = good.get(name, str(chance.randint(0, 20)))
            odd = chance.choice((damage_text(chance, usual), damage_text(chance, usual), "-1", str(2**63), "true"))
            return valid(usual if name == "id" or chance.random() < 0.5 else odd)[:2000].replace("..", "_").lstrip("/~")

        for route in routes:
            path = re.sub(r"\{(\w+).*?\}", lambda match: quote(value(match[1]), safe=""), route.path)
            names = [name for name in query_names(route.dependant) if name not in ("workspace", "folder")]
            query = {name: value(name)[:600] for name in names if chance.random() < 0.7}
            assert app.http.get(path, params=query).status_code < 500, json.dumps([path, query])
