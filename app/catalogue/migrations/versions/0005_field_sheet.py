"""Add field sheet rows, and the paths that locate a moved scan root."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    for name in ("former_path", "from_project"):
        op.add_column("roots", sa.Column(name, sa.String()))
    op.add_column(
        "deployments", sa.Column("is_new", sa.Boolean(), nullable=False, server_default="0")
    )
    op.create_table(
        "placements",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column(
            "station_id", sa.Integer(), sa.ForeignKey("stations.id"), nullable=False, index=True
        ),
        sa.Column("camera", sa.String(), nullable=False),
        *(sa.Column(name, sa.Double()) for name in ("latitude", "longitude")),
        *(sa.Column(name, sa.String()) for name in ("set_up", "retrieved")),
        sa.Column("downtime", sa.JSON(), nullable=False),
    )
