"""How a request proves its device: by a header, a subprotocol or a signed address, and never by a cookie."""

import hmac
import time
from urllib.parse import unquote

import pytest
from websockets.exceptions import InvalidStatus

from server.auth.credentials import MAX_SIGNATURE_SECONDS
from tests.support.server import DEVICE, as_device


@pytest.fixture
def browser(shared_app):
    return shared_app.device()


@pytest.fixture
def files(shared_app, tmp_path):
    """The address of a workspace that holds a.txt and b.txt."""
    for name in "ab":
        (tmp_path / f"{name}.txt").write_text(name)
    return f"{shared_app.session(workspace=str(tmp_path)).path}/files"


def signed(browser, address, seconds=600):
    path, _, query = address.partition("?")
    expires = int(time.time()) + seconds
    message = f"{expires}\n{query}\n{unquote(path, 'latin-1')}"
    signature = hmac.new(browser.headers[DEVICE].encode(), message.encode(), "sha256").hexdigest()
    return f"{address}{'&' if query else '?'}signature={expires}.{signature}"


def test_a_signature_opens_one_address_for_reading(shared_app, browser, files):
    stranger, address = shared_app.client(), signed(browser, f"{files}/a.txt")
    assert stranger.get(address).text == "a" and stranger.head(address).status_code == 200
    assert "attachment" in stranger.get(signed(browser, f"{files}/a.txt?download")).headers["content-disposition"]
    for other in (address.replace("a.txt", "b.txt"), address.replace("?", "?download&"), f"{address}&download"):
        assert stranger.get(other).status_code == 401
    assert stranger.put(signed(browser, f"{files}/c.txt"), content="c").status_code == 401
    with pytest.raises(InvalidStatus):
        shared_app.tab(signed(browser, "/api/ws").partition("?")[2], headers={})


def test_a_followed_link_to_a_missing_file_gets_a_page_and_a_program_gets_json(shared_app, browser, files):
    address, as_a_tab = signed(browser, f"{files}/c.txt"), {"Accept": "text/html"}
    page = shared_app.client().get(address, headers=as_a_tab)
    assert page.status_code == 404 and "<p>There is no such file." in page.text
    for answer in (shared_app.client().get(address), shared_app.http.get(f"{files}/c.txt", headers=as_a_tab)):
        assert answer.json()["error"]["code"] == "not_found"


@pytest.mark.parametrize("seconds", [-1, MAX_SIGNATURE_SECONDS + 600])
def test_a_signature_is_short_lived(shared_app, browser, files, seconds):
    assert shared_app.client().get(signed(browser, f"{files}/a.txt", seconds)).status_code == 401


def test_a_signature_ends_with_its_device_and_no_other(shared_app, browser, files):
    addresses = [signed(each, f"{files}/a.txt") for each in (browser, shared_app.device())]
    browser.post("/signout")
    assert [shared_app.client().get(address).status_code for address in addresses] == [401, 200]


def test_a_signature_outlasts_a_proxy_that_escapes_the_path_differently(shared_app, browser, files):
    assert shared_app.client().get(signed(browser, f"{files}/a.txt").replace("a.txt", "%61%2etxt")).text == "a"


def test_what_the_list_of_devices_shows_proves_nothing(shared_app, browser, files):
    [id] = [each["id"] for each in browser.get("/api/devices").json()["devices"] if each["current"]]
    forger = shared_app.client(**{DEVICE: id})
    assert forger.get(signed(forger, f"{files}/a.txt")).status_code == 401
    with pytest.raises(InvalidStatus):
        shared_app.tab(**as_device(forger))


@pytest.mark.parametrize("signature", ["", "1.", "9" * 5000, f"{'9' * 12}.{'0' * 64}", "%ff.%00"])
def test_a_broken_signature_is_refused_and_does_not_hinder_the_token(shared_app, files, signature):
    assert shared_app.client().get(f"{files}/a.txt?signature={signature}").status_code == 401
    assert shared_app.http.get(f"{files}/a.txt?signature={signature}").text == "a"


def test_a_socket_s_answer_does_not_repeat_the_secret(shared_app, browser):
    socket = shared_app.tab(**as_device(browser)).socket
    assert socket.subprotocol == "moorage" and browser.headers[DEVICE] not in str(socket.response.headers)
