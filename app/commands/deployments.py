"""Commands that list and edit the table of deployments."""

from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from app.commands.clocks import print_clock_jumps
from app.commands.common import ProjectArgument, enter_project, print_table
from app.domain.deployments import DeploymentRow
from app.domain.survey import DeploymentRecord
from app.domain.text import replace_control_characters
from app.errors import UserError
lazy from app.reporting import deployments
lazy from app.workflows.survey import deployment_edits, deployment_table
lazy from app.workflows.survey.field_sheet import parse_typed_record

commands = typer.Typer()

_DATETIME_FORMATS = [
    "%Y-%m-%d", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M",
]  # fmt: skip

KeyArgument = Annotated[str, typer.Argument(metavar="id", help="As `deployments` lists it.")]
KeysArgument = Annotated[
    list[str], typer.Argument(metavar="ids", help="As `deployments` lists them.")
]
CameraOption = Annotated[str | None, typer.Option("--camera", help="The camera's name.")]
LatitudeOption = Annotated[str | None, typer.Option("--latitude", help="As -12.5 or 12°30'S.")]
LongitudeOption = Annotated[str | None, typer.Option("--longitude", help="As -69.2 or 69°12'W.")]
SetupOption = Annotated[
    str | None, typer.Option("--setup", help="As 2026-03-01 or 2026-03-01T09:30.")
]
RetrievalOption = Annotated[str | None, typer.Option("--retrieval", help="As for --setup.")]
DowntimeOption = Annotated[
    list[str] | None,
    typer.Option("--downtime", help="As 2026-03-05..2026-03-08. Repeat it for each period."),
]


@commands.command("deployments")
def run_deployments(
    project_directory: ProjectArgument,
    key: Annotated[
        str | None, typer.Option("--files", metavar="ID", help="List this one's files instead.")
    ] = None,
) -> None:
    """List each deployment's ID, station, camera, dates, coordinates and files."""
    with enter_project(project_directory, writable=False) as project:
        if key is not None:
            files = [
                file
                for row in deployment_table.find_rows(project, [key])
                for file in deployment_table.list_row_files(project, row)
            ]
            print_table(deployments.FILE_COLUMNS, map(deployments.format_file_row, files))
            return
        rows = deployment_table.list_deployment_rows(project)
        print_table(deployments.ROW_COLUMNS, map(deployments.format_row, rows))
        questions = deployment_table.list_questions(project)
        _print_lines(
            *deployments.format_question_commands(questions, project_directory),
            *map(
                deployments.format_removed_note, deployment_edits.list_removed_directories(project)
            ),
        )
        print_clock_jumps(project, project_directory)


@commands.command("edit-deployment")
def run_edit_deployment(
    project_directory: ProjectArgument,
    key: KeyArgument,
    station: Annotated[str | None, typer.Option("--station", help="New or existing.")] = None,
    camera: CameraOption = None,
    serial_number: Annotated[
        str | None, typer.Option("--serial", help="The camera's serial number.")
    ] = None,
    latitude: LatitudeOption = None,
    longitude: LongitudeOption = None,
    setup: SetupOption = None,
    retrieval: RetrievalOption = None,
    downtime: DowntimeOption = None,
) -> None:
    """Change a deployment. What is not given stays as it is, and "" clears a value."""
    options = station, camera, serial_number, latitude, longitude, setup, retrieval, downtime
    if all(option is None for option in options):
        raise UserError("No change was given. Add an option, such as --station or --setup.")
    with enter_project(project_directory, writable=True) as project:
        row = deployment_table.find_single_row(project, key)
        record = _parse_options(
            row, station, camera, (latitude, longitude), (setup, retrieval), downtime
        )
        edited = replace(row, **vars(record))
        if serial_number is not None:
            edited = replace(edited, serial_number=serial_number)
        deployment_edits.edit_row(project, row, edited)
    _print_lines(f"Changed deployment {row.key}, at {edited.station}.")


@commands.command("add-deployment")
def run_add_deployment(
    project_directory: ProjectArgument,
    station: Annotated[str, typer.Argument(metavar="station", help="New or existing.")],
    camera: CameraOption = None,
    latitude: LatitudeOption = None,
    longitude: LongitudeOption = None,
    setup: SetupOption = None,
    retrieval: RetrievalOption = None,
    downtime: DowntimeOption = None,
) -> None:
    """Add a field sheet row, for another season or a camera that has no photos yet."""
    empty_row = DeploymentRow(key="", station=station)
    record = _parse_options(
        empty_row, station, camera, (latitude, longitude), (setup, retrieval), downtime
    )
    with enter_project(project_directory, writable=True) as project:
        deployment_edits.add_row(project, record)
    _print_lines(f"Added a deployment at {record.station}.")


