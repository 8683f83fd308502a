"""Commands that manage stations, field sheets and seasons, and print a survey's results."""

from pathlib import Path
from typing import Annotated

import typer

from app.commands.clocks import print_clock_jumps
from app.commands.common import (
    ConfirmedOption,
    EndDateOption,
    IntervalOption,
    LabelOption,
    MinScoreOption,
    ProjectArgument,
    RuleOption,
    StartDateOption,
    StationOption,
    build_result_filter,
    enter_project,
    print_table,
)
from app.domain.survey import DateOrder
from app.domain.text import replace_control_characters
from app.errors import UserError
lazy from app.reporting import deployments, outcomes
lazy from app.reporting.field_sheet import (
    FIELD_SHEET_COLUMNS,
    format_field_sheet_import,
    format_preview_notes,
    format_preview_rows,
)
lazy from app.reporting.survey import result_listing
lazy from app.reporting.survey import seasons as season_tables
lazy from app.workflows.project.settings import resolve_independence
lazy from app.workflows.survey import field_sheet, results, seasons
lazy from app.workflows.survey.deployments import (
    assign_station,
    delete_field_sheet_rows,
    find_deployments,
)

commands = typer.Typer()


@commands.command("station")
def run_station(
    project_directory: ProjectArgument,
    camera: Annotated[
        str, typer.Argument(metavar="camera", help="Its current station, or its folder.")
    ],
    station_name: Annotated[
        str | None, typer.Argument(metavar="name", help="Its correct station, new or existing.")
    ] = None,
    delete_rows: Annotated[
        bool, typer.Option("--forget", help="Delete its field sheet rows.")
    ] = False,
) -> None:
    """Rename a station, or assign a camera to another one."""
    if delete_rows == (station_name is not None):
        raise UserError(
            f"Exactly one change to “{camera}” is needed. Give either a NAME or --forget."
        )
    with enter_project(project_directory, writable=True) as project:
        if station_name is None:
            print(deployments.format_deleted_rows(delete_field_sheet_rows(project, camera)))
        else:
            deployment_ids = [deployment.id for deployment in find_deployments(project, camera)]
            print(
                deployments.format_station_assignment(
                    assign_station(project, deployment_ids, station_name)
                )
            )


@commands.command("field-sheet")
def run_field_sheet(
    project_directory: ProjectArgument,
    field_sheet_path: Annotated[
        Path, typer.Argument(metavar="sheet", help="A CSV or xlsx file, with a row per camera.")
    ],
    date_order: Annotated[
        DateOrder | None, typer.Option("--date-order", help="Needed if the dates are ambiguous.")
    ] = None,
    preview_only: Annotated[
        bool, typer.Option("--preview", help="Only show how it is read.")
    ] = False,
) -> None:
    """Add the stations' coordinates, dates, downtime and covariates.

    A row replaces only the earlier rows that it overlaps.
    """
    with enter_project(project_directory, writable=not preview_only) as project:
        preview = field_sheet.preview_field_sheet(project, field_sheet_path, date_order)
        if preview.field_sheet.ambiguous_date is None:
            print_table(FIELD_SHEET_COLUMNS, format_preview_rows(preview))
        for remark in format_preview_notes(preview):
            print(remark)
        field_sheet.validate_preview(preview)
        if not preview_only:
            print(format_field_sheet_import(field_sheet.import_field_sheet(project, preview)))


@commands.command("seasons")
def run_seasons(project_directory: ProjectArgument) -> None:
    """List the named seasons."""
    with enter_project(project_directory, writable=False) as project:
        rows = season_tables.format_season_rows(seasons.list_seasons(project))
        print_table(season_tables.SEASON_COLUMNS, rows)


@commands.command("season")
def run_season(
    project_directory: ProjectArgument,
    name: Annotated[str, typer.Argument(metavar="name", help="New or existing.")],
    start_date: StartDateOption = None,
    end_date: EndDateOption = None,
    new_name: Annotated[str | None, typer.Option("--rename", help="Its new name.")] = None,
    is_deletion: Annotated[bool, typer.Option("--delete", help="Delete it.")] = False,
) -> None:
    """Save a range of dates as a named season, or change or delete one."""
    if is_deletion == bool(start_date or end_date or new_name is not None):
        raise UserError(
            f"Exactly one change to “{name}” is needed. Give --from and --to, --rename or --delete."
        )
    with enter_project(project_directory, writable=True) as project:
        if is_deletion:
            print(f"Deleted {season_tables.format_season(seasons.delete_season(project, name))}.")
            return
        first_day, last_day = (value and value.date() for value in (start_date, end_date))
        season = seasons.update_season(project, name, new_name, first_day, last_day)
        print(f"Saved {season_tables.format_season(season)}.")


@commands.command("results")
def run_results(
    project_directory: ProjectArgument,
    label: LabelOption = None,
    station: StationOption = None,
    start_date: StartDateOption = None,
    end_date: EndDateOption = None,
    season_names: Annotated[
        list[str] | None,
        typer.Option("--season", help="Only this saved season. Repeat it to compare seasons."),
    ] = None,
    compares_seasons: Annotated[
        bool, typer.Option("--compare-seasons", help="Compare all the saved seasons.")
    ] = False,
    shows_activity: Annotated[
        bool, typer.Option("--activity", help="Also print the activity density at each hour.")
    ] = False,
    confirmed_only: ConfirmedOption = False,
    min_score: MinScoreOption = None,
    interval_minutes: IntervalOption = None,
    rule: RuleOption = None,
) -> None:
    """Print events, relative abundance and naive occupancy, by label and station or season."""
    season_names = season_names or []
    compares_seasons = compares_seasons or len(season_names) > 1
    if compares_seasons and (start_date or end_date):
        raise UserError("Seasons have their own dates. Compare them without --from and --to.")
    with enter_project(project_directory, writable=False) as project:
        season_name = None if compares_seasons else next(iter(season_names), None)
        result_filter = build_result_filter(
            project, label, station, start_date, end_date, confirmed_only, min_score, season_name
        )
        analysis = results.analyze_survey(
            project, result_filter, resolve_independence(project, interval_minutes, rule)
        )
        results.validate_analysis(analysis)
        provenance = outcomes.format_model_provenance(
            results.get_model_provenance(project, analysis)
        )
        if compares_seasons:
            selected = seasons.select_seasons(project, season_names)
            listing = result_listing.list_comparison(analysis, selected, provenance, shows_activity)
        else:
            saved = seasons.list_seasons(project)
            listing = result_listing.list_results(analysis, saved, provenance, shows_activity)
        for title, table in listing.tables:
            if title:
                print(f"\n{replace_control_characters(title)}")
            print_table(*table)
        print("", *map(replace_control_characters, listing.notes), sep="\n")
        print_clock_jumps(project, project_directory)
