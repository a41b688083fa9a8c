import re

import pytest
from websockets.exceptions import ConnectionClosed


def signed_in(app, **headers):
    browser = app.client(**headers)
    assert browser.get(f"/?token={app.token}").status_code == 303
    return browser


def cookie_of(browser):
    return {"Cookie": "; ".join(f"{name}={value}" for name, value in browser.cookies.items())}


def test_a_link_becomes_a_cookie_and_a_clean_address(shared_app):
    browser = shared_app.client()
    answer = browser.get(f"/s/abc?at=3&token={shared_app.token}")
    cookie = answer.headers["set-cookie"].lower()
    assert (answer.status_code, answer.headers["location"]) == (303, "/s/abc?at=3")
    assert "httponly" in cookie and "samesite=lax" in cookie and "secure" not in cookie
    assert shared_app.token not in cookie
    assert browser.get("/api/sessions").status_code == 200
    assert shared_app.tab(headers=cookie_of(browser), origin=shared_app.url).until("synced")


def test_following_the_link_again_keeps_the_device(shared_app):
    assert "set-cookie" not in signed_in(shared_app).get(f"/?token={shared_app.token}").headers


def test_a_wrong_link_leads_to_the_form_and_into_no_log(shared_app):
    page = shared_app.client().get("/?token=an-old-token", follow_redirects=True)
    assert page.url.path == "/signin" and "no longer valid" in page.text
    assert "an-old-token" not in str(page.url) + page.text + shared_app.log.read_text()


def test_the_form_takes_the_token_as_it_is_pasted(shared_app):
    browser = shared_app.client(Origin=shared_app.url)
    refused = browser.post("/signin", data={"token": "wrōng\0", "next": "/s/abc"})
    assert refused.status_code == 401 and "not the token" in refused.text and 'value="/s/abc"' in refused.text
    assert browser.post("/signin").status_code == 401 and not browser.cookies
    accepted = browser.post("/signin", data={"token": f" {shared_app.token}\r\n", "next": "/s/abc"})
    assert accepted.headers["location"] == "/s/abc" and browser.get("/api/models").status_code == 200


@pytest.mark.parametrize(
    "next", ["https://other.example", "//other.example", "/\\other.example", "/\t/other.example", "/.//a", "/a\r\nb:c"]
)
def test_signing_in_never_leads_elsewhere(shared_app, next):
    browser = shared_app.client()
    assert browser.post("/signin", data={"token": shared_app.token, "next": next}).headers["location"] == "/"
    assert browser.get("/signin", params={"next": next}).headers["location"] == "/"


def test_nor_does_a_link(shared_app):
    target = f"//other.example/?token={shared_app.token}".encode()
    assert shared_app.client().get("/", extensions={"target": target}).headers["location"] == "/"


def test_signing_out_ends_that_device_and_its_sockets_and_no_other(shared_app):
    leaving, staying = signed_in(shared_app), signed_in(shared_app)
    copied = cookie_of(leaving)
    tab = shared_app.tab(headers=copied)
    assert leaving.post("/signout").headers["location"] == "/signin" and not leaving.cookies
    with pytest.raises(ConnectionClosed) as closed:
        tab.until("never")
    assert closed.value.rcvd.code == 4401
    assert shared_app.client(**copied).get("/api/models").status_code == 401
    assert staying.get("/api/models").status_code == 200


def test_a_token_from_the_environment_is_rotated_there(shared_app):
    refused = shared_app.http.post("/api/token")
    assert refused.status_code == 409 and "MOORAGE_TOKEN" in refused.text
    assert "Rotate" not in shared_app.http.get("/settings/devices").text


def test_two_ports_of_one_host_have_cookies_of_their_own(shared_app):
    first, second = (signed_in(shared_app, Host=f"localhost:{port}") for port in (3001, 3002))
    assert set(first.cookies).isdisjoint(second.cookies)


def test_a_made_token_and_a_cookie_last_until_the_token_changes(unstarted):
    app = unstarted
    del app.env["MOORAGE_TOKEN"]
    app.start()
    [app.token] = re.findall(rf"{app.url}/\?token=(\S{{40,}})", app.log.read_text())
    assert (app.home / "token").stat().st_mode & 0o777 == 0o600
    browser = signed_in(app)
    app.crash()
    (app.home / "token").write_text(f"\ufeff{app.token}\r\n")  # as an editor may save it
    app.start()
    assert browser.get("/api/models").status_code == 200
    app.crash()
    (app.home / "token").unlink()
    app.start()
    assert browser.get("/api/models").status_code == 401


def test_behind_a_proxy_links_carry_the_sub_path_and_the_cookie_is_secure(unstarted):
    unstarted.env |= {"MOORAGE_PUBLIC_URL": "https://agents.example/moor", "MOORAGE_ALLOWED_ORIGINS": "http://a.lan"}
    app = unstarted.start()
    browser = app.client(Host="agents.example")
    for base in ("/moor", ""):
        assert browser.get(f"{base}/s/abc").headers["location"] == "/moor/signin?next=%2Fmoor%2Fs%2Fabc"
        assert 'action="/moor/signin"' in browser.get(f"{base}/signin").text
        assert browser.get(f"{base}/static/css/base.css").status_code == 200
        assert browser.get(f"{base}/api/models").status_code == 401
        assert app.http.get(f"{base}/api/models").status_code == 200
    assert app.http.get("/moored/api/models").status_code == 404
    link = browser.get(f"/moor?token={app.token}")
    assert link.headers["location"] == "/moor/"
    assert {"Secure", "Path=/moor"} <= set(link.headers["set-cookie"].split("; "))
    assert browser.post("/moor/signin", data={"token": app.token, "next": "/other"}).headers["location"] == "/moor/"
    for origin in ("https://agents.example", "http://a.lan"):
        assert app.tab(origin=origin).socket.protocol.extensions, "frames are compressed for a network"


def test_anonymous_use_needs_no_token_but_still_refuses_other_sites(unstarted):
    unstarted.env["PI_WEBUI_ALLOW_ANONYMOUS"] = "yes"
    app = unstarted.start()
    assert app.client().post("/api/sessions").status_code == 201
    assert app.client().get("/signin").headers["location"] == "/"
    assert {app.client().post(path).status_code for path in ("/api/token", "/api/pairings")} == {409}
    assert "Anonymous use is on" in app.client().get("/settings/devices").text
    assert app.client(Origin="https://other.example").post("/api/sessions").status_code == 403
    assert app.client(Host="rebound.example").get("/api/sessions").status_code == 403
    assert "token" not in app.log.read_text().split("Workspace")[0]
