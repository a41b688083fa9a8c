"""The frame's own routes, with what a browser would not send."""

import pytest

ODD = ["\0", "~a\0b/", "../" * 50, "<b>", '"', "%", "é" * 300]


@pytest.mark.parametrize(
    ("path", "field"),
    [
        ("/sidebar", "q"),
        ("/sidebar", "workspace"),
        ("/palette", "q"),
        ("/complete/paths", "q"),
        ("/complete/paths", "workspace"),
        ("/complete/workspaces", "q"),
    ],
)
def test_odd_text_is_answered_and_stays_text(shared_app, path, field):
    for text in ODD:
        response = shared_app.http.get(path, params={field: text})
        assert response.status_code == 200, text
        assert "<b>" not in response.text


@pytest.mark.parametrize("query", ["/sidebar?cursor=x", "/s/ID?at=0", f"/s/ID?at={10**30}", "/s/ID/prompts?before=x"])
def test_a_bad_place_is_refused(shared_app, shared_session, query):
    assert shared_app.http.get(query.replace("ID", shared_session.id)).status_code in (400, 422)
