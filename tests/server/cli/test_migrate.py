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
