"""What the person who runs a cluster does to it: checks, backups and upgrades."""

import asyncio
import shutil

import pytest

from broker.errors import StartupError
from broker.store import backup
from broker.store.database import schema
from broker.store.opening import choose_database
from tests.support.provider import Say
from tests.support.server import data_of
from tests.support.webhooks import Hook

NEXT_MIGRATION = """
import sqlalchemy as sa
from alembic import op

revision, down_revision = "9999", "{last}"


def upgrade():
    for table in ("sessions", "events", "records", "machines"):
        op.add_column(table, sa.Column("berth", sa.Integer, nullable=False, server_default="0"))
    op.create_index("sessions_by_berth", "sessions", ["berth"])
    op.create_table("berths", sa.Column("id", sa.Integer, primary_key=True))
"""


def test_the_commands_work_beside_the_machines_and_take_no_name(machines, provider):
    desk, attic = machines.servers("desk", "attic")
    session = desk.session()
    desk.http.put("/api/secrets/TIDE_KEY", json={"value": "a value for every machine"}).raise_for_status()
    assert "attic (" in desk.command("doctor").stdout
    attic.stop()
    found = attic.command("doctor")
    assert found.returncode == 0 and "ok    NATS" in found.stdout and ") is online" in found.stdout, found
    new = machines.server("shed")
    del new.env["MOORAGE_TOKEN"]
    assert new.command("token", "--plain").stdout.strip() == desk.token
    provider.script(Say("On my own."))
    assert attic.command("run", "--standalone", "Hello").stdout.strip() == "On my own."
    assert "TIDE_KEY" in provider.requests[-1].text

    machines.nats.stop()
    found = desk.command("doctor", env=desk.env | {"MOORAGE_SECRETS_KEY": "x" * 32})
    assert found.returncode == 1 and "MOORAGE_SECRETS_KEY is not the one" in found.stdout
    found = desk.command("doctor")
    assert found.returncode == 1 and "FAIL  NATS" in found.stdout and "warn  Machines" in found.stdout
    assert data_of("turn_ended", session.ask("Still yours?"))[0]["reason"] == "done"


async def test_a_restored_home_neither_fences_its_original_nor_pauses_what_the_others_do(machines, tmp_path):
    desk, attic = await machines.brokers("desk", "attic")
    session, hook = await desk.session(), await Hook.add(attic)
    copy = machines.harness("desk", "copy")
    await asyncio.to_thread(backup.back_up, desk.home, machines.database_url, tmp_path / "desk.tar.gz")
    await asyncio.to_thread(backup.restore, copy.home, tmp_path / "desk.tar.gz")
    with pytest.raises(StartupError, match="from a backup, and desk is online"):
        await copy.start()
    await session.ask("Still yours?")

    await desk.stop()
    await copy.start()
    assert (await copy.broker.update(session.id, title="Back")).title == "Back"
    assert await hook.deliver() and not backup.is_newly_restored(copy.home)


async def test_machines_work_on_through_a_migration_that_only_adds_but_must_be_upgraded_to_start(machines, tmp_path):
    desk, attic = await machines.brokers("desk", "attic")
    sessions = [await each.session() for each in (desk, attic)]
    history = shutil.copytree(schema.HISTORY, tmp_path / "history")
    (history / "versions/9999_berths.py").write_text(NEXT_MIGRATION.format(last=schema.revisions(history)[-1]))

    def upgrade():
        database = choose_database(tmp_path, machines.database_url, "shed")
        with database.connect_writer() as connection, database.joining(connection):
            schema.migrate(database, connection, history)
        database.engine.dispose()

    async def work(session):
        for _ in range(3):
            await session.ask("The tide")

    await asyncio.gather(asyncio.to_thread(upgrade), *map(work, sessions))
    await (await attic.session()).ask("The tide")
    assert len((await desk.broker.queries.search("tide", limit=9)).sessions) == 3
    with pytest.raises(StartupError, match=r"from a newer release .* Upgrade Moorage"):
        await attic.restart()
