"""The catalogue's ORM classes. Every schema change needs a migration.

Attribute names must equal column names, which `History` relies on. Class names may differ from
table names.
"""

# A foreign key names its table, so all tables must be in `Base.metadata` before any is used.
from app.catalogue.tables import (  # noqa: F401
    annotations,
    deployments,
    detections,
    effort,
    files,
    index,
    models,
    observations,
    privacy,
    project,
)
