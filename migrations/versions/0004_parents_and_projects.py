"""Adds each session's parent and project to its row."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("sessions", sa.Column("parent", sa.Text))
    op.add_column("sessions", sa.Column("project", sa.Text))
    op.create_index("sessions_by_parent", "sessions", ["parent"])
    op.execute("UPDATE sessions SET project = workspace")
