"""Add negative labels: images that are blank, or do not contain a species."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "denials",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("image_id", sa.Integer(), sa.ForeignKey("images.id"), nullable=False, index=True),
        sa.Column("species_id", sa.Integer(), sa.ForeignKey("species.id"), index=True),
    )
