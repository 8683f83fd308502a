"""Tables of the named seasons, and of each label's results by season."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from app.domain.survey import NamedSeason
from app.ecology.activity import ActivityDensity
from app.ecology.analysis import Analysis
from app.reporting import tables
from app.reporting.survey.activity import PEAK_HEADER, format_peak

SEASON_COLUMNS = ("Season", "First day", "Last day")
COMPARISON_COLUMNS = (
    "Season",
    "Trap nights",
    *tables.ABUNDANCE_COLUMNS,
    tables.OCCUPANCY_HEADER,
    PEAK_HEADER,
)


@dataclass(frozen=True)
class SeasonComparison:
    """`rows` and `densities` are keyed by unformatted label, and have an entry per season."""

    seasons: Sequence[NamedSeason]
    rows: dict[str, list[tuple[str, ...]]]  # under `COMPARISON_COLUMNS`
    densities: dict[str, dict[str, ActivityDensity | None]]


def compare_seasons(analysis: Analysis, seasons: Sequence[NamedSeason]) -> SeasonComparison:
    """Tabulate each of `seasons` under the filter of `analysis`, in place of its date range."""
    labels = analysis.labels.values()
    comparison = SeasonComparison(
        seasons, {label: [] for label in labels}, {label: {} for label in labels}
    )
    for season in seasons:
        season_analysis = analysis.replace_date_range(season.date_range)
        trap_nights = tables.format_trap_nights(season_analysis.stations)
        for total in season_analysis.compute_overall_abundance():
            density = season_analysis.estimate_activity(total.label)
            comparison.densities[total.label][season.name] = density
            comparison.rows[total.label].append(
                (
                    season.name,
                    trap_nights if total.trap_nights else tables.NOT_AVAILABLE,
                    *tables.format_abundance(total),
                    tables.format_occupancy(season_analysis.compute_station_abundance(total.label)),
                    format_peak(density),
                )
            )
    return comparison


def format_season_rows(seasons: Sequence[NamedSeason]) -> list[tuple[str, ...]]:
    return [(season.name, str(season.first_day), str(season.last_day)) for season in seasons]


def format_season(season: NamedSeason) -> str:
    return f"{season.name} ({season.first_day} to {season.last_day})"


def format_date_range(date_range: tuple[date, date], seasons: Sequence[NamedSeason]) -> str:
    """Describe `date_range`, by its name if it is one of `seasons`."""
    if season := next((season for season in seasons if season.date_range == date_range), None):
        return format_season(season)
    first_day, last_day = date_range
    if first_day == date.min:
        return f"up to {last_day}"
    return f"from {first_day}" if last_day == date.max else f"{first_day} to {last_day}"
