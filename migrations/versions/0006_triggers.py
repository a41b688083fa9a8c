"""Adds to each session's row the schedule or the webhook that it is a run of."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("sessions", sa.Column("started_by", sa.Text))
    op.create_index("sessions_by_trigger", "sessions", ["started_by", "archived", "active_at"])
