import json

import pytest

from tests.support.fuzz import assert_showable, damage, damage_bytes, rounds, trying
from tests.support.pi import lines, worked
from tests.support.server import Session, data_of


@pytest.mark.parametrize("format", ["pi", "archive"])
def test_a_damaged_file_is_refused_or_becomes_a_session_that_shows_and_goes_on(app, format):
    pi = worked(app.workspace)
    pi.add("compaction", summary="So far", firstKeptEntryId="e5", tokensBefore=900)
    pi.add("branch_summary", summary="Elsewhere", fromId="e2")
    pi.add("model_change", provider="openai-completions", modelId="m")
    header, *entries = pi.entries
    if format == "archive":
        session = Session(app, app.http.post("/api/sessions/import", content=bytes(pi)).json()["id"])
        session.ask("And now?")
        session.send("shell", command="echo done")
        session.until("job_ended", 2)
        header, *entries = map(json.loads, app.http.get(f"{session.path}/export").content.splitlines())
    for chance in rounds(4):
        content = lines(damage(chance, each) if chance.random() < 0.3 else each for each in entries)
        content = lines([header]) + (damage_bytes(chance, content) if chance.random() < 0.2 else content)
        with trying(content):
            answer = app.http.post("/api/sessions/import", content=content)
            assert answer.status_code in (201, 400), app.log.read_text()
            if answer.is_success:
                session = Session(app, answer.json()["id"])
                assert_showable(session)
                assert data_of("turn_ended", session.ask("Go on"))[0]["reason"] == "done", app.provider.refused
