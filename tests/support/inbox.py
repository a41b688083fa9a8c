"""A loopback service that Apprise's `json://` addresses reach."""

import json
import threading

from tests.support.loopback import Loopback
from tests.support.waiting import wait

SECRET = "s3cr3t-of-the-hook"


class Inbox(Loopback):
    """Its path `/ok` takes messages, `/down` answers 500, and `/stuck` answers only at the end."""

    def __init__(self):
        super().__init__()
        self.messages, self.stuck, self._closing = [], threading.Event(), threading.Event()

    def answer(self, request):
        if request.path.startswith("/ok"):
            self.messages.append(json.loads(request.body))
            return 200, b"", {}
        if request.path.startswith("/stuck"):
            self.stuck.set()
            self._closing.wait()
        return 500, b"", {}

    def stop(self):
        self._closing.set()
        super().stop()

    def address(self, path="ok"):
        return f"json://me:{SECRET}@127.0.0.1:{self.port}/{path}/{SECRET}?rto=600"

    def titles_until(self, title):
        """Messages keep their order, so one about a later session shows that none is still to come about others."""
        wait(lambda: any(message["title"] == title for message in self.messages))
        return [message["title"] for message in self.messages]
