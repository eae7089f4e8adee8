"""Makes the table of notes."""

from alembic import op
from sqlalchemy import Column, Integer, Text

revision = "first"
down_revision = None


def upgrade() -> None:
    op.create_table("notes", Column("id", Integer, primary_key=True), Column("body", Text))
