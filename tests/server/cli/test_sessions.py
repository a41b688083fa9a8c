"""`moorage sessions`, through `--url` from another home."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from tests.support.provider import Hold, Say, Think
from tests.support.waiting import wait


def test_sessions_are_listed_followed_stopped_and_shown(app, provider, session):
    elsewhere = app.env | {"MOORAGE_HOME": str(app.root / "other"), "MOORAGE_URL": app.url}
    provider.script([Think("Hm"), Say("So \x1b[2Jfar"), Hold(threading.Event())])
    session.send("prompt", text="Talk")
    followed = app.root / "followed.txt"
    followed.touch()
    follower = app.launch_command("sessions", "follow", session.id, stdout=followed, env=elsewhere)
    wait(lambda: "far" in followed.read_text(), 60)
    assert app.command("sessions", env=elsewhere).stdout.split()[:2] == [session.id, "working"]
    assert app.command("sessions", "stop", session.id, env=elsewhere).returncode == 0
    assert follower.wait(60) == 3
    shown = app.command("sessions", "show", session.id, env=elsewhere).stdout
    assert "So [2Jfar" in shown and "### Thinking" in shown and "<details>" not in shown
    assert json.loads(app.command("sessions", "--json", "--url", app.url).stdout)["outcome"] == "aborted"


def test_the_homes_token_goes_to_no_other_address(unstarted):
    (unstarted.home / "token").write_text(unstarted.env.pop("MOORAGE_TOKEN"))
    with Recorder() as other:
        ended = unstarted.command("sessions", "--url", f"{other.url}/moor/")
    assert ended.returncode == 2 and "not Moorage's" in ended.stderr
    assert other.path.startswith("/moor/api/sessions") and "Authorization" not in other.headers


class Recorder(HTTPServer):
    """Answers one request with a page of HTML."""

    def __init__(self):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.server.path, self.server.headers = self.path, self.headers
                self.send_error(404)

        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.handle_request, daemon=True).start()
