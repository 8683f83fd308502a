"""Add editable deployments, privacy labels, the undo history, and classification by burst."""

from alembic import op

from app.catalogue.migrations.steps_0007 import (
    crop_embeddings,
    deployments,
    observations,
    privacy,
    project_state,
    timestamps,
)

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    for step in (deployments, timestamps, privacy, project_state, crop_embeddings, observations):
        step.upgrade()
    # The index has new fields, and is rebuilt when the project is opened.
    op.execute("DELETE FROM sheets")
