"""The saved analysis settings, which are the defaults of the window and of every command."""

from types import EllipsisType

from app.catalogue.settings import load_settings, store_settings
from app.domain.settings import ProjectSettings
from app.domain.survey import IndependenceInterval, IndependenceRule
from app.workflows.project.lifecycle import Project, wrap_query

get_settings = wrap_query(load_settings)


def resolve_independence(
    project: Project, interval_minutes: int | None, rule: IndependenceRule | None
) -> IndependenceInterval:
    """Return the saved interval, overridden by `interval_minutes` and `rule` unless None."""
    saved = get_settings(project).independence
    return IndependenceInterval(
        saved.minutes if interval_minutes is None else interval_minutes, rule or saved.rule
    )


def update_settings(
    project: Project,
    *,
    interval_minutes: int | None = None,
    rule: IndependenceRule | None = None,
    threshold: float | EllipsisType | None = ...,
) -> ProjectSettings:
    """Save the given values and return all settings. `threshold=None` selects each model's own."""
    saved = get_settings(project)
    settings = ProjectSettings(
        resolve_independence(project, interval_minutes, rule),
        saved.threshold if isinstance(threshold, EllipsisType) else threshold,
    )
    if settings != saved:
        with project.catalogue.begin_write() as session:
            store_settings(session, settings)
    return settings
