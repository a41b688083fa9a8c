"""A real, throw-away PostgreSQL that listens only on a Unix socket in a folder of its own."""

import atexit
import functools
import itertools
import os
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import psycopg

USER = "moorage"
PASSWORD = "open-sesame"


@functools.cache
def shared_postgres():
    """One server for this test process, stopped when the process ends."""
    server = Postgres()
    atexit.register(server.remove)
    server.start()
    return server


class Postgres:
    def __init__(self):
        self.programs = _find_programs()
        # Not pytest's folder: a socket's path is limited to about 100 bytes, and another user must reach it.
        self.folder = Path(tempfile.mkdtemp(prefix="moorage-pg-", dir="/tmp"))
        self.socket = self.folder / ".s.PGSQL.5432"
        self._data = self.folder / "data"
        self._names = (f"test_{number}" for number in itertools.count())
        self._process = None
        self._account = {}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            shutil.chown(self.folder, "nobody")
            self._account = {"user": "nobody", "extra_groups": []}
        subprocess.run(
            [self.programs / "initdb", "-D", self._data, "-U", "admin", "-E", "UTF8", "--locale=C", "--no-sync"],
            check=True,
            capture_output=True,
            cwd=self.folder,
            **self._account,
        )
        (self._data / "pg_hba.conf").write_text("local all admin trust\nlocal all all password\n")

    def start(self):
        settings = ["listen_addresses=", "fsync=off", "shared_buffers=32MB", "dynamic_shared_memory_type=mmap"]
        log = self.folder / "log"
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                [self.programs / "postgres", "-D", self._data, "-k", self.folder, "-p", "5432"]
                + [f"--{setting}" for setting in settings],
                stdout=output,
                stderr=output,
                cwd=self.folder,
                **self._account,
            )
        deadline = time.monotonic() + 120
        while True:
            try:
                known = self.execute(f"SELECT 1 FROM pg_roles WHERE rolname = '{USER}'")
                break
            except psycopg.OperationalError:
                assert self._process.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.02)
        if not known:
            self.execute(f"CREATE ROLE {USER} LOGIN PASSWORD '{PASSWORD}'")

    @property
    def pid(self):
        return self._process.pid

    def stop(self, how=signal.SIGINT):
        """Ends every connection and shuts down; `start` brings the same data back."""
        if self._process:
            self._process.send_signal(how)
            self._process.wait(120)
            self._process = None

    def crash(self):
        """Ends at once, so that the next start must recover from the write-ahead log."""
        self.stop(signal.SIGQUIT)

    def restart(self):
        self.stop()
        self.start()

    def remove(self):
        self.stop()
        shutil.rmtree(self.folder)

    def new_database(self, encoding="UTF8"):
        """The URL of an empty database, for an owner who is no superuser."""
        name = next(self._names)
        self.execute(f"CREATE DATABASE {name} OWNER {USER} ENCODING '{encoding}' TEMPLATE template0")
        return f"postgresql://{USER}:{PASSWORD}@/{name}?host={self.folder}&port=5432"

    def drop_database(self, url):
        self.execute(f"DROP DATABASE {_name(url)} WITH (FORCE)")

    def drop_connections(self, url):
        """Ends every connection to one database, and waits until they are gone."""
        self.execute(f"SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = '{_name(url)}'")

    def execute(self, sql, url=None):
        """Runs SQL as the superuser, in the database of `url` if there is one, and returns any rows."""
        database = _name(url) if url else "postgres"
        with psycopg.connect(host=str(self.folder), port=5432, user="admin", dbname=database, autocommit=True) as admin:
            cursor = admin.execute(sql)
            return cursor.fetchall() if cursor.description else None


def _name(url):
    return psycopg.conninfo.conninfo_to_dict(url)["dbname"]


def _find_programs():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    initdb = debian[-1] if debian else shutil.which("initdb")
    assert initdb, "These tests need a PostgreSQL server's programs: install the `postgresql` package."
    return Path(initdb).resolve().parent
