"""Add the crop embeddings, and the imported models whose species each model includes."""

import sqlalchemy as sa
from alembic import op


def upgrade() -> None:
    op.create_table(
        "crop_embeddings",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column(
            "detection_id",
            sa.Integer(),
            sa.ForeignKey("detections.id", ondelete="CASCADE"),
            nullable=False,
            index=True,
            unique=True,
        ),
        sa.Column("embedder", sa.String(), nullable=False),
        sa.Column("vector", sa.LargeBinary(), nullable=False),
    )
    op.add_column("models", sa.Column("sources", sa.JSON()))
    op.execute(
        "UPDATE models SET reports ="
        " replace(reports, '\"Found and named ', '\"Among the examples alone, it recognised ')"
    )
    # An imported model has no reports. Neither has one from before revision 0003, which also has no
    # `made_at`; it is taken as imported if the project has no box of one of its species.
    op.execute(
        "UPDATE models SET sources = json_array(id)"
        " WHERE file IS NOT NULL AND coalesce(reports, 'null') = 'null'"
        " AND (made_at IS NOT NULL OR EXISTS ("
        "  SELECT 1 FROM model_species WHERE model_id = models.id AND species_id IS NOT NULL"
        "  AND NOT EXISTS (SELECT 1 FROM decisions WHERE species_id = model_species.species_id)))"
    )
