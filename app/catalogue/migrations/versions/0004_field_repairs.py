"""Add clock offsets and skipped paths, and allow scan roots to share a path for relinking."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column(
        "deployments", sa.Column("clock_offset", sa.Integer(), nullable=False, server_default="0")
    )
    with op.batch_alter_table("roots") as table:
        table.drop_constraint("uq_roots_path", type_="unique")
    op.create_table(
        "skips",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("root_id", sa.Integer(), sa.ForeignKey("roots.id"), nullable=False, index=True),
        sa.Column("path", sa.String(), nullable=False),
        sa.Column("reason", sa.String(), nullable=False),
    )
