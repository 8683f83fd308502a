"""Make privacy independent of the current results, and prune the superseded ones."""

import sqlalchemy as sa
from alembic import op

from app.domain.people import is_person


def upgrade() -> None:
    _create_tables()
    _mark_imports()
    _record_privacy_evidence()
    _prune_superseded_inferences()


def _create_tables() -> None:
    op.add_column(
        "findings", sa.Column("is_pinned", sa.Boolean, nullable=False, server_default="0")
    )
    op.create_table(
        "detection_imports",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("model_id", sa.Integer, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_detection_imports"),
        sa.ForeignKeyConstraint(["model_id"], ["models.id"], name="fk_detection_imports_model_id"),
    )
    op.create_index("ix_detection_imports_model_id", "detection_imports", ["model_id"], unique=True)
    op.create_table(
        "privacy_labels",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("image_id", sa.Integer, nullable=False),
        sa.Column("has_person_label", sa.Boolean, nullable=False),
        sa.Column("decision", sa.Boolean),
        sa.PrimaryKeyConstraint("id", name="pk_privacy_labels"),
        sa.ForeignKeyConstraint(["image_id"], ["images.id"], name="fk_privacy_labels_image_id"),
    )
    op.create_index("ix_privacy_labels_image_id", "privacy_labels", ["image_id"], unique=True)


def _mark_imports() -> None:
    # Trained models have a file, and a base model is named after its architecture and digest.
    op.execute(
        """INSERT INTO detection_imports (model_id) SELECT id FROM models
        WHERE file IS NULL AND name != architecture || '-base-' || substr(digest, 1, 8)"""
    )


def _record_privacy_evidence() -> None:
    species = op.get_bind().execute(sa.text("SELECT id, name, scientific_name FROM species"))
    species_ids = ", ".join(str(species_id) for species_id, *names in species if is_person(*names))
    op.execute(
        f"""INSERT INTO privacy_labels (image_id, has_person_label)
        SELECT DISTINCT image_id, 1 FROM decisions
        WHERE kind = 'person' OR species_id IN ({species_ids})"""
    )
    op.execute(
        f"""UPDATE findings SET person_score = 1 WHERE id IN (
            SELECT finding_id FROM model_species
            JOIN names ON output_id = model_species.id JOIN detections ON detections.id = names.id
            WHERE is_accepted AND species_id IN ({species_ids}))"""
    )
    op.execute(
        """UPDATE findings SET person_score = superseded.person_score
        FROM (SELECT image_id, max(person_score) AS person_score FROM findings
            WHERE NOT is_current GROUP BY image_id) AS superseded
        WHERE findings.image_id = superseded.image_id AND is_current
            AND findings.person_score < superseded.person_score"""
    )


def _prune_superseded_inferences() -> None:
    op.execute(
        """UPDATE findings SET is_pinned = 1 WHERE id IN (
            SELECT finding_id FROM decisions JOIN detections ON detections.id = detection_id)"""
    )
    inference_ids = """SELECT id FROM findings WHERE NOT is_current AND NOT is_pinned
        AND model_id NOT IN (SELECT model_id FROM detection_imports)"""
    detection_ids = f"SELECT id FROM detections WHERE finding_id IN ({inference_ids})"
    # Foreign keys are off during a migration, so nothing cascades.
    op.execute(f"DELETE FROM names WHERE id IN ({detection_ids})")
    op.execute(f"DELETE FROM embeddings WHERE detection_id IN ({detection_ids})")
    op.execute(f"DELETE FROM detections WHERE finding_id IN ({inference_ids})")
    op.execute(f"DELETE FROM findings WHERE id IN ({inference_ids})")
