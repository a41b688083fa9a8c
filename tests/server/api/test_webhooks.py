import socket

from tests.support.server import Session
from tests.support.webhooks import deliver, pull_request


def test_from_creating_a_webhook_behind_a_proxy_to_deleting_it(unstarted):
    unstarted.env["MOORAGE_PUBLIC_URL"] = "https://example.com/agent"
    app = unstarted.start()
    hook = app.http.post("/api/webhooks", json={"prompt": "Review", "events": ["pull_request"]}).json()
    path, sender = f"/api/webhooks/{hook['id']}", app.client(host="tunnel.example", origin="https://sender.example")
    assert hook["url"] == f"https://example.com/agent/hooks/{hook['id']}"
    assert hook["secret"] not in app.http.get("/api/webhooks").text
    assert not any(hook["secret"].encode() in file.read_bytes() for file in app.home.glob("*.*") if file.is_file())
    assert sender.get(f"/hooks/{hook['id']}").status_code == sender.post("/api/webhooks").status_code == 403

    sender.base_url = f"{app.url}/agent"
    assert deliver(sender, hook, b"{}", "ping", "ping").json() == {"session": None}
    answer = deliver(sender, hook, pull_request(body="x" * 200_000), event="pull_request")
    assert answer.status_code == 202
    Session(app, answer.json()["session"]).finished()

    # Neither request sends its body, so an answer shows that the server did not wait for it.
    for signature, status in (("", b"401"), ("sha256=" + "0" * 64, b"413")):
        with socket.create_connection(("127.0.0.1", app.port), 10) as connection:
            head = f"POST /hooks/{hook['id']} HTTP/1.1\r\nHost: a\r\nContent-Length: 2000000\r\n"
            connection.sendall(f"{head}X-Hub-Signature-256: {signature}\r\n\r\n".encode())
            assert connection.recv(100).split()[1] == status

    rotated = app.http.post(f"{path}/secret").json()
    assert deliver(sender, hook, b"1", "d2", "pull_request").json()["error"]["code"] == "unauthorized"
    changed = app.http.patch(path, json={"paused": True, "allows": ["memory"]}).json()
    assert (changed["prompt"], changed["sandbox"], changed["paused"]) == ("Review", hook["sandbox"], True)
    assert deliver(sender, rotated, b"1", "d2", "pull_request").status_code == 409
    app.http.patch(path, json={"paused": False, "runs_per_hour": 1})
    assert int(deliver(sender, rotated, b"1", "d2", "pull_request").headers["retry-after"]) > 0
    listed = app.get(f"{path}/deliveries")["deliveries"]
    assert [each["outcome"] for each in listed] == ["limited", "started", "ignored"]
    assert app.http.delete(path).status_code == 204
    assert deliver(sender, rotated, b"1").status_code == 404
