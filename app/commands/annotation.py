"""Commands that add boxes and negative labels to a project."""

from pathlib import Path
from typing import Annotated

import typer

from app.commands.clocks import print_clock_jumps
from app.commands.common import (
    DeviceOption,
    ImageDirectoryOption,
    ProjectArgument,
    enter_project,
    start_runtime,
)
from app.domain.text import replace_control_characters
from app.errors import UserError
lazy from app.commands.progress import display_progress
lazy from app.reporting import deployments, labels, outcomes, scanning
lazy from app.workflows.annotation import decisions, label_import
lazy from app.workflows.scanning.detection_import import import_detections

commands = typer.Typer()


@commands.command("import")
def run_import(
    project_directory: ProjectArgument,
    label_path: Annotated[
        Path, typer.Argument(metavar="labels", help="COCO, VOC, YOLO or MegaDetector boxes.")
    ],
    image_directory: ImageDirectoryOption,
    device: DeviceOption = "auto",
) -> None:
    """Add boxes from a file. Annotations become examples; MegaDetector boxes become results."""
    with enter_project(project_directory, writable=True) as project:
        if label_import.is_detection_file(label_path):
            with start_runtime(device) as (runtime, progress):
                summary = import_detections(project, label_path, image_directory, runtime, progress)
            for line in deployments.format_question_commands(
                summary.scan.questions, project_directory
            ):
                print(replace_control_characters(line))
            print_clock_jumps(project, project_directory)
            message = scanning.format_detection_import(summary)
        else:
            with display_progress() as progress:
                message = outcomes.format_label_import(
                    label_import.import_labels(project, label_path, image_directory, progress)
                )
    print(message)


@commands.command("mark")
def run_mark(
    project_directory: ProjectArgument,
    image_paths: Annotated[
        list[Path], typer.Argument(metavar="photos", help="The photos to mark.")
    ],
    is_blank: Annotated[bool, typer.Option("--blank", help="They show nothing.")] = False,
    species: Annotated[str | None, typer.Option("--not", help="They lack this species.")] = None,
    has_person: Annotated[bool, typer.Option("--person", help="They are private.")] = False,
    has_no_person: Annotated[
        bool, typer.Option("--no-person", help="They are not private, whatever a scan finds.")
    ] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Remove that mark.")] = False,
) -> None:
    """Mark photos as blank or as lacking a species, or set whether they are private."""
    if sum([is_blank, species is not None, has_person, has_no_person]) != 1:
        raise UserError(
            "A photo takes one mark at a time. Give either --blank or --not SPECIES, or else "
            "--person or --no-person."
        )
    with enter_project(project_directory, writable=True) as project, display_progress() as progress:
        if has_person or has_no_person:
            is_private = None if undo else has_person
            counts = decisions.set_file_privacy(project, image_paths, is_private, progress)
            message = labels.format_privacy_change(is_private, *counts)
        else:
            message = outcomes.format_negative_label_summary(
                decisions.remove_negative_labels(project, image_paths, species)
                if undo
                else decisions.add_negative_labels(project, image_paths, species, progress)
            )
    print(message)
