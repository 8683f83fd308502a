"""Add review links, scientific names, model metadata, the predictions table and the index."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column(
        "species", sa.Column("scientific_name", sa.String(), nullable=False, server_default="")
    )
    op.add_column("models", sa.Column("made_at", sa.DateTime()))
    op.add_column("models", sa.Column("reports", sa.JSON()))
    op.add_column("models", sa.Column("supports", sa.JSON()))
    with op.batch_alter_table("decisions") as table:
        for column, target in (("detection_id", "detections"), ("denied_species_id", "species")):
            key = sa.ForeignKey(f"{target}.id", name=f"fk_decisions_{column}")
            table.add_column(sa.Column(column, sa.Integer(), key))
            table.create_index(f"ix_decisions_{column}", [column])
    with op.batch_alter_table("model_species") as table:
        table.alter_column("species_id", existing_type=sa.Integer(), nullable=True)
    op.create_table(
        "sheets",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("version", sa.Integer(), nullable=False),
        *(
            sa.Column(name, sa.LargeBinary(), nullable=False)
            for name in ("frames", "boxes", "looks")
        ),
    )
    _split_species_predictions()


def _split_species_predictions() -> None:
    op.create_table(
        "names",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("output_id", sa.Integer(), nullable=False),
        sa.Column("score", sa.Double(), nullable=False),
        sa.Column("is_accepted", sa.Boolean(), nullable=False),
    )
    op.execute(
        "INSERT INTO names SELECT d.id, o.id, d.species_score, d.is_named FROM detections d"
        " JOIN findings f ON f.id = d.finding_id JOIN model_species o"
        " ON o.model_id = f.namer_id AND o.species_id = d.nearest_species_id"
    )
    with op.batch_alter_table("detections") as table:
        table.drop_index("ix_detections_nearest_species_id")
        for column in ("nearest_species_id", "species_score", "is_named"):
            table.drop_column(column)
    with op.batch_alter_table("findings") as table:
        table.drop_index("ix_findings_namer_id")
        table.drop_column("namer_id")
