"""The table of each station's dates, effort and covariates."""

from collections.abc import Sequence
from datetime import date

from app.domain.survey import from_epoch_seconds
from app.ecology.analysis import Analysis, StationEffort
from app.reporting import tables

EFFORT_COLUMNS = ("Station", "First day", "Last day", "Trap nights", "Photos")


def find_active_dates(stations: Sequence[StationEffort]) -> tuple[date, date] | None:
    """Return the first and last day on which a camera at one of `stations` worked."""
    intervals = [
        interval
        for station in stations
        for period in station.periods
        for interval in period.scheduled_intervals
    ]
    if not intervals:
        return None
    starts, ends = zip(*intervals, strict=True)
    return from_epoch_seconds(min(starts)).date(), from_epoch_seconds(max(ends) - 1).date()


def tabulate_stations(analysis: Analysis, is_exact: bool) -> tables.Table:
    """Return a row per station. Unless `is_exact`, location covariates are withheld."""
    selection = analysis.select_covariates(is_exact)
    return tables.Table(
        (*EFFORT_COLUMNS, *selection.names),
        [
            (
                station.name,
                *map(str, find_active_dates([station]) or ("", "")),
                tables.format_trap_nights([station])
                if station.trap_nights
                else tables.NOT_AVAILABLE,
                f"{station.image_count:,}",
                *selection.combine_values(station.covariates).values(),
            )
            for station in analysis.stations
        ],
    )
