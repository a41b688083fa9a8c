"""Which kinds of event and of record a home lacks. The kinds of record are read from the calls that use them."""

import ast
import re
import sqlite3
from contextlib import closing, suppress
from importlib import import_module

from broker.protocol.events import STORED
from tests.release.releases import CHECKOUT

METHODS = {"record", "records", "put_record", "swap_record", "update_record", "delete_records"}
LEFT_OUT = {
    "They last only while some work is under way": (
        *("arriving", "erasing", "purge", "sign_in_lock", "unindexed", "unindexed_outputs"),
        *("in_old_copies", "pending_write", "webhook_due"),
    ),
    "They last only while a browser is open": ("browser_tabs", "steel_sessions"),
    "Only several machines have them": (
        *("cluster", "forgotten_machines", "given_up", "migrated", "shared_file", "ticket", "token"),
    ),
}


def missing_from(home):
    events = STORED.keys() - _select(home, "SELECT type FROM events")
    return sorted(events) + sorted(record_kinds().difference(records_in(home), *LEFT_OUT.values()))


def records_in(home):
    return set(map(_without_id, _select(home, "SELECT kind FROM records")))


def record_kinds():
    kinds = set()
    for path in (path for package in ("broker", "server", "tools") for path in (CHECKOUT / package).rglob("*.py")):
        if "record" not in (source := path.read_text()):
            continue
        for argument in filter(None, map(_kind_argument, ast.walk(ast.parse(source)))):
            module = import_module(".".join(path.relative_to(CHECKOUT).with_suffix("").parts))
            with suppress(NameError):  # A caller passes it, and has its own call.
                kind = eval(f"[{ast.unparse(argument)}][0]", vars(module) | {"id": ""})
                kinds |= {_without_id(kind)} if isinstance(kind, str) else set()
    return kinds


def _select(home, query):
    with closing(sqlite3.connect(home / "moorage.db")) as database:
        return {value for (value,) in database.execute(query)}


def _kind_argument(node):
    match node:
        case ast.Call(ast.Attribute(ast.Name("records"), "put" | "swap"), [_, kind, *_]):
            return kind
        case ast.Call(ast.Attribute(attr=method), [kind, *_]) if method in METHODS:
            return None if isinstance(kind, ast.Lambda) else kind
    return None


def _without_id(kind):
    return re.split("[ :@]", kind)[0]
