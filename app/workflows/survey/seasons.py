"""The named seasons of a project. Each change is one undo step."""

from collections.abc import Sequence
from datetime import date

from app.catalogue.queries.effort import seasons
from app.domain.survey import NamedSeason
from app.domain.text import make_name_key
from app.errors import UserError
from app.workflows.project.lifecycle import Project, wrap_edit, wrap_query

list_seasons = wrap_query(seasons.list_seasons)
find_season = wrap_query(seasons.find_season)
save_season = wrap_edit("Save a season", seasons.save_season)
delete_season = wrap_edit("Delete a season", seasons.delete_season)


def update_season(
    project: Project, name: str, new_name: str | None, first_day: date | None, last_day: date | None
) -> NamedSeason:
    """Change the given values of the season `name`. With both days, a missing one is added."""
    is_new = make_name_key(name) not in (make_name_key(item.name) for item in list_seasons(project))
    if is_new and first_day and last_day and new_name is None:
        return save_season(project, NamedSeason(name, first_day, last_day))
    old = find_season(project, name)
    season = NamedSeason(
        old.name if new_name is None else new_name,
        first_day or old.first_day,
        last_day or old.last_day,
    )
    return save_season(project, season, name)


def select_seasons(project: Project, names: Sequence[str]) -> list[NamedSeason]:
    """Return the seasons `names` for a comparison, or all of them if `names` is empty."""
    selected = list(dict.fromkeys(find_season(project, name) for name in names))
    if selected := selected or list_seasons(project):
        return selected
    raise UserError("The project has no seasons to compare. Add some with `rarecam season`.")
