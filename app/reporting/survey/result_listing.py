"""The tables and notes that the `results` command prints.

Labels are unformatted, since those are the values that `--label` accepts.
"""

from collections.abc import Sequence
from typing import NamedTuple

from app.domain.survey import NamedSeason
from app.ecology.analysis import Analysis
from app.reporting import tables
from app.reporting.survey import activity, seasons, stations

_ACTIVITY_TITLE = "Activity (density per hour)"


class ResultListing(NamedTuple):
    tables: list[tuple[str, tables.Table]]  # each with its title. The first has none
    notes: list[str]


def list_results(
    analysis: Analysis, saved_seasons: Sequence[NamedSeason], provenance: str, shows_activity: bool
) -> ResultListing:
    summary = tables.summarize_analysis(analysis)
    labels = list(summary.station_rows)
    label_rows = [(label, *row[1:]) for label, row in zip(labels, summary.label_rows, strict=True)]
    sections = [("", tables.Table(tables.LABEL_COLUMNS, label_rows))]
    sections += [
        (label, tables.Table(tables.STATION_COLUMNS, rows))
        for label, rows in summary.station_rows.items()
    ]
    # This output is often pasted into a message, and has no coordinates.
    if analysis.select_covariates(is_exact=False).names:
        sections.append(("Stations", stations.tabulate_stations(analysis, is_exact=False)))
    if shows_activity:
        densities = {label: analysis.estimate_activity(label) for label in labels}
        sections.append((_ACTIVITY_TITLE, activity.tabulate_activity(densities)))
    date_range = analysis.result_filter.date_range
    notes = [
        *(
            [f"Period: {seasons.format_date_range(date_range, saved_seasons)}."]
            if date_range
            else []
        ),
        summary.effort,
        provenance,
        str(analysis.independence),
        *summary.warnings,
        *(f"{warning}." for warning in summary.date_warnings if warning),
    ]
    return ResultListing(sections, notes)


def list_comparison(
    analysis: Analysis,
    selected_seasons: Sequence[NamedSeason],
    provenance: str,
    shows_activity: bool,
) -> ResultListing:
    comparison = seasons.compare_seasons(analysis, selected_seasons)
    sections = [
        ("", tables.Table(seasons.SEASON_COLUMNS, seasons.format_season_rows(selected_seasons)))
    ]
    for total in tables.list_reported_totals(analysis):
        sections.append(
            (total.label, tables.Table(seasons.COMPARISON_COLUMNS, comparison.rows[total.label]))
        )
        if shows_activity:
            table = activity.tabulate_activity(comparison.densities[total.label])
            sections.append((f"{total.label}. {_ACTIVITY_TITLE}", table))
    notes = [
        provenance,
        str(analysis.independence),
        *tables.list_effort_warnings(analysis),
    ]
    return ResultListing(sections, notes)
