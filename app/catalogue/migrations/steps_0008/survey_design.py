"""Add the covariates of field sheet rows, and named seasons."""

import sqlalchemy as sa
from alembic import op


def upgrade() -> None:
    op.add_column(
        "placements", sa.Column("covariates", sa.JSON(), nullable=False, server_default="{}")
    )
    op.create_table(
        "seasons",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("first_day", sa.Date(), nullable=False),
        sa.Column("last_day", sa.Date(), nullable=False),
    )
