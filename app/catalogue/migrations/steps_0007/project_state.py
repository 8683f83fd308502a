"""Store the project's settings and its undo history."""

import sqlalchemy as sa
from alembic import op


def upgrade() -> None:
    op.create_table(
        "settings",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("value", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_settings"),
        sa.UniqueConstraint("name", name="uq_settings_name"),
    )
    op.execute(
        "INSERT INTO settings (name, value) VALUES ('project_id', json_quote(hex(randomblob(16))))"
    )
    op.create_table(
        "edits",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("title", sa.String(), nullable=False),
        sa.Column("made_at", sa.DateTime(), nullable=False),
        sa.Column("is_undone", sa.Boolean(), nullable=False),
        sa.Column("table_names", sa.JSON(), nullable=False),
        sa.Column("byte_count", sa.Integer(), nullable=False),
        sa.Column("affects_boxes", sa.Boolean(), nullable=False),
        sa.Column("image_count", sa.Integer(), nullable=False),
        sa.Column("image_ids", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_edits"),
    )
    op.create_table(
        "edit_batches",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("edit_id", sa.Integer(), nullable=False),
        sa.Column("table_name", sa.String(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["edit_id"], ["edits.id"], name="fk_edit_batches_edit_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_edit_batches"),
    )
    op.create_index("ix_edit_batches_edit_id", "edit_batches", ["edit_id"])
