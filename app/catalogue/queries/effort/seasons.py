"""Queries on the named seasons. Names are compared ignoring case and spacing."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.catalogue.tables.effort import SeasonRow
from app.domain.survey import NamedSeason
from app.domain.text import make_name_key, normalize_name
from app.errors import UserError

MAX_NAME_LENGTH = 60


def list_seasons(session: Session) -> list[NamedSeason]:
    query = select(SeasonRow).order_by(SeasonRow.first_day, SeasonRow.last_day, SeasonRow.id)
    return list(map(_to_season, session.scalars(query)))


def find_season(session: Session, name: str) -> NamedSeason:
    return _to_season(_get_row(session, name))


def save_season(session: Session, season: NamedSeason, old_name: str | None = None) -> NamedSeason:
    """Add `season`, or store it in place of the season `old_name`. Return it as stored."""
    name = normalize_name(season.name)
    if not make_name_key(name) or len(name) > MAX_NAME_LENGTH:
        raise UserError(f"A season needs a name of up to {MAX_NAME_LENGTH} characters. Type one.")
    if season.first_day > season.last_day:
        raise UserError(
            f"The first day {season.first_day} is later than the last day {season.last_day}. "
            "Swap them."
        )
    row = SeasonRow() if old_name is None else _get_row(session, old_name)
    if _find_row(session, name) not in (None, row):
        raise UserError(f"There is a season called “{name}” already. Choose another name.")
    row.name, row.first_day, row.last_day = name, season.first_day, season.last_day
    session.add(row)
    return _to_season(row)


def delete_season(session: Session, name: str) -> NamedSeason:
    row = _get_row(session, name)
    session.delete(row)
    return _to_season(row)


def _find_row(session: Session, name: str) -> SeasonRow | None:
    rows = session.scalars(select(SeasonRow)).all()
    return next((row for row in rows if make_name_key(row.name) == make_name_key(name)), None)


def _get_row(session: Session, name: str) -> SeasonRow:
    if row := _find_row(session, name):
        return row
    names = ", ".join(season.name for season in list_seasons(session))
    remedy = f"Choose one of {names}" if names else "Add it with its first and last day"
    raise UserError(f"The project has no season called “{name}”. {remedy}.")


def _to_season(row: SeasonRow) -> NamedSeason:
    return NamedSeason(row.name, row.first_day, row.last_day)
