"""Adds the table of machines, and each session's machine to its row."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("sessions", sa.Column("machine", sa.Text))
    op.add_column("sessions", sa.Column("questions", sa.Integer, nullable=False, server_default="0"))
    op.create_index("sessions_by_questions", "sessions", ["questions"])
    _key_workspaces_by_machine()
    op.create_table(
        "waiting_commands",
        sa.Column("session", sa.Text, primary_key=True),
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("place", sa.BigInteger, nullable=False),
        sa.Column("command", sa.Text, nullable=False),
        sa.Column("is_taken", sa.Boolean, nullable=False),
    )
    op.create_table(
        "machines",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("home", sa.Text, nullable=False),
        sa.Column("epoch", sa.BigInteger, nullable=False),
        sa.Column("seen_at", sa.BigInteger, nullable=False),
        sa.Column("has_left", sa.Boolean, nullable=False),
        sa.Column("facts", sa.Text, nullable=False),
    )


def _key_workspaces_by_machine() -> None:
    """Makes the table anew, since SQLite cannot change a primary key."""
    op.execute("CREATE TABLE old_workspaces AS SELECT * FROM workspaces")
    op.drop_table("workspaces")
    op.create_table(
        "workspaces",
        sa.Column("workspace", sa.Text, primary_key=True),
        sa.Column("project", sa.Text, nullable=False),
        sa.Column("checkpoint", sa.Text),
        sa.Column("writers", sa.Text, nullable=False),
        sa.Column("machine", sa.Text, primary_key=True, server_default=""),
    )
    op.execute("INSERT INTO workspaces SELECT workspace, project, checkpoint, writers, '' FROM old_workspaces")
    op.drop_table("old_workspaces")
