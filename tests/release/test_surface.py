"""The API, the events, the commands, the tools, the settings, the command line and the metrics may only grow."""

from typing import Annotated, Literal

import pytest
from pydantic import Field, create_model

from tests.release import releases
from tests.release.surface import breaks, every_tool_on, promises, surface_of

Inner = create_model("Inner", size=int)
FIELDS = {
    "name": Annotated[str, Field(max_length=10)],
    "kind": (Literal["a", "b"], "a"),
    "note": (str | None, None),
    "parts": list[Inner],
}
ALL = {"requests", "responses", "stored events"}


def test_every_release_s_promises_are_kept(unstarted):
    present = surface_of(every_tool_on(unstarted).start())
    assert releases.RELEASES
    for release in releases.RELEASES:
        assert breaks(releases.read(release, "surface.json"), present) == [], release.name


def surface(**changes):
    fields = {name: field for name, field in (FIELDS | changes).items() if field}
    schema = create_model("Thing", **fields).model_json_schema()
    return dict.fromkeys(ALL, promises({"thing": schema}, schema["$defs"]))


@pytest.mark.parametrize(
    ("changes", "broken"),
    [
        ({"extra": (int, 0)}, set()),
        ({"extra": (create_model("New", needed=int) | None, None)}, set()),
        ({"kind": (Literal["a", "b", "c"], "a")}, set()),
        ({"name": Annotated[str, Field(max_length=20)]}, set()),
        ({"parts": list[create_model("Renamed", size=int)]}, set()),
        ({"name": None}, ALL),
        ({"name": int}, ALL),
        ({"kind": (Literal["a", "c"], "a")}, ALL),
        ({"parts": list[create_model("Inner", length=int)]}, ALL),
        ({"extra": int}, ALL - {"responses"}),
        ({"note": str | None}, ALL - {"responses"}),
        ({"note": (str, None)}, ALL - {"responses"}),
        ({"note": (Literal["a"] | None, None)}, ALL - {"responses"}),
        ({"kind": (Literal["a", "b"], "b")}, ALL - {"responses"}),
        ({"name": Annotated[str, Field(max_length=5)]}, ALL - {"responses"}),
        ({"name": str | None}, ALL - {"requests"}),
        ({"parts": list[create_model("Inner", size=float)]}, ALL - {"requests"}),
        ({"name": (str, "")}, {"responses"}),
    ],
)
def test_the_comparison_tells_growing_from_breaking(changes, broken):
    assert {line.partition(":")[0] for line in breaks(surface(), surface(**changes))} == broken


def test_a_break_is_named_by_its_place():
    released = releases.read(releases.RELEASES[0], "surface.json")
    gone = {
        "requests": "GET /api/sessions .?cursor",
        "commands": "rewind .files",
        "stored events": "assistant_message .blocks[] (tool_call) .arguments",
        "tools": "edit .edits[] .oldText",
        "settings": "PI_WEBUI_TOKEN",
        "command line": "moorage run .-c",
        "sockets": "/api/ws .?after",
        "metrics": "moorage_turns_total .reason",
        "live view output": "scene .dialog .options[] .label",
        "live view input": "wheel .dy",
    }
    present = {
        part: {place: it for place, it in old.items() if place != gone.get(part)} for part, old in released.items()
    }
    assert breaks(released, present) == [f"{part}: {place} is gone" for part, place in gone.items()]
