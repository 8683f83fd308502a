"""Add the answers for bursts."""

import sqlalchemy as sa
from alembic import op


def upgrade() -> None:
    text_names = ("sex", "life_stage", "behaviour", "individual", "notes", "reviewer")
    op.create_table(
        "observations",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("image_id", sa.Integer(), nullable=False, index=True),
        sa.Column("kind", sa.String(), nullable=False),
        sa.Column("species_id", sa.Integer(), index=True),
        sa.Column("is_present", sa.Boolean(), nullable=False),
        sa.Column("answered_at", sa.DateTime(), nullable=False),
        sa.Column("model_probability", sa.Double()),
        sa.Column("count", sa.Integer()),
        *(sa.Column(name, sa.String(), nullable=False) for name in text_names),
        sa.PrimaryKeyConstraint("id", name="pk_observations"),
        sa.ForeignKeyConstraint(["image_id"], ["images.id"], "fk_observations_image_id"),
        sa.ForeignKeyConstraint(["species_id"], ["species.id"], "fk_observations_species_id"),
    )
    op.create_table(
        "observed_images",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("observation_id", sa.Integer(), nullable=False, index=True),
        sa.Column("image_id", sa.Integer(), nullable=False, index=True),
        sa.PrimaryKeyConstraint("id", name="pk_observed_images"),
        sa.ForeignKeyConstraint(
            ["observation_id"], ["observations.id"], "fk_observed_images_observation_id"
        ),
        sa.ForeignKeyConstraint(["image_id"], ["images.id"], "fk_observed_images_image_id"),
    )
