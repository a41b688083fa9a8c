"""The public surface as a flat list of promises, and which of a release's promises another version breaks.

A promise is named by its place, such as `tool_result .pictures[] .name`, and holds what the JSON schema says of
that place. The names of the schema's components and operations, and all prose, are no part of it.
"""

import re
from pathlib import Path

from fastapi.routing import APIWebSocketRoute
from prometheus_client.parser import text_string_to_metric_families
from pydantic import TypeAdapter
from typer.main import get_command

from server.cli.main import cli
from server.middleware.errors import HTTP_CODES
from server.settings import Settings, variables
from server.sockets import lifecycle, screens
from server.sockets import session as socket
from tools.base.screen import Scene

LOWER_BOUNDS = ("minimum", "exclusiveMinimum", "minLength", "minItems")
UPPER_BOUNDS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")
LISTED_ONCE = ("StoredFrame", "PassingFrame")
# Stored events are in both, since a later version reads what this one wrote.
ACCEPTED = ("requests", "commands", "stored events", "tools", "settings", "command line", "sockets", "live view input")
SENT = ("responses", "passing events", "stored events", "live view output", "metrics")


def every_tool_on(app):
    """`web_search` is offered only with a search service, which is never asked here."""
    app.env["MOORAGE_SEARXNG_URL"] = app.provider.url
    return app


def surface_of(app):
    """Each part's promises, from a server that was started with `every_tool_on`."""
    api = app.get("/api/openapi.json")
    known = api["components"]["schemas"]
    routes = {
        f"{method.upper()} {re.sub('{.*?}', '*', path)}": operation
        for path, methods in api["paths"].items()
        for method, operation in methods.items()
    }

    def frames(name):
        return {it["properties"]["type"]["const"]: it["properties"]["data"] for it in known[name]["oneOf"]}

    parts = {
        "requests": {route: _request(operation) for route, operation in routes.items()},
        "responses": dict(_responses(routes), error=known["ErrorBody"]),
        "commands": {name: {"$ref": it} for name, it in known["Command"]["discriminator"]["mapping"].items()},
        "stored events": frames("StoredFrame"),
        "passing events": frames("PassingFrame"),
        "tools": {tool["name"]: tool["parameters"] for tool in app.get("/api/tools")["tools"]},
        "settings": _settings(),
        "command line": _command_line(),
        "sockets": _sockets(),
        "metrics": _metrics(app),
    }
    parts["requests"]["POST /api/sessions/*/commands"] = {"type": "object"}  # They are a part of their own.
    parts["error codes"] = {code: {} for code in error_codes()}
    return {part: promises(schemas, known) for part, schemas in parts.items()} | _live_view(app)


def error_codes():
    """They are given where they are raised, so the source is their only list."""
    root = Path(__file__).parents[2]
    files = [path for package in ("server", "web", "broker") for path in (root / package).rglob("*.py")]
    source = "".join(path.read_text() for path in files if path.parent.name != "cli")
    raisers = "RequestError|ConflictError|ErrorReport|__init__|require_fewer"
    raised = re.findall(rf'(?:{raisers})\(\s*(?:\d+,\s*)?"([a-z_]+)",', source)
    of_skills = re.findall(r'code = "(\w+)"', (root / "tools/skills/errors.py").read_text())
    return sorted({*raised, *of_skills, *HTTP_CODES.values()})


def promises(schemas, known=None):
    return {place: it for name, schema in schemas.items() for place, it in _walk(name, schema, known or {}, ())}


def breaks(released, present):
    """A line for each promise that is no longer kept."""
    return [
        f"{part}: {place} {fault}"
        for part, old in released.items()
        for place, fault in _faults(old, present.get(part, {}), accepted=part in ACCEPTED, sent=part in SENT)
    ]


def _faults(old, new, *, accepted, sent):
    for place, was in old.items():
        if (now := new.get(place)) is None:
            yield place, "is gone"
            continue
        if "enum" in was and (lost := [value for value in was["enum"] if value not in now.get("enum", was["enum"])]):
            yield place, f"has lost the values {lost}"
        if accepted:
            yield from ((place, fault) for fault in _refusals(was, now))
        if sent and not _covers(was, now):
            yield place, f"may now be {now.get('type', 'anything')}"
        if sent and not accepted and was.get("required") and not now.get("required"):
            yield place, "may now be missing"
    for place, now in new.items():
        holder = place.rpartition(" .")[0]
        if accepted and now.get("required") and holder in old and not old.get(place, {}).get("required"):
            yield place, "is now required"


def _refusals(was, now):
    if not _covers(now, was):
        yield f"now takes only {now['type']}"
    if "enum" in now and "enum" not in was:
        yield f"now takes only {now['enum']}"
    if "default" in was and now.get("default") != was["default"]:
        yield f"has the default {now.get('default')!r}, not {was['default']!r}"
    for bound in (*LOWER_BOUNDS, *UPPER_BOUNDS):
        sign = 1 if bound in LOWER_BOUNDS else -1
        if bound in now and (bound not in was or sign * now[bound] > sign * was[bound]):
            yield f"has a tighter {bound}"
    if now.get("pattern") not in (None, was.get("pattern")):
        yield "has another pattern"
    if now.get("closed") and not was.get("closed"):
        yield "now refuses unknown fields"


def _covers(wide, narrow):
    """No `type` means any."""
    if "type" not in wide or "type" not in narrow:
        return "type" not in wide
    return set(narrow["type"]) <= {*wide["type"], *(["integer"] if "number" in wide["type"] else [])}


