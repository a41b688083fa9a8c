"""A loopback service that Apprise's `json://` addresses reach."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.waiting import wait

SECRET = "s3cr3t-of-the-hook"


class Inbox:
    """Its path `/ok` takes messages, `/down` answers 500, and `/stuck` never answers."""

    def __init__(self):
        self.messages, self.stuck, self._closing = [], threading.Event(), threading.Event()
        inbox = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                message = json.loads(self.rfile.read(int(self.headers["content-length"])))
                if self.path.startswith("/stuck"):
                    inbox.stuck.set()
                    inbox._closing.wait()
                    return
                if self.path.startswith("/ok"):
                    inbox.messages.append(message)
                self.send_response(200 if self.path.startswith("/ok") else 500)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.port = self._server.server_port

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,)).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def url(self, path="ok"):
        return f"json://me:{SECRET}@127.0.0.1:{self.port}/{path}/{SECRET}?rto=600"

    def titles_until(self, title):
        """Messages keep their order, so one about a later session shows that none is still to come about others."""
        wait(lambda: any(message["title"] == title for message in self.messages))
        return [message["title"] for message in self.messages]
