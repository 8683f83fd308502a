"""Writes the report as one self-contained HTML file, with no paths, scripts or external links."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from itertools import batched
from pathlib import Path

lazy import jinja2

from app.domain.survey import PUBLIC_PRECISION_DEGREES
from app.domain.text import format_count
from app.reporting import charts, labels, tables
from app.reporting.figures import Figures, build_figures
from app.reporting.survey import activity, report_content, seasons, stations
from app.reporting.survey.report_content import ReportContent
from app.reporting.survey.report_template import REPORT_TEMPLATE

MAX_COVARIATES_PER_TABLE = 5  # more would not fit across a page
_PALETTE = charts.ChartPalette()


@dataclass(frozen=True)
class _LabelSection:
    """The tables and charts of one label. A chart that would show nothing is ""."""

    figures: Figures
    peak: str
    activity_svg: str
    date_svg: str
    map_svg: str
    station_table: tables.Table
    season_table: tables.Table
    season_svg: str


def write_report(content: ReportContent, output_path: Path) -> None:
    template = jinja2.Template(
        REPORT_TEMPLATE,
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    summary = tables.summarize_analysis(content.analysis)
    comparison = seasons.compare_seasons(content.analysis, content.compared_seasons)
    outside_dates_warning = summary.date_warnings[0]
    rounding_note = f" Stations that round to the same {PUBLIC_PRECISION_DEGREES}° share a marker."
    output_path.write_text(
        template.render(
            content=content,
            today=date.today(),
            totals=report_content.iterate_totals(content),
            method=report_content.list_method(content),
            omissions=list(report_content.iterate_omissions(content)),
            warnings=summary.warnings
            + ([f"{outside_dates_warning}."] if outside_dates_warning else []),
            label_columns=tables.LABEL_COLUMNS,
            label_rows=zip(summary.station_rows, summary.label_rows, strict=True),
            station_tables=_iterate_station_tables(content),
            season_table=tables.Table(
                seasons.SEASON_COLUMNS, seasons.format_season_rows(comparison.seasons)
            ),
            sections=(
                _build_section(content, label, summary, comparison)
                for label in summary.station_rows
            ),
            map_caption=charts.MAP_LEGEND + ("" if content.is_exact else rounding_note),
            palette=_PALETTE,
            labels=labels,
            format_count=format_count,
        ),
        encoding="utf-8",
    )


def _iterate_station_tables(content: ReportContent) -> Iterator[tables.Table]:
    """Yield the table of effort, and then tables of a few covariates each."""
    table = stations.tabulate_stations(content.analysis, content.is_exact)
    effort_count = len(stations.EFFORT_COLUMNS)
    covariate_indices = range(effort_count, len(table.columns))
    yield table.select_columns(range(effort_count))
    for indices in batched(covariate_indices, MAX_COVARIATES_PER_TABLE, strict=False):
        yield table.select_columns([0, *indices])


def _build_section(
    content: ReportContent,
    label: str,
    summary: tables.Summary,
    comparison: seasons.SeasonComparison,
) -> _LabelSection:
    figures = build_figures(content.analysis, label, content.is_exact)
    has_events = any(bar.event_count for bar in figures.hour_bars)
    station_table = tables.Table(tables.STATION_COLUMNS, summary.station_rows[label])
    if not any(row[-1] for row in station_table.rows):
        station_table = station_table.select_columns(range(len(station_table.columns) - 1))
    densities = comparison.densities[label]
    peak = activity.format_peak(figures.activity)
    precision = 0 if content.is_exact else PUBLIC_PRECISION_DEGREES
    activity_chart = activity.draw_activity(figures.hour_bars, figures.activity, 290, 200, _PALETTE)
    date_chart = charts.draw_bar_chart(figures.date_bars, 435, 200, _PALETTE)
    station_map = charts.draw_station_map(figures.station_markers, 740, 250, _PALETTE, precision)
    season_chart = activity.draw_season_activity(densities, 740, 200, _PALETTE)
    return _LabelSection(
        figures,
        peak=peak and f"peak at {peak}",
        activity_svg=activity_chart.svg if has_events else "",
        date_svg=date_chart.svg,
        map_svg=station_map.svg if has_events and figures.station_markers else "",
        station_table=station_table,
        season_table=tables.Table(seasons.COMPARISON_COLUMNS, comparison.rows[label]),
        season_svg=season_chart.svg if any(densities.values()) else "",
    )
