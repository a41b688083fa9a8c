"""The schema and the reference pages name all that there is."""

import json
import re
from pathlib import Path

import jsonschema
import pytest
from typer.main import get_command

from broker.events import PASSING, STORED
from server.cli import cli
from server.settings import Settings, variables
from tests.support.provider import Call

DOCS = Path(__file__).parents[3] / "docs"


@pytest.fixture(scope="module")
def schema(shared_app):
    return shared_app.get("/api/openapi.json")


def rows(page):
    """The cells of each table row, by each name in its first cell."""
    table = [line.split(" | ") for line in (DOCS / page).read_text().splitlines() if line.startswith("| `")]
    return {name: cells for cells in table for name in re.findall("`(.+?)`", cells[0])}


def test_every_reference_resolves_and_errors_have_one_shape(schema):
    text = json.dumps(schema)
    assert set(re.findall(r'"#/components/schemas/([^"]+)"', text)) <= set(schema["components"]["schemas"])
    assert "ValidationError" not in text
    assert {path for path in schema["paths"] if not path.startswith("/api/")} == {"/healthz", "/metrics"}


def test_the_schema_has_every_event_and_real_frames_fit_it(schema, shared_provider, shared_session):
    for name, kinds in {"StoredFrame": STORED, "PassingFrame": PASSING}.items():
        options = schema["components"]["schemas"][name]["oneOf"]
        assert {option["properties"]["type"]["const"] for option in options} == set(kinds)
    shared_provider.script(Call("bash", command="echo hello"))
    tab = shared_session.tab()
    tab.send("prompt", text="go")
    tab.until("turn_ended")
    for frame in tab.frames:
        name = "StoredFrame" if "seq" in frame else "PassingFrame"
        jsonschema.Draft202012Validator(schema | {"$ref": f"#/components/schemas/{name}"}).validate(frame)


@pytest.mark.parametrize("path", ["/docs", "/redoc", "/openapi.json"])
def test_no_page_loads_a_viewer_from_elsewhere(shared_app, path):
    assert shared_app.http.get(path).status_code == 404


def test_the_protocol_page_names_every_route_command_and_event(schema):
    documented = rows("protocol.md")
    routes = {f"{method.upper()} {path}" for path, methods in schema["paths"].items() for method in methods}
    assert routes == {name for name in documented if " /" in name}
    assert set(schema["components"]["schemas"]["Command"]["discriminator"]["mapping"]) <= set(documented)
    for name, kind in (STORED | PASSING).items():
        assert set(re.findall(r"`(\w+)`", documented[name][1].split("|")[0])) == set(kind.model_fields), name


def test_the_configuration_page_names_every_setting():
    names = {name for setting in Settings.model_fields for name in variables(setting) if "PI_WEBUI" not in name}
    assert names == {name for name in rows("configuration.md") if name.isupper()}


def test_the_command_line_page_names_every_command_and_option():
    page, main = (DOCS / "command-line.md").read_text(), get_command(cli)
    for name, command in {"": main, **main.commands}.items():
        assert f"`moorage {name}".strip() + "`" in page
        for flag in (flag for option in command.params for flag in option.opts if flag.startswith("-")):
            assert re.search(f"`(moorage {name} )?{flag}[ `]", page), (name, flag)
