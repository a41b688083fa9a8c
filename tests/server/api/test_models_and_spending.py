import json

import pytest

from tests.support.server import Moorage, data_of


@pytest.fixture(scope="module")
def priced(tmp_path_factory, shared_provider):
    with Moorage(tmp_path_factory.mktemp("priced"), shared_provider) as app:
        models = shared_provider.models_json(name="Dear", cost={"input": 1000, "output": 1000})
        (app.home / "models.json").write_text(json.dumps(models))
        app.env |= {"PI_WEBUI_RESTRICT_MODELS_TO_SCOPED": "1", "PI_WEBUI_FORCE_MODEL_ALIAS_LABELS": "on"}
        yield app.start()


def test_the_usable_models_are_listed_scoped_first_and_without_keys(shared_app, shared_provider):
    listed = shared_app.get("/api/models")
    first, *others = listed["models"]
    assert first["id"] == first["label"] == listed["default"] == "openai-completions/m"
    assert first["scoped"] and others and not any(model["scoped"] for model in others)
    assert shared_provider.key not in json.dumps(listed)


def test_scoped_only_and_names_only_hold_in_the_api(priced):
    assert [(model["name"], model["label"]) for model in priced.get("/api/models")["models"]] == [("Dear", "Dear")]
    assert priced.http.post("/api/sessions", json={"model": "openai-responses/m"}).status_code == 400


def test_spending_is_summed_by_day_and_a_cap_asks_before_the_next_request(priced):
    assert priced.get("/api/spending/caps") == {"session": None, "day": None}
    assert priced.http.put("/api/spending/caps", json={"daily": 1}).status_code == 422
    assert priced.http.put("/api/spending/caps", json={"session": 0.01}).status_code == 200
    assert "py.warnings" not in priced.log.read_text()
    assert priced.get("/api/spending/caps") == {"session": 0.01, "day": None}
    session = priced.session()
    [answer] = data_of("assistant_message", session.ask("Spend"))
    days = priced.get("/api/spending", days=3)["days"]
    assert days[0]["day"] > days[1]["day"] and days[2]["cost"] == 0
    assert sum(day["cost"] for day in days) >= answer["cost"] > 0.01
    session.send("prompt", text="Spend more")
    assert data_of("question", session.until("question"))[0]["kind"] == "spending"
    assert priced.http.patch("/api/spending/caps", json={"day": 100}).json() == {"session": 0.01, "day": 100}
    assert priced.http.patch("/api/spending/caps", json={"session": None}).json() == {"session": None, "day": 100}
    assert data_of("turn_ended", session.finished(2))[-1]["reason"] == "done"


def test_the_backstop_is_changed_one_limit_at_a_time(priced):
    assert priced.get("/api/spending/backstop") == {"dollars": 20, "requests": 500}
    assert priced.http.patch("/api/spending/backstop", json={"requests": 0}).status_code == 422
    assert priced.http.patch("/api/spending/backstop", json={"dollars": None}).json() == {
        "dollars": None,
        "requests": 500,
    }


def test_giving_the_price_releases_a_turn_that_asked_for_it(app):
    app.start().http.put("/api/spending/caps", json={"day": 100}).raise_for_status()
    session = app.session()
    session.send("prompt", text="Spend")
    session.until("question")
    price = {"id": "m", "input_price": 1, "output_price": 1}
    app.http.put("/api/providers/openai-completions/models", json=price).raise_for_status()
    assert data_of("assistant_message", session.finished())[0]["cost"] > 0
