"""Commands that scan directories, and correct moved roots and repeat detections."""

from pathlib import Path
from typing import Annotated

import typer

from app.commands.clocks import print_clock_jumps
from app.commands.common import (
    ArchitectureOption,
    DeviceOption,
    PrecisionOption,
    ProjectArgument,
    enter_project,
    print_table,
    start_runtime,
)
from app.domain.scanning import ScanSummary
from app.domain.text import replace_control_characters
lazy from app.reporting import crop_groups, deployments, outcomes, scanning
lazy from app.workflows.project.relink import relink_directory
lazy from app.workflows.review.groups import (
    dismiss_repeats,
    get_repeat_group,
    list_repeat_summaries,
    restore_repeats,
)
lazy from app.workflows.scanning import listing, scan
lazy from app.workflows.survey.deployments import list_deployments

commands = typer.Typer()


@commands.command("scan")
def run_scan(
    project_directory: ProjectArgument,
    directories: Annotated[
        list[Path], typer.Argument(metavar="folders", help="Folders of photos, with subfolders.")
    ],
    architecture: ArchitectureOption = None,
    device: DeviceOption = "auto",
    precision: PrecisionOption = None,
    replace_imported: Annotated[
        bool,
        typer.Option("--replace-imported", help="Also scan photos that have imported results."),
    ] = False,
) -> None:
    """Scan photos with the current model, or the base model. Run it again to resume."""
    with enter_project(project_directory, writable=True) as project:
        with start_runtime(device, precision) as (runtime, progress):
            summary = scan.scan_directories(
                project,
                directories,
                runtime,
                progress,
                architecture,
                replace_imported=replace_imported,
            )
        _print_scan_summary(summary, project_directory)
        print_clock_jumps(project, project_directory)


@commands.command("unscanned")
def run_unscanned(project_directory: ProjectArgument) -> None:
    """List the files that failed or were skipped, and why."""
    with enter_project(project_directory, writable=False) as project:
        files = listing.list_unscanned_files(project)
    print_table(scanning.UNSCANNED_COLUMNS, map(scanning.format_unscanned_row, files))


@commands.command("retry")
def run_retry(
    project_directory: ProjectArgument,
    device: DeviceOption = "auto",
    precision: PrecisionOption = None,
) -> None:
    """Try the failed and skipped files again."""
    with enter_project(project_directory, writable=True) as project:
        with start_runtime(device, precision) as (runtime, progress):
            summary = scan.retry_unscanned_files(project, runtime, progress)
        _print_scan_summary(summary, project_directory)
        print_clock_jumps(project, project_directory)


@commands.command("relink")
def run_relink(
    project_directory: ProjectArgument,
    directory: Annotated[Path, typer.Argument(metavar="folder", help="Where the photos are now.")],
) -> None:
    """Find scanned folders that have moved. A new drive letter counts as a move."""
    with enter_project(project_directory, writable=True) as project:
        print(outcomes.format_relink_summary(relink_directory(project, directory)))


@commands.command("cameras")
def run_cameras(project_directory: ProjectArgument) -> None:
    """List each camera's photos, dates and clock correction."""
    with enter_project(project_directory, writable=False) as project:
        print_table(
            deployments.DEPLOYMENT_COLUMNS,
            map(deployments.format_deployment_row, list_deployments(project)),
        )
        print_clock_jumps(project, project_directory)


@commands.command("repeats")
def run_repeats(
    project_directory: ProjectArgument,
    group_to_dismiss: Annotated[
        int | None, typer.Option("--dismiss", help="Reject the group with this number.")
    ] = None,
    group_to_restore: Annotated[
        int | None, typer.Option("--bring-back", help="Undo --dismiss for this group.")
    ] = None,
) -> None:
    """List the boxes that recur in one position, such as a rock."""
    writable = group_to_dismiss is not None or group_to_restore is not None
    with enter_project(project_directory, writable=writable) as project:
        if group_to_dismiss is not None:
            dismiss_repeats(project, get_repeat_group(project, group_to_dismiss).detection_ids)
        if group_to_restore is not None:
            restore_repeats(project, get_repeat_group(project, group_to_restore).detection_ids)
        print_table(
            crop_groups.REPEAT_COLUMNS,
            map(crop_groups.format_repeat_row, list_repeat_summaries(project)),
        )


def _print_scan_summary(summary: ScanSummary, project_directory: Path) -> None:
    lines = [
        *scanning.format_scan_details(summary),
        *deployments.format_question_commands(summary.questions, project_directory),
        *(
            ["To scan the photos that have imported results too, add --replace-imported."]
            if summary.retained_import_count
            else []
        ),
    ]
    print(*map(replace_control_characters, lines), scanning.format_scan_summary(summary), sep="\n")
