from tests.support.cluster import KEY
from tests.support.postgres import shared_postgres


def test_a_home_on_postgres_is_only_sealed_anew(unstarted):
    app = unstarted
    app.env["MOORAGE_DATABASE_URL"] = shared_postgres().new_database()
    push_key = app.start().http.post("/api/notifications/push-key").json()
    address = {"url": f"json://127.0.0.1:{app.reserve_port()}/tides"}
    recipient = app.http.post("/api/notifications/addresses", json=address).raise_for_status().json()
    app.env["MOORAGE_SECRETS_KEY"] = KEY
    assert "already running" in app.command("migrate").stderr
    app.stop()

    done = app.command("migrate")
    assert "Nothing was copied" in done.stdout and "MOORAGE_SECRETS_KEY: 2." in done.stdout, done.stderr
    (app.home / "secrets.key").unlink()
    assert app.start().http.post("/api/notifications/push-key").json() == push_key
    assert "sealed" not in app.http.post(f"/api/notifications/recipients/{recipient['id']}/test").text


def test_a_home_that_was_alone_on_postgres_shares_its_keys_when_it_joins(machines):
    desk, attic = machines.server("desk"), machines.server("attic")
    joining = {name: desk.env.pop(name) for name in ("MOORAGE_NATS_URL", "MOORAGE_SECRETS_KEY")}
    desk.start().http.put("/api/secrets/TIDE_KEY", json={"value": "a value for all"}).raise_for_status()
    desk.stop()
    desk.env |= joining
    desk.start()
    assert attic.start().get("/api/secrets")["secrets"][0]["is_readable"]