@commands.command("split-deployment")
def run_split_deployment(
    project_directory: ProjectArgument,
    key: KeyArgument,
    time: Annotated[
        datetime | None,
        typer.Option(
            "--at", formats=_DATETIME_FORMATS, metavar="TIME", help="When the second part starts."
        ),
    ] = None,
    file_name: Annotated[
        str | None, typer.Option("--first-file", help="The second part's first file.")
    ] = None,
    station: Annotated[
        str, typer.Option("--station", help="The second part's station, if it is another.")
    ] = "",
) -> None:
    """Divide a deployment in two, as when a camera was moved."""
    if (time is None) == (file_name is None):
        raise UserError("A split needs exactly one point. Give either --at or --first-file.")
    with enter_project(project_directory, writable=True) as project:
        row = deployment_table.find_single_row(project, key)
        start = time or deployment_table.find_row_file(project, row, file_name or "")
        file_count = deployment_edits.split_row(project, row, start, station)
    _print_edit(deployments.format_split(file_count, station or row.station))


@commands.command("merge-deployments")
def run_merge_deployments(project_directory: ProjectArgument, keys: KeysArgument) -> None:
    """Make several deployments one, at the station of the first."""
    with enter_project(project_directory, writable=True) as project:
        rows = deployment_table.find_rows(project, keys)
        station = deployment_edits.merge_rows(project, rows)
    _print_edit(deployments.format_merge(len(rows), station))


@commands.command("keep-apart")
def run_keep_apart(
    project_directory: ProjectArgument,
    keys: Annotated[
        list[str] | None, typer.Argument(metavar="ids", help="Default: every open question.")
    ] = None,
) -> None:
    """Answer that deployments which a scan asked about are different cameras."""
    with enter_project(project_directory, writable=True) as project:
        questions = deployment_table.find_questions(project, keys or ())
        deployment_edits.answer_questions(project, questions, is_same=False)
    print(deployments.format_closed_questions(len(questions)))


@commands.command("remove-deployment")
def run_remove_deployment(project_directory: ProjectArgument, key: KeyArgument) -> None:
    """Take a deployment's photos and dates out of the survey. No file or label is deleted."""
    with enter_project(project_directory, writable=True) as project:
        row = deployment_table.find_single_row(project, key)
        file_count = deployment_edits.remove_row(project, row)
    _print_edit(deployments.format_removal(file_count, row.station))


@commands.command("remove-folder")
def run_remove_directory(
    project_directory: ProjectArgument,
    directory: Annotated[
        Path, typer.Argument(metavar="folder", help="A scanned folder, or a subfolder of one.")
    ],
    restore: Annotated[
        bool, typer.Option("--bring-back", help="Let the next scan take it again.")
    ] = False,
) -> None:
    """Take a folder that was scanned by mistake out of the survey. No file or label is deleted."""
    with enter_project(project_directory, writable=True) as project:
        if restore:
            deployment_edits.restore_directory(project, directory)
            _print_lines(deployments.format_restoration(directory))
        else:
            file_count = deployment_edits.remove_directory(project, directory)
            _print_edit(deployments.format_removal(file_count, str(directory)))


def _parse_options(
    row: DeploymentRow,
    station: str | None,
    camera: str | None,
    coordinates: tuple[str | None, str | None],
    dates: tuple[str | None, str | None],
    downtime: list[str] | None,
) -> DeploymentRecord:
    """Parse the option values, with the value of `row` in place of each one that is None."""

    def fill_pair(texts: tuple[str | None, str | None], defaults: list[str]) -> tuple[str, str]:
        first, second = (
            default if text is None else text
            for text, default in zip(texts, defaults or ["", ""], strict=True)
        )
        return first, second

    periods = [(str(start), str(end)) for start, end in row.downtime]
    if downtime is not None:
        periods = [(text.split("..")[0], text.split("..")[-1]) for text in downtime if text]
    return parse_typed_record(
        row.station if station is None else station,
        row.camera if camera is None else camera,
        fill_pair(coordinates, [f"{degrees:.10f}" for degrees in row.coordinates or ()]),
        fill_pair(dates, [*map(str, row.dates or ())]),
        periods,
    )


def _print_lines(*lines: str) -> None:
    for line in lines:
        print(replace_control_characters(line))


def _print_edit(message: str) -> None:
    _print_lines(f"{message} Undo it with `rarecam undo`.")
