"""The schema names all that there is."""

import json
import re

import jsonschema
import pytest

from broker.protocol.events import STORED, TRANSIENT
from tests.support.provider import Call


@pytest.fixture(scope="module")
def schema(shared_app):
    return shared_app.get("/api/openapi.json")


def test_every_reference_resolves_and_errors_have_one_shape(schema):
    text = json.dumps(schema)
    assert set(re.findall(r'"#/components/schemas/([^"]+)"', text)) <= set(schema["components"]["schemas"])
    assert "ValidationError" not in text
    assert {path for path in schema["paths"] if not path.startswith("/api/")} == {"/healthz", "/hooks/{id}", "/metrics"}


def test_the_schema_has_every_event_and_real_frames_fit_it(schema, shared_provider, shared_session):
    for name, kinds in {"StoredFrame": STORED, "PassingFrame": TRANSIENT}.items():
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
