"""Reads and writes `ProjectSettings`, one row per value. A missing row means the default."""

from sqlalchemy import select
from sqlalchemy.dialects.sqlite import insert
from sqlalchemy.orm import Session

from app.catalogue.tables.project import Setting
from app.domain.settings import ProjectSettings
from app.domain.survey import IndependenceInterval, IndependenceRule


def get_project_id(session: Session) -> str:
    """Return the random id that the catalogue got when it was created. A copy has the same one."""
    return session.scalars(select(Setting.value).filter_by(name="project_id")).one()


def load_settings(session: Session) -> ProjectSettings:
    values = dict(session.execute(select(Setting.name, Setting.value)).all())
    return ProjectSettings(
        IndependenceInterval(
            values.get("interval_minutes", IndependenceInterval.minutes),
            IndependenceRule(values.get("interval_rule", IndependenceInterval.rule)),
        ),
        values.get("threshold", ProjectSettings.threshold),
    )


def store_settings(session: Session, settings: ProjectSettings) -> None:
    for name, value in {
        "interval_minutes": settings.independence.minutes,
        "interval_rule": settings.independence.rule,
        "threshold": settings.threshold,
    }.items():
        statement = insert(Setting).values(name=name, value=value)
        session.execute(statement.on_conflict_do_update(set_={"value": statement.excluded.value}))
