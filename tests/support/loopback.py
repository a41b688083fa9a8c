"""An HTTP server on loopback, in threads of the test's own process."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Answering(BaseHTTPRequestHandler):
    """Sends the status, the bytes and the headers that the server's `answer(request)` gives."""

    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        status, data, headers = self.server.answer(self)
        self.send_response(status)
        for name, value in ({"content-length": len(data)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    do_POST = do_GET

    def log_message(self, *arguments):
        pass


class Loopback(ThreadingHTTPServer):
    """It serves inside a `with` block."""

    def __init__(self, handler=Answering):
        super().__init__(("127.0.0.1", 0), handler)
        self.port = self.server_port

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.stop()

    def stop(self):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A client hangs up whenever it likes."""
