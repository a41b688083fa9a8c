"""Lets a draft have several rows. One that is stored becomes its own first part."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    # The table is made anew, since SQLite cannot change a primary key.
    op.execute("CREATE TABLE old_drafts AS SELECT * FROM drafts")
    op.drop_table("drafts")
    op.create_table(
        "drafts",
        sa.Column("session", sa.Text, primary_key=True),
        sa.Column("place", sa.BigInteger, primary_key=True),
        sa.Column("data", sa.Text, nullable=False),
    )
    op.execute("INSERT INTO drafts SELECT session, 0, data FROM old_drafts")
    op.drop_table("old_drafts")
