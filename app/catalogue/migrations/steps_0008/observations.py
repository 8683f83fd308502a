"""Add the flags of observations, and the fields that a project defines for them."""

import sqlalchemy as sa
from alembic import op


def upgrade() -> None:
    for column in (
        sa.Column("is_starred", sa.Boolean(), nullable=False, server_default=sa.false()),
        sa.Column("needs_second_opinion", sa.Boolean(), nullable=False, server_default=sa.false()),
        sa.Column("field_values", sa.JSON(), nullable=False, server_default="{}"),
        sa.Column("utc_offset_seconds", sa.Integer()),
    ):
        op.add_column("observations", column)
    op.create_table(
        "observation_fields",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("value_type", sa.String(), nullable=False),
        sa.Column("choices", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_observation_fields"),
        sa.UniqueConstraint("name", name="uq_observation_fields_name"),
    )
