"""Breaks the parts of a cluster, several at a time, and brings each back."""

import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import httpx2

from broker.store.machines import LEASE
from tests.support.waiting import wait

PAST_THE_LEASE = LEASE.total_seconds() + 6
MOST_AT_ONCE = 3


class Faults:
    def __init__(self, apps, links, servers, dice, *, long_share):
        """`links` has the relays by name, and `servers` NATS and PostgreSQL. A long fault outlasts the lease."""
        self.counts, self.failed_starts = Counter(), []
        self._apps, self._dice, self._long_share = apps, dice, long_share
        self._open = {}
        self._kinds = {
            "kills": (5, {app: partial(_kill, dice, app) for app in apps}),
            "freezes": (3, {app: partial(_freeze, app) for app in apps}),
            **{
                f"{name} links {how}": (2, {link: partial(fault, link) for link in relays})
                for name, relays in links.items()
                for how, fault in (("cut", _cut), ("stalled", partial(_stall, dice)))
            },
            **{f"{name} restarts": (1.5, {it: partial(_restart, dice, it)}) for name, it in servers.items()},
        }
        self._threads = ThreadPoolExecutor(MOST_AT_ONCE)

    def add_one(self):
        """Starts a fault of a part that has none now. Every kind comes once before any comes twice."""
        while len(self._open) >= MOST_AT_ONCE:
            self.pass_time(0.1)
        possible = [kind for kind in self._kinds if self._whole_parts(kind)]
        possible = [kind for kind in possible if not self.counts[kind]] or possible
        [kind] = self._dice.choices(possible, [self._kinds[kind][0] for kind in possible])
        part, seconds = self._dice.choice(self._whole_parts(kind)), self._dice.choice([0, 0.3, 1, 3])
        # One long fault at a time, and none of what all machines need, so that there is work to disturb.
        has_long = any(is_long for _, is_long in self._open.values())
        is_long = self._dice.random() < self._long_share * (3 if kind == "freezes" else 1)
        if is_long := is_long and not has_long and kind != "PostgreSQL restarts":
            seconds = PAST_THE_LEASE
        self.counts.update([kind, "faults", *[f"{kind} past the lease"] * is_long])
        self._open[part] = self._threads.submit(self._kinds[kind][1][part], seconds), is_long

    def pass_time(self, seconds):
        """Meanwhile it starts again each machine that has ended by itself, as a service manager would."""
        deadline = time.monotonic() + seconds
        while True:
            for part in [part for part, (fault, _) in self._open.items() if fault.done()]:
                self._open.pop(part)[0].result()
            for app in self._apps:
                if app not in self._open and app.process.poll() is not None:
                    self.failed_starts.append(app.log.read_text().splitlines()[-1])
                    app.launch()
            if time.monotonic() > deadline:
                return
            time.sleep(0.2)

    def end(self):
        self._threads.shutdown()

    def _whole_parts(self, kind):
        return [part for part in self._kinds[kind][1] if part not in self._open]


def _kill(dice, app, seconds):
    """Mostly the machine gets to start before its next fault."""
    app.crash()
    time.sleep(seconds)
    app.launch()
    if dice.random() < 0.8:
        wait(lambda: app.process.poll() is not None or _answers(app), 120)


def _answers(app):
    with suppress(httpx2.TransportError):
        return app.http.get("/healthz")


def _freeze(app, seconds):
    app.process.send_signal(signal.SIGSTOP)
    time.sleep(seconds + 0.3)
    app.process.send_signal(signal.SIGCONT)


def _cut(link, seconds):
    link.cut()
    time.sleep(seconds)
    link.mend()


def _stall(dice, link, seconds):
    """What was on its way arrives late, or never."""
    link.stall()
    time.sleep(seconds + 0.3)
    if dice.random() < 0.5:
        link.cut()
    link.mend()


def _restart(dice, server, seconds):
    dice.choice([server.crash, server.stop])()
    time.sleep(seconds)
    server.start()
