import re

import pytest
from websockets.exceptions import ConnectionClosed

from tests.support.server import Moorage, as_device
from tests.support.waiting import wait

FIREFOX = "Mozilla/5.0 (Android 15; Mobile; rv:140.0) Gecko/140.0 Firefox/140.0"


@pytest.fixture(scope="module")
def app(tmp_path_factory, shared_provider):
    """With a token that it made itself, and that `moorage token` told before its first start."""
    with Moorage(tmp_path_factory.mktemp("devices"), shared_provider) as app:
        del app.env["MOORAGE_TOKEN"]
        use_token(app, app.command("token", "--plain").stdout.strip())
        yield app.start()


def use_token(app, token):
    app.token, app.http.headers["Authorization"] = token, f"Bearer {token}"


def redeem(client, link):
    return client.post("/signin/device", data={"ticket": link.partition("#ticket=")[2]}).status_code


def own_entry(browser):
    [entry] = [each for each in browser.get("/api/devices").json()["devices"] if each["current"]]
    return entry


def close_code(tab):
    with pytest.raises(ConnectionClosed) as closed:
        tab.until("never")
    return closed.value.rcvd.code


def test_revoking_ends_that_device_with_its_sockets_and_links_and_no_other(app):
    lost = app.device(**{"User-Agent": FIREFOX, "X-Forwarded-For": "192.0.2.7"})
    kept = app.device(**{"User-Agent": "<b>bold</b>"})
    entry, session = own_entry(lost), app.session()
    assert (entry["name"], entry["address"]) == ("Firefox on Android", "192.0.2.7")
    assert "&lt;b&gt;bold" in kept.get("/settings/devices").text
    link = lost.post("/api/pairings").json()["url"]
    tab, other = app.tab(**as_device(lost)), app.tab(**as_device(kept))
    view = app.tab(path=f"{session.path}/screens/browser", **as_device(lost))
    assert view.until("scene")
    assert kept.delete(f"/api/devices/{entry['id']}").status_code == 204
    assert close_code(tab) == close_code(view) == 4401
    assert lost.get("/api/devices").status_code == 401 and redeem(lost, link) == 401
    assert kept.delete(f"/api/devices/{entry['id']}").status_code == 404
    other.send("ping")
    assert other.until("heartbeat")


def test_the_address_of_a_preview_ends_with_the_sign_in_that_it_was_shown_to(app):
    (app.workspace / "page.html").write_text("<h1>Private</h1>")
    view, stranger = f"/s/{app.session().id}/files/page.html", app.client()
    for end in (
        lambda browser: app.http.delete(f"/api/devices/{own_entry(browser)['id']}"),
        lambda browser: browser.post("/signout"),
        lambda browser: use_token(app, browser.post("/api/token").json()["token"]),
    ):
        browser = app.device()
        address = re.search(r'/preview/[^"]+', browser.get(view).text)[0]
        assert "Private" in stranger.get(address).text
        end(browser)
        assert stranger.get(address).status_code == 404


def test_a_pairing_link_signs_one_browser_in_at_the_address_that_was_used(app):
    pairing = app.http.post("/api/pairings").json()
    state = f"/settings/dialogs/pairing?id={pairing['id']}"
    assert app.token not in pairing["url"] and app.http.get(state).status_code == 204
    assert redeem(app.client(), f"#ticket={pairing['id']}") == 401
    assert pairing["url"].startswith(f"{app.url}/#") and own_entry(app.device(pairing["url"]))
    assert redeem(app.client(), pairing["url"]) == 401
    assert "is signed in" in app.http.get(state).text
    dialog = app.http.post("/settings/dialogs/pairing").text
    assert "MOORAGE_PUBLIC_URL" in dialog and "<img" not in dialog, "a phone cannot reach loopback"


def test_a_pairing_link_is_not_used_up_by_a_browser_that_is_signed_in(app):
    pairing = app.http.post("/api/pairings").json()
    assert redeem(app.device(), pairing["url"]) == 204
    assert app.http.get(f"/settings/dialogs/pairing?id={pairing['id']}").status_code == 204
    assert own_entry(app.device(pairing["url"]))


