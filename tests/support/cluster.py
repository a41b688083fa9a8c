"""Real machines on one real PostgreSQL and one real NATS."""

import os
import shutil
import signal
import socket
import subprocess
from contextlib import AsyncExitStack, ExitStack

from broker.cluster.options import ClusterOptions
from tests.support.harness import Harness
from tests.support.postgres import shared_postgres
from tests.support.server import Moorage
from tests.support.waiting import wait

KEY = "a key that all the machines have, 7c1d"


class Nats:
    """A NATS server on loopback. `start` after `stop` brings it back on the same port."""

    def __init__(self, folder, *arguments):
        self.log, self.arguments, self.process = folder / "nats.log", arguments, None
        self._reserved = socket.socket()  # Bound but not listening, so that nobody else is given the port.
        self._reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reserved.bind(("127.0.0.1", 0))
        self.port = self._reserved.getsockname()[1]
        self.url = f"nats://127.0.0.1:{self.port}"

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
        self._reserved.close()

    def start(self):
        program = shutil.which("nats-server", path=f"{os.environ['PATH']}:/usr/sbin")
        assert program, "These tests need the `nats-server` package."
        with self.log.open("wb") as log:
            command = [program, "-a", "127.0.0.1", "-p", str(self.port), *self.arguments]
            self.process = subprocess.Popen(command, stderr=log)
        wait(lambda: "Server is ready" in self.log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log.read_text()
        return self

    @property
    def pid(self):
        return self.process.pid

    def crash(self):
        self.stop(signal.SIGKILL)

    def stop(self, how=signal.SIGTERM):
        if self.process:
            self.process.send_signal(how)
            self.process.wait()
            self.process = None


class Machines:
    """Makes the machines of one cluster: brokers in the test's process, or real servers."""

    def __init__(self, root, provider, *nats_arguments, postgres=None):
        self._root, self._provider = root, provider
        self._servers, self._brokers = ExitStack(), AsyncExitStack()
        self.database_url = (postgres or shared_postgres()).new_database()
        self.nats = self._servers.enter_context(Nats(root, *nats_arguments))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._servers.close()

    async def close_brokers(self):
        await self._brokers.aclose()

    def harness(self, name, folder=None):
        """A broker that has yet to be started."""
        harness = Harness(self._folder(folder or name), self._provider)
        cluster = ClusterOptions((self.nats.url,), KEY)
        harness.options |= {"database_url": self.database_url, "machine": name, "cluster": cluster}
        self._brokers.push_async_callback(harness.close)
        return harness

    async def brokers(self, *names):
        started = [self.harness(name) for name in names]
        for harness in started:
            await harness.start()
        for harness in started:
            await harness.broker.cluster.refresh()
        return started

    def server(self, name):
        """A server that has yet to be started."""
        app = self._servers.enter_context(Moorage(self._folder(name), self._provider))
        app.env |= self.settings(name)
        return app

    def settings(self, name):
        return {
            "MOORAGE_DATABASE_URL": self.database_url,
            "MOORAGE_NATS_URL": self.nats.url,
            "MOORAGE_MACHINE": name,
            "MOORAGE_SECRETS_KEY": KEY,
        }

    def servers(self, *names):
        apps = [self.server(name) for name in names]
        for app in apps:
            app.launch()
        for app in apps:
            app.wait_until_up()
        return apps

    def _folder(self, name):
        (self._root / name).mkdir()
        return self._root / name