def _walk(place, schema, known, within, required=False):
    options = list(_options(schema, known, within))
    promise = {"required": True} if required else {}
    if all("type" in option for option, _ in options):
        types = [option["type"] for option, _ in options]
        promise["type"] = sorted({it for each in types for it in ([each] if isinstance(each, str) else each)})
    if "default" in schema:
        promise["default"] = schema["default"]
    filled = [(option, inside) for option, inside in options if option.get("type") != "null"]
    if filled and all("enum" in option or "const" in option for option, _ in filled):
        promise["enum"] = [value for option, _ in filled for value in option.get("enum") or [option["const"]]]
    for option, _ in filled:
        promise |= {key: option[key] for key in (*LOWER_BOUNDS, *UPPER_BOUNDS, "pattern") if key in option}
        promise |= {"closed": True} if option.get("additionalProperties") is False else {}
    yield place, promise
    for option, inside in filled:
        fields, here = option.get("properties", {}), place
        if len(filled) > 1 and (tag := fields.get("type", {}).get("const")):
            yield (here := f"{place} ({tag})"), {}
        for name, field in fields.items():
            yield from _walk(f"{here} .{name}", field, known, inside, name in option.get("required", ()))
        members = {"[]": option.get("items"), "{}": option.get("additionalProperties")}
        members |= {f"[{index}]": item for index, item in enumerate(option.get("prefixItems", ()))}
        for mark, member in members.items():
            if isinstance(member, dict):
                yield from _walk(here + mark, member, known, inside)


def _options(schema, known, within):
    """The members of a union with references followed, each with the components that it lies in."""
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        if name in (*within, *LISTED_ONCE):
            yield {"type": "object"}, within
        else:
            yield from _options(known[name], known, (*within, name))
    elif members := schema.get("anyOf") or schema.get("oneOf"):
        for member in members:
            yield from _options(member, known, within)
    else:
        yield schema, within


def _object(fields):
    """From each field's name, schema and whether it is required."""
    required = [name for name, _, is_required in fields if is_required]
    return {"type": "object", "properties": {name: schema for name, schema, _ in fields}, "required": required}


def _request(operation):
    query = [it for it in operation.get("parameters", ()) if it["in"] == "query"]
    body = operation.get("requestBody", {})
    return _object(
        [(f"?{it['name']}", it["schema"], it["required"]) for it in query]
        + [(media_type, it["schema"], body.get("required")) for media_type, it in body.get("content", {}).items()]
    )


def _responses(routes):
    for route, operation in routes.items():
        for status, response in operation["responses"].items():
            if status.startswith("2"):
                for media_type, body in (response.get("content") or {"": {}}).items():
                    yield f"{route} > {status} {media_type}".strip(), body.get("schema", {})


def _sockets():
    """OpenAPI has no place for them."""
    routes = [it for it in (*socket.router.routes, *screens.router.routes) if isinstance(it, APIWebSocketRoute)]
    return {
        re.sub("{.*?}", "*", route.path): _object(
            [(f"?{it.name}", {}, it.field_info.is_required()) for it in route.dependant.query_params]
        )
        for route in routes
    } | {"close code": {"enum": [lifecycle.TRY_AGAIN, lifecycle.SIGNED_OUT, lifecycle.NO_SUCH_SESSION]}}


def _live_view(app):
    """A real scene has the say on its own fields. What lies deeper needs a browser, so its classes stand in."""
    session = app.session()
    tab = app.tab(path=f"{session.path}/screens/browser")
    scene = tab.until("scene")["data"]
    tab.socket.close()
    app.http.delete(session.path).raise_for_status()
    declared, input = TypeAdapter(Scene).json_schema(), screens.MESSAGE.json_schema()
    fields = [
        (name, declared["properties"].get(name) or TypeAdapter(type(it)).json_schema(), True)
        for name, it in scene.items()
    ]
    output = {"scene": _object(fields), "frame's size": {"const": screens.FRAME_SIZE.format}}
    kinds = {name: {"$ref": it} for name, it in input["discriminator"]["mapping"].items()}
    return {"live view output": promises(output, declared["$defs"]), "live view input": promises(kinds, input["$defs"])}


def _metrics(app):
    """Each one's kind, and its labels with their values. Those of the process are the library's."""
    metrics = {}
    for family in text_string_to_metric_families(app.http.get("/metrics").text):
        for sample in (it for it in family.samples if it.name.startswith("moorage_")):
            labels = metrics.setdefault(sample.name, {"type": family.type, "properties": {}})["properties"]
            for label, value in sample.labels.items():
                values = labels.get(label, {}).get("enum", [])
                labels[label] = {} if label == "version" else {"enum": [*values, value]}
    return metrics


def _settings():
    fields = Settings.model_json_schema(by_alias=False)["properties"]
    return {name: schema for setting, schema in fields.items() for name in variables(setting)}


def _command_line():
    def parameters(command):
        arguments = [it for it in command.params if it.param_type_name == "argument"]
        for it in command.params:
            kind = "flag" if getattr(it, "is_flag", False) else "value"
            schema = {"type": [kind, "values"] if it.nargs != 1 else kind, "default": it.default}
            for name in [f"argument {arguments.index(it) + 1}"] if it in arguments else it.opts:
                yield name, schema, it.required

    main = get_command(cli)
    commands = {"moorage": main} | {f"moorage {name}": command for name, command in main.commands.items()}
    return {name: _object(list(parameters(command))) for name, command in commands.items()}
