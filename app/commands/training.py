"""Commands that train, export and import a project's model."""

from pathlib import Path
from typing import Annotated

import typer

from app.commands.common import (
    ArchitectureOption,
    DeviceOption,
    OutputPathArgument,
    OverwriteOption,
    PrecisionOption,
    ProjectArgument,
    SeedOption,
    enter_project,
    start_runtime,
)
from app.errors import UserError
lazy from app.commands.progress import display_progress
lazy from app.reporting import training as reporting
lazy from app.reporting.models import format_model_export, format_model_import
lazy from app.workflows.models import management, registry
lazy from app.workflows.training import report
lazy from app.workflows.training.train import train_model, upgrade_project

commands = typer.Typer()


@commands.command("train")
def run_train(
    project_directory: ProjectArgument,
    architecture: ArchitectureOption = None,
    device: DeviceOption = "auto",
    precision: PrecisionOption = None,
    seed: SeedOption = 0,
) -> None:
    """Train the model on the project's species."""
    with (
        enter_project(project_directory, writable=True) as project,
        start_runtime(device, precision) as (runtime, progress),
    ):
        summary = train_model(project, runtime, progress, seed, architecture)
        status = report.get_survey_status(project)
    lines = reporting.format_training_report(summary.reports, status)
    print(reporting.format_training_summary(summary), *lines, sep="\n")


@commands.command("upgrade")
def run_upgrade(
    project_directory: ProjectArgument,
    device: DeviceOption = "auto",
    precision: PrecisionOption = None,
) -> None:
    """Name species more accurately after a Fast scan or an earlier version. It can be resumed."""
    with (
        enter_project(project_directory, writable=True) as project,
        start_runtime(device, precision) as (runtime, progress),
    ):
        summary = upgrade_project(project, runtime, progress)
    reports = summary.training.reports if summary.training else []
    lines = map(reporting.format_species_report, reports)
    print(reporting.format_upgrade_summary(summary), *lines, sep="\n")


@commands.command("lookalikes")
def run_lookalikes(
    project_directory: ProjectArgument,
    group_number: Annotated[
        int | None, typer.Option("--group", help="Make this group examples of --species.")
    ] = None,
    species: Annotated[
        str | None, typer.Option("--species", help="The group's species, made if new.")
    ] = None,
) -> None:
    """List the unidentified animals that are most easily confused with each species."""
    if (group_number is None) != (species is None):
        raise UserError("--group and --species need each other. Give both, or neither.")
    with enter_project(project_directory, writable=species is not None) as project:
        if group_number is None or species is None:
            lines = [*reporting.format_lookalikes(report.find_lookalikes(project))]
            print(*lines or ["No unidentified animals resemble a taught species."], sep="\n")
            return
        boxes = report.get_lookalike_group(project, group_number).boxes
        with display_progress() as progress:
            report.name_lookalikes(project, boxes, species, progress=progress)
    print(reporting.format_named_lookalikes(len(boxes), species))


@commands.command("export-model")
def run_export_model(
    project_directory: ProjectArgument,
    output_path: OutputPathArgument,
    architecture: ArchitectureOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Write the current model as one file, for a colleague."""
    with enter_project(project_directory, writable=False) as project:
        model_id = registry.find_current_trained_model_id(project, architecture)
        management.export_model(project, model_id, output_path, overwrite)
        print(format_model_export(output_path))


@commands.command("import-model")
def run_import_model(
    project_directory: ProjectArgument,
    model_path: Annotated[Path, typer.Argument(metavar="model", help="An exported model.")],
) -> None:
    """Add the species of a colleague's model to this project's. Earlier scans are reclassified."""
    with enter_project(project_directory, writable=True) as project, display_progress() as progress:
        summary = management.import_model(project, model_path, progress)
    print(format_model_import(summary))