def test_rotating_ends_all_that_the_old_token_gave_but_the_browser_that_asks(app):
    owner, other = app.device(), app.device()
    link = app.http.post("/api/pairings").json()["url"]
    staying, tabs = app.tab(**as_device(owner)), [app.tab(), app.tab(**as_device(other))]
    token = owner.post("/api/token").json()["token"]
    assert [close_code(tab) for tab in tabs] == [4401] * 2
    assert {client.get("/api/devices").status_code for client in (app.http, other)} == {401}
    assert redeem(other, link) == 401
    staying.send("ping")
    assert staying.until("heartbeat")
    use_token(app, token)
    assert [each["id"] for each in app.get("/api/devices")["devices"]] == [own_entry(owner)["id"]]
    assert (app.home / "token").stat().st_mode & 0o777 == 0o600
    assert app.command("token").stdout == f"{app.url}/?token={token}\n"
    assert app.tab().until("synced")


def test_a_token_that_cannot_be_saved_changes_nothing(app):
    (app.home / "token.new").mkdir()
    assert app.http.post("/api/token").status_code == 503
    (app.home / "token.new").rmdir()
    assert app.get("/api/devices") and (app.home / "token").read_text().strip() == app.token


def test_the_command_pairs_and_prints_no_token_that_the_server_would_refuse(app):
    assert own_entry(app.device(app.command("token", "--pair", cold=True).stdout.strip()))
    refused = app.command("token", env=app.env | {"MOORAGE_TOKEN": "another"})
    assert refused.returncode == 1 and not refused.stdout and "MOORAGE_TOKEN" in refused.stderr


def test_guesses_are_throttled_at_every_door_and_the_owner_still_gets_in(app):
    place = {"X-Forwarded-For": "192.0.2.9"}
    owner, guesser = app.device(**place), app.client(**place)
    assert {guesser.post("/signin", data={"token": f"guess {n}"}).status_code for n in range(10)} == {401}
    form = guesser.post("/signin", data={"token": "guess"})
    api = guesser.get("/api/devices", headers={"Authorization": "Bearer guess"})
    assert form.status_code == api.status_code == guesser.get("/?token=guess").status_code == 429
    assert 'name="token"' in form.text and api.json()["error"]["code"] == "throttled"
    assert 0 < int(api.headers["retry-after"]) <= 60 and "from 192.0.2.9" in app.log.read_text()
    assert own_entry(owner) and own_entry(app.device(**place))
    assert app.client().post("/signin", data={"token": "guess"}).status_code == 401


async def test_devices_tickets_and_the_token_are_the_same_on_every_machine(machines):
    desk, attic = machines.server("desk"), machines.server("attic")
    del attic.env["MOORAGE_TOKEN"]
    desk.start()
    attic.start()
    assert attic.command("token").stdout == f"{attic.url}/?token={desk.token}\n"
    link = desk.http.post("/api/pairings").json()["url"]
    lost, kept = attic.device(link), attic.device()
    assert redeem(desk.client(), link) == 401
    tab, link = attic.tab(**as_device(lost)), lost.post("/api/pairings").json()["url"]
    wait(lambda: len(desk.get("/api/devices")["devices"]) == 2)
    assert desk.http.delete(f"/api/devices/{own_entry(lost)['id']}").status_code == 204
    assert close_code(tab) == 4401 and redeem(lost, link) == 401

    staying, tab = desk.tab(**as_device(kept)), desk.tab()
    token = kept.post("/api/token").json()["token"]
    assert close_code(tab) == 4401 and desk.http.get("/api/devices").status_code == 401
    staying.send("ping")
    assert staying.until("heartbeat")
    use_token(desk, token)
    assert [each["id"] for each in desk.get("/api/devices")["devices"]] == [own_entry(kept)["id"]]
