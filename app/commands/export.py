"""Commands that export results and annotations."""

from pathlib import Path
from typing import Annotated

import typer

from app.commands.common import (
    ConfirmedOption,
    EndDateOption,
    IntervalOption,
    LabelOption,
    MinScoreOption,
    OutputPathArgument,
    OverwriteOption,
    ProjectArgument,
    RuleOption,
    SeasonOption,
    StartDateOption,
    StationOption,
    build_result_filter,
    enter_project,
)
from app.domain.survey import ExportFormat, ExportOptions, SamplingDesign
from detector.utils.process import import_and_freeze_modules
lazy from app.commands.progress import display_progress
lazy from app.reporting.outcomes import format_annotation_export, format_export_summary
lazy from app.workflows.annotation.observations import parse_conditions, restrict_filter
lazy from app.workflows.export import annotations, results
lazy from app.workflows.project.settings import resolve_independence

commands = typer.Typer()

_FORMAT_BY_SUFFIX = {
    ".json": ExportFormat.COCO,
    ".html": ExportFormat.REPORT,
    ".geojson": ExportFormat.GEOJSON,
}


@commands.command("export")
def run_export(
    project_directory: ProjectArgument,
    output_path: Annotated[
        Path, typer.Argument(metavar="out", help="The file or folder to write.")
    ],
    file_format: Annotated[
        ExportFormat | None,
        typer.Option(
            "--format",
            help="Default: coco for .json, report for .html, geojson for .geojson, else csv.",
        ),
    ] = None,
    label: LabelOption = None,
    station: StationOption = None,
    start_date: StartDateOption = None,
    end_date: EndDateOption = None,
    season_name: SeasonOption = None,
    confirmed_only: ConfirmedOption = False,
    min_score: MinScoreOption = None,
    interval_minutes: IntervalOption = None,
    rule: RuleOption = None,
    exact_coordinates: Annotated[
        bool,
        typer.Option(
            "--exact-coordinates", help="report, geojson, camtrap-dp. Else to 0.1 degrees."
        ),
    ] = False,
    occasion_days: Annotated[
        int, typer.Option("--occasion-days", min=1, max=366, help="camtrapr.")
    ] = 1,
    utc_offset: Annotated[
        str, typer.Option("--utc-offset", help="camtrap-dp. The cameras' time zone, as +07:00.")
    ] = "",
    contact: Annotated[
        str, typer.Option("--contact", help="report, camtrap-dp. Who is responsible for the data.")
    ] = "",
    sampling_design: Annotated[
        SamplingDesign | None, typer.Option("--design", help="camtrap-dp. The sampling design.")
    ] = None,
    is_time_lapse: Annotated[
        bool, typer.Option("--time-lapse", help="camtrap-dp. Else motion-triggered.")
    ] = False,
    includes_notes: Annotated[
        bool,
        typer.Option(
            "--include-notes",
            help="camtrap-dp. Publish notes and text fields, which may give directions.",
        ),
    ] = False,
    conditions: Annotated[
        list[str] | None,
        typer.Option(
            "--where",
            help="Only bursts with such an observation: starred, second_opinion, sex=female, "
            "count>=2 or another NAME=VALUE. May be repeated.",
        ),
    ] = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Write the results, or those that pass a filter."""
    import_and_freeze_modules("app.workflows.export.results")
    file_format = file_format or _FORMAT_BY_SUFFIX.get(output_path.suffix.lower(), ExportFormat.CSV)
    with enter_project(project_directory, writable=False) as project:
        options = ExportOptions(
            independence=resolve_independence(project, interval_minutes, rule),
            exact_coordinates=exact_coordinates,
            occasion_days=occasion_days,
            utc_offset=utc_offset,
            contact=contact,
            design=sampling_design,
            is_time_lapse=is_time_lapse,
            includes_notes=includes_notes,
        )
        result_filter = build_result_filter(
            project, label, station, start_date, end_date, confirmed_only, min_score, season_name
        )
        observation_filter = parse_conditions(project, conditions or ())
        result_filter = restrict_filter(project, result_filter, observation_filter)
        with display_progress() as progress:
            summary = results.export_results(
                project, output_path, file_format, result_filter, progress, options, overwrite
            )
        print(format_export_summary(summary))


@commands.command("export-boxes")
def run_export_boxes(
    project_directory: ProjectArgument,
    output_path: OutputPathArgument,
    overwrite: OverwriteOption = False,
) -> None:
    """Write the boxes that people drew or confirmed, as COCO."""
    with enter_project(project_directory, writable=False) as project:
        summary = annotations.export_annotations(project, output_path, overwrite)
        print(format_annotation_export(summary))
