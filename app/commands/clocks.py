"""Commands that correct camera clocks, and give times to undated photos."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from app.commands.common import ProjectArgument, enter_project, print_table
from app.domain.clocks.name_patterns import NamePattern, suggest_pattern
from app.domain.survey import from_epoch_seconds
from app.domain.text import replace_control_characters
from app.errors import UserError
lazy from app.reporting import clocks
lazy from app.workflows.project.lifecycle import Project
lazy from app.workflows.survey.clocks import corrections, dating
lazy from app.workflows.survey.deployments import find_deployments, list_deployments

commands = typer.Typer()

_DATETIME_FORMATS = ["%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M"]
MAX_LISTED_JUMPS = 5

CameraArgument = Annotated[
    str, typer.Argument(metavar="camera", help="Its station, its folder, or its ID.")
]
FirstFileOption = Annotated[
    str | None, typer.Option("--first-file", metavar="FILE", help="Only from this file on.")
]
LastFileOption = Annotated[
    str | None, typer.Option("--last-file", metavar="FILE", help="Only up to this file.")
]


def _create_time_option(name: str, help_text: str) -> Any:
    return typer.Option(name, formats=_DATETIME_FORMATS, metavar="TIME", help=help_text)


@commands.command("clock")
def run_clock(
    project_directory: ProjectArgument,
    camera: CameraArgument,
    camera_time: Annotated[
        datetime | None, _create_time_option("--showed", "As 2026-03-01T14:05.")
    ] = None,
    true_time: Annotated[
        datetime | None, _create_time_option("--true", "The true time then.")
    ] = None,
    reset: Annotated[bool, typer.Option("--reset", help="Remove the correction.")] = False,
    first_file: FirstFileOption = None,
    last_file: LastFileOption = None,
    list_only: Annotated[
        bool, typer.Option("--list", help="Only show its corrections and clock jumps.")
    ] = False,
) -> None:
    """Correct a camera's times. Give a time that it showed, and the true time at that moment."""
    if [camera_time, true_time].count(None) != (2 if reset or list_only else 0):
        raise UserError("A correction needs two times. Give --showed and --true, or --reset.")
    if reset and list_only:
        raise UserError("--list changes nothing. Give either --list or --reset.")
    with enter_project(project_directory, writable=not list_only) as project:
        deployments = find_deployments(project, camera)
        if list_only:
            all_clocks = (corrections.load_clock(project, item) for item in deployments)
            ranges = (item for clock in all_clocks for item in clock.ranges)
            print_table(clocks.RANGE_COLUMNS, map(clocks.format_range_row, ranges))
            return
        clock = corrections.select_clock(project, deployments, first_file or last_file)
        indices = [clock.find_file(name, camera_time) for name in (first_file, last_file)]
        if camera_time and true_time:
            summary = corrections.correct_clock(project, clock, camera_time, true_time, *indices)
        else:
            summary = corrections.reset_clock(project, clock, *indices)
    print(replace_control_characters(clocks.format_correction(summary)))


@commands.command("set-times")
def run_set_times(
    project_directory: ProjectArgument,
    camera: CameraArgument,
    pattern: Annotated[
        str | None,
        typer.Option("--pattern", help="Where the names have the time, as %Y%m%d_%H%M%S."),
    ] = None,
    true_time: Annotated[
        datetime | None, _create_time_option("--time", "The time, as 2026-03-01T14:05.")
    ] = None,
    reset: Annotated[bool, typer.Option("--reset", help="Make them undated again.")] = False,
    file: Annotated[
        str | None, typer.Option("--file", metavar="FILE", help="Only this file.")
    ] = None,
    first_file: FirstFileOption = None,
    last_file: LastFileOption = None,
    preview_only: Annotated[
        bool, typer.Option("--preview", help="Only show the times that they would get.")
    ] = False,
) -> None:
    """Give times to a camera's undated photos. With no option, preview the times in their names."""
    source_count = sum((pattern is not None, true_time is not None, reset))
    if source_count > 1:
        raise UserError("A photo gets one time. Give only one of --pattern, --time and --reset.")
    if file and (first_file or last_file):
        raise UserError("--file is a range of its own. Leave out --first-file and --last-file.")
    names = file or first_file, file or last_file
    is_preview = preview_only or not source_count
    with enter_project(project_directory, writable=not is_preview) as project:
        deployments = find_deployments(project, camera)
        all_clocks = (
            [corrections.select_clock(project, deployments, names[0] or names[1])]
            if any(names)
            else [corrections.load_clock(project, item) for item in deployments]
        )
        selections = [
            (clock, dating.list_undated_files(clock, *map(clock.find_file, names)))
            for clock in all_clocks
        ]
        paths = [item.path for _, files in selections for item in files]
        if not paths:
            raise UserError(
                f"Those photos at {camera} all have a date. Correct a wrong one with "
                "`rarecam clock`."
            )
        if true_time and len(paths) > 1 and not any(names):
            raise UserError(
                f"{camera} has {len(paths):,} undated photos. Choose those taken at that time, "
                "with --file, or --first-file and --last-file."
            )
        if not source_count and not (pattern := suggest_pattern(paths)):
            raise UserError(
                f"No time was recognised in names such as {paths[0]}. Give --pattern or --time."
            )
        source = true_time if pattern is None else NamePattern(pattern)
        assignments = [
            item for clock, files in selections for item in dating.plan_times(clock, files, source)
        ]
        print_table(clocks.ASSIGNMENT_COLUMNS, map(clocks.format_assignment_row, assignments))
        if not is_preview:
            changed_count = dating.assign_times(project, assignments)
            print(clocks.format_assigned_times(assignments, changed_count))
        elif pattern:
            print(clocks.format_match_count(assignments))
            print(f"To save them, give --pattern {_quote_argument(pattern)} without --preview.")


def print_clock_jumps(project: Project, project_directory: Path) -> None:
    """Print each uncorrected clock jump of `project`, with the command that corrects it."""
    if lines := [*_iterate_jump_lines(project, _quote_argument(str(project_directory)))]:
        print("", *map(replace_control_characters, lines), sep="\n")


def _iterate_jump_lines(project: Project, project_argument: str) -> Iterator[str]:
    deployments = list_deployments(project)
    stations = [deployment.station for deployment in deployments]
    for clock in corrections.list_jumped_clocks(project, deployments):
        station = clock.deployment.station
        jumps = [item for item in clock.ranges if item.is_mistimed]
        yield clocks.format_jump_warning(station, sum(item.is_mistimed for item in clock.files))
        camera = station if stations.count(station) == 1 else f"#{clock.deployment.id}"
        command = f"  rarecam clock {project_argument} {_quote_argument(camera)}"
        for jump in jumps[:MAX_LISTED_JUMPS]:
            first, last = jump.files[0], jump.files[-1]
            yield (
                f"{command} --first-file {_quote_argument(first.path)} "
                f"--last-file {_quote_argument(last.path)} "
                f"--showed {from_epoch_seconds(jump.camera_interval[0]).isoformat()} --true TIME"
            )
        if len(jumps) > MAX_LISTED_JUMPS:
            yield f"{command} --list"


def _quote_argument(text: str) -> str:
    """Put `text` in double quotes if it needs them, as every platform's shell accepts those."""
    return text if all(char.isalnum() or char in "/._-:%" for char in text) else f'"{text}"'
