"""Runs the storm on three machines: they are killed, frozen and cut off, and NATS and PostgreSQL restart.

python -m tests.crash.machines --faults 200 --seed 1
"""

import argparse
import random
import re
import tempfile
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx2

from tests.crash.faults import Faults
from tests.crash.storm import WIRES, Crowd, Model, furnish, report
from tests.support.cluster import Machines
from tests.support.postgres import Postgres
from tests.support.provider import Provider
from tests.support.relay import Relay
from tests.support.server import TOKEN, Session
from tests.support.waiting import wait

NAMES = ("desk", "attic", "shed")
ANSWER_SECONDS = 8
NO_DATABASE = re.compile(r"moorage: The database (is unavailable|of MOORAGE_DATABASE_URL cannot be opened)")


class AnyMachine:
    """Looks like one server, and sends each request to a machine that it picks at random."""

    token = TOKEN

    def __init__(self, apps, dice):
        self.apps, self.dice, self.workspace, self.errors = apps, dice, apps[0].workspace, []
        self.http = self.client(Authorization=f"Bearer {TOKEN}")

    @property
    def port(self):
        return self.dice.choice(self.apps).port

    def get(self, path, **query):
        return self.dice.choice(self.apps).get(path, **query)

    def client(self, **headers):
        return Client(self, [app.client(**headers) for app in self.apps])


class Client:
    def __init__(self, cluster, clients):
        self.cluster, self.clients = cluster, clients

    def post(self, path, **options):
        """Takes 503 for no answer: the request may or may not have acted."""
        answer = self.cluster.dice.choice(self.clients).post(path, timeout=ANSWER_SECONDS, **options)
        if answer.is_server_error:
            self.cluster.errors += [f"{path} got {answer.status_code}: {answer.text}"] * (answer.status_code != 503)
            raise httpx2.TransportError(answer.text)
        return answer


def start_machine(machines, postgres, name, links, cleanup):
    """Starts a machine that reaches NATS and PostgreSQL through relays of its own."""
    app = machines.server(name)
    to_nats, to_database = (cleanup.enter_context(Relay(target)) for target in (machines.nats.port, postgres.socket))
    links["NATS"].append(to_nats)
    links["PostgreSQL"].append(to_database)
    app.env |= {
        "MOORAGE_NATS_URL": f"nats://127.0.0.1:{to_nats.port}",
        "MOORAGE_DATABASE_URL": f"{machines.database_url.partition('?')[0]}?host=127.0.0.1&port={to_database.port}",
    }
    for marks in ("effects", "hooked", "checks"):  # One file for all, so that what two machines both do shows.
        (app.workspace / marks).symlink_to(app.root.parent / marks)
    furnish(app)
    app.launch()
    return app


def are_all_back(apps):
    with suppress(httpx2.TransportError):
        answers = [app.http.get("/api/machines") for app in apps]
        seen = [each for answer in answers if answer.is_success for each in answer.json()["machines"]]
        return sum(each["online"] and each["has_nats"] for each in seen) == len(apps) ** 2


def storm(root, *, faults, seed, sessions=3, wires=WIRES, gap=2.5, long_share=0.06):
    """Returns the violations, and counts of what was exercised. `gap` is the mean time between two faults."""
    dice, postgres, links = random.Random(seed), Postgres(), {"NATS": [], "PostgreSQL": []}
    with Provider() as provider, ExitStack() as cleanup:
        cleanup.callback(postgres.remove)
        postgres.start()
        machines = cleanup.enter_context(Machines(root, provider, postgres=postgres))
        provider.otherwise = model = Model(random.Random(dice.random()), root / "effects")
        apps = [start_machine(machines, postgres, name, links, cleanup) for name in NAMES]
        model.places = [{"machine": app.root.name, "workspace": str(app.workspace)} for app in apps]
        wait(lambda: are_all_back(apps), 120)
        cluster, places = AnyMachine(apps, random.Random(dice.random())), {}
        for index in range(sessions):
            app = apps[index % len(apps)]
            places[Session(cluster, app.session(model=f"{wires[index % len(wires)]}/m").id)] = app.workspace
        crowd = cleanup.enter_context(Crowd(cluster, places, dice))

        servers = {"NATS": machines.nats, "PostgreSQL": postgres}
        breaker = Faults(apps, links, servers, random.Random(dice.random()), long_share=long_share)
        cleanup.callback(breaker.end)
        wait(lambda: provider.requests, 120)
        for _ in range(faults):
            breaker.pass_time(dice.random() * 2 * gap)
            breaker.add_one()
        model.winding_down = True
        breaker.end()
        wait(lambda: breaker.pass_time(0) or are_all_back(apps), 120)

        counts = breaker.counts + Counter(requests=len(provider.requests), failed_starts=len(breaker.failed_starts))
        violations = [*crowd.audit(provider, apps, counts), *cluster.errors]
        violations += [f"a machine ended: {line}" for line in breaker.failed_starts if not NO_DATABASE.match(line)]
        return violations, counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--sessions", type=int, default=3)
    root = Path(tempfile.mkdtemp(prefix="moorage-storm-"))
    report(root, *storm(root, **vars(parser.parse_args())))


if __name__ == "__main__":
    main()
