"""User-facing tables and messages for deployments."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from app.domain.deployments import (
    DeploymentFile,
    DeploymentQuestion,
    DeploymentRow,
    DeploymentSummary,
    StationAssignment,
)
from app.domain.text import format_count
from app.reporting.clocks import format_clock_status

DEPLOYMENT_COLUMNS = ("Station", "Folder", "Photos", "No date", "First", "Last", "Clock correction")
ROW_COLUMNS = (
    "ID", "Station", "Camera", "Serial number", "Set up", "Retrieved", "Coordinates", "Downtime",
    "Clock correction", "Photos", "No date", "Failed", "First", "Last", "Folder",
)  # fmt: skip
FILE_COLUMNS = ("Time", "File")


def format_row(row: DeploymentRow) -> tuple[str, ...]:
    setup, retrieval = row.dates or ("", "")
    more = f" and {len(row.directories) - 1:,} more" if len(row.directories) > 1 else ""
    return (
        row.key,
        row.station,
        row.camera,
        row.serial_number,
        str(setup),
        str(retrieval),
        ", ".join(f"{degrees:.5f}" for degrees in row.coordinates or ()),
        "; ".join(f"{start} to {end}" for start, end in row.downtime),
        format_clock_status(row.summary.clock) if row.summary else "",
        *(f"{count:,}" for count in (row.image_count, row.undated_count, row.failed_count)),
        str(row.first_timestamp or ""),
        str(row.last_timestamp or ""),
        f"{row.directories[0]}{more}" if row.directories else "",
    )


def format_file_row(file: DeploymentFile) -> tuple[str, str]:
    return str(file.timestamp or ("no date" if file.image_id else "failed")), file.path


def format_question(question: DeploymentQuestion) -> str:
    return (
        f"“{question.station}” was kept apart from “{question.other_station}”: {question.reason}."
    )


def format_question_commands(
    questions: Sequence[DeploymentQuestion], project_directory: Path
) -> Iterator[str]:
    """Yield each of `questions` with the command that merges its deployments."""
    project = str(project_directory)
    project = f'"{project}"' if " " in project else project
    for question in questions:
        yield format_question(question)
        yield (
            f"If they are the same camera and station: rarecam merge-deployments {project} "
            f"{question.other_deployment_id} {question.deployment_id}"
        )
    if questions:
        yield f"If they are all different: rarecam keep-apart {project}"


def format_closed_questions(question_count: int) -> str:
    return f"Answered {format_count(question_count, 'question')}: the deployments stay apart."


def format_split(file_count: int, station: str) -> str:
    return f"Moved {format_count(file_count, 'file')} to a new deployment at {station}."


def format_merge(row_count: int, station: str) -> str:
    return f"Merged {format_count(row_count, 'deployment')} at {station}."


def format_removal(file_count: int, name: str) -> str:
    return f"Took {name} out of the survey, with {format_count(file_count, 'file')}."


def format_restoration(directory: Path) -> str:
    return f"Scan {directory} or a folder above it, and its photos return with their labels."


def format_removed_note(directory: Path) -> str:
    return f"Removed from the survey: {directory}"


def format_deployment_row(deployment: DeploymentSummary) -> tuple[str, ...]:
    return (
        deployment.station,
        str(deployment.directory),
        f"{deployment.image_count:,}",
        f"{deployment.undated_count:,}",
        str(deployment.first_timestamp or ""),
        str(deployment.last_timestamp or ""),
        format_clock_status(deployment.clock),
    )


def format_station_assignment(assignment: StationAssignment) -> str:
    return (
        f"Put {format_count(assignment.deployment_count, 'folder')} at the station "
        f"{assignment.station}."
    )


def format_deleted_rows(row_count: int) -> str:
    return f"Removed {format_count(row_count, 'row')} of the field sheet."
