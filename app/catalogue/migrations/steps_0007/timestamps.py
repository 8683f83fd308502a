"""Add the corrected timestamps of single images, and the files that await a scan."""

import sqlalchemy as sa
from alembic import op


def upgrade() -> None:
    op.create_table(
        "image_timestamps",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("image_id", sa.Integer(), sa.ForeignKey("images.id"), nullable=False),
        sa.Column("seconds", sa.Integer(), nullable=False),
        sa.Column("name_seconds", sa.Integer()),
    )
    op.create_index("ix_image_timestamps_image_id", "image_timestamps", ["image_id"], unique=True)
    root_key = sa.ForeignKey("roots.id", ondelete="CASCADE")
    op.create_table(
        "pending_directories",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("root_id", sa.Integer(), root_key, nullable=False, index=True),
        sa.Column("path", sa.String(), nullable=False),
        sa.Column("files", sa.JSON(), nullable=False),
    )
