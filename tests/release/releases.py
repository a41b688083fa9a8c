"""What is kept of each release: a folder here that is named by its version."""

import json
import sqlite3
import tomllib
from contextlib import closing
from pathlib import Path

HERE = Path(__file__).parent
CHECKOUT = HERE.parents[1]
VERSION = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["version"]
RELEASES = sorted(path.parent for path in HERE.glob("*/surface.json"))

MADE_IN = "/tmp/moorage-release"
"""A home names its workspaces, so it is made in a place that is the same on every machine, and moved when opened."""
PROVIDER_URL = "http://models.invalid/v1"
"""A key is sealed for its provider's address, so that must never change. The scripted provider is its proxy."""
MACHINE = "desk"
NAMES_A_FOLDER = {
    "events": ["data"],
    "sessions": ["workspace", "summary"],
    "snapshots": ["state"],
    "records": ["value"],
    "workspaces": ["workspace"],
}


def with_stored_provider_alone(app):
    (app.home / "models.json").unlink()
    del app.env["MOORAGE_MODEL"], app.env["MOORAGE_TOKEN"]
    app.env |= {"HTTP_PROXY": app.provider.url, "MOORAGE_MACHINE": MACHINE}
    return app


def use_token(app, token):
    app.token = token
    app.http.headers["Authorization"] = f"Bearer {token}"


def read(release, name, root=MADE_IN):
    return json.loads((release / name).read_text().replace(MADE_IN, str(root)))


def move_files(home, root):
    for record in home.glob("worktrees/*.json"):
        record.write_text(record.read_text().replace(MADE_IN, str(root)))


def move(home, root):
    """Makes a released home's database speak of the folders under `root`."""
    with closing(sqlite3.connect(home / "moorage.db")) as database, database:
        for (table,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            for column in NAMES_A_FOLDER.get(table, ()):
                database.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (MADE_IN, str(root)))
