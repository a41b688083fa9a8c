"""Stands in for GitHub's API on a Unix socket, to which the real `gh` is sent. It refuses every request for git."""

import json
import tempfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from socketserver import ThreadingUnixStreamServer

TOKEN = "token-for-tests"
REPOSITORY = {"id": "R1", "name": "app", "owner": {"login": "team"}, "defaultBranchRef": {"name": "main"}}
URL = "https://github.example/team/app/pull/1"


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_GET(self):
        self.answer(401, {}, ("WWW-Authenticate", 'Basic realm="git"'))

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        query, opened = request["query"], self.server.opened
        if self.headers["Authorization"] != f"token {TOKEN}":
            return self.answer(401, {"message": "Bad credentials"})
        if "createPullRequest" in query:
            opened.append(request["variables"]["input"])
            data = {"createPullRequest": {"pullRequest": {"id": "P1", "url": URL}}}
        elif "pullRequests(" in query:
            nodes = [{"url": URL, "state": "OPEN", **each} for each in opened]
            data = {"repository": {"pullRequests": {"nodes": nodes}, "defaultBranchRef": {"name": "main"}}}
        elif "query RepositoryInfo" in query:
            data = {"repository": REPOSITORY}
        else:
            return self.answer(400, {"message": f"Not scripted: {query}"})
        return self.answer(200, {"data": data})

    def answer(self, status, body, *headers):
        self.send_response(status)
        content = json.dumps(body).encode()
        for name, value in (("Content-Type", "application/json"), ("Content-Length", len(content)), *headers):
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)


@contextmanager
def serving(server):
    server.opened = []
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    with server:
        yield server
        server.shutdown()


@contextmanager
def github():
    """Yields a folder for GH_CONFIG_DIR that is signed in to github.example, and the list of opened pull requests."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.yml").write_text(f"version: 1\nhttp_unix_socket: {folder}/api\n")
        Path(folder, "hosts.yml").write_text(f"github.example:\n  user: tester\n  oauth_token: {TOKEN}\n")
        with serving(ThreadingUnixStreamServer(f"{folder}/api", Handler)) as server:
            yield folder, server.opened


@contextmanager
def locked_remote():
    """Yields the address of a repository that wants a password, and takes none."""
    with serving(ThreadingHTTPServer(("127.0.0.1", 0), Handler)) as server:
        yield f"http://127.0.0.1:{server.server_port}/app.git"
