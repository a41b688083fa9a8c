"""Runs `moorage` in a fork of a process that has already imported it, which saves seconds for each server.

The command is the real one from its `main` on. Tests of what it imports, and when, start it cold.
"""

import multiprocessing
import os
import sys
from contextlib import suppress

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(["tests.support.warmed"])


class WarmProcess:
    """As much of `subprocess.Popen` as the tests use."""

    def __init__(self, argv, *, cwd, env, log, prelude=""):
        self._fork = _forks.Process(target=_run, args=(argv, str(cwd), env, str(log), prelude))
        self._fork.start()
        self.pid = self._fork.pid

    def poll(self):
        return self._fork.exitcode

    def wait(self, seconds):
        self._fork.join(seconds)
        assert self.poll() is not None, f"still running after {seconds} s"
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        self._fork.kill()


def _run(argv, cwd, env, log, prelude):
    os.setsid()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    with open(log, "ab") as output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
    sys.argv = argv
    exec(prelude, {})

    from server.cli import main

    main()
