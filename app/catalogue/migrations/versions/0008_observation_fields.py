"""Add the flags and project-defined fields of observations."""

from app.catalogue.migrations.steps_0008 import observations, survey_design

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    for step in (observations, survey_design):
        step.upgrade()
