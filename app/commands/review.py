"""Commands for the review by burst."""

from pathlib import Path
from typing import Annotated

import typer

from app.commands.common import (
    OutputPathArgument,
    OverwriteOption,
    ProjectArgument,
    enter_project,
    print_table,
    print_warning,
)
from app.domain.review.fields import FieldDefinition, FieldType
from app.errors import UserError
lazy from app.commands.progress import display_progress
lazy from app.reporting import review
lazy from app.reporting.models import OUTDATED_MODEL_NOTICE
lazy from app.workflows.annotation import fields
lazy from app.workflows.models.registry import has_outdated_model
lazy from app.workflows.project.reviewer import get_reviewer_name, set_reviewer_name
lazy from app.workflows.verification.candidates import export_candidates
lazy from app.workflows.verification.review_import import import_reviews

commands = typer.Typer()


@commands.command("candidates")
def run_candidates(
    project_directory: ProjectArgument,
    species: Annotated[str, typer.Argument(metavar="species", help="The species to look for.")],
    output_path: OutputPathArgument,
    limit: Annotated[
        int | None, typer.Option("--limit", min=1, help="At most this many bursts. Default: all.")
    ] = None,
    overwrite: OverwriteOption = False,
) -> None:
    """List the unreviewed bursts that may show a species, best to check first."""
    with enter_project(project_directory, writable=False) as project:
        summary = export_candidates(project, species, output_path, limit, overwrite)
        if has_outdated_model(project):
            print_warning(OUTDATED_MODEL_NOTICE)
    print(review.format_candidate_summary(summary))


@commands.command("import-reviews")
def run_import_reviews(
    project_directory: ProjectArgument,
    path: Annotated[
        Path, typer.Argument(metavar="file", help="A CSV file with the columns file and label.")
    ],
) -> None:
    """Record a person's answers for bursts, and update the other bursts' species from them."""
    with enter_project(project_directory, writable=True) as project, display_progress() as progress:
        summary = import_reviews(project, path, progress)
    print(review.format_answer_summary(summary))


@commands.command("fields")
def run_fields(project_directory: ProjectArgument) -> None:
    """List the fields that the project defines for observations."""
    with enter_project(project_directory, writable=False) as project:
        rows = [
            (
                item.name,
                item.value_type,
                f"{fields.count_field_values(project, item.name):,}",
                ", ".join(item.choices),
            )
            for item in fields.list_fields(project)
        ]
    if rows:
        print_table(("Field", "Type", "Values", "Choices"), rows)
    else:
        print("The project defines no fields. Add one with “rarecam field”.")


@commands.command("field")
def run_field(
    project_directory: ProjectArgument,
    name: Annotated[str, typer.Argument(metavar="name", help="The field to add or change.")],
    value_type: Annotated[
        FieldType | None,
        typer.Option("--type", help="Default: as it is; for a new field, text or choice."),
    ] = None,
    choices: Annotated[
        list[str] | None,
        typer.Option("--choice", help="One of its choices. Repeat it to list them all."),
    ] = None,
    new_name: Annotated[str | None, typer.Option("--rename", help="Its new name.")] = None,
    should_delete: Annotated[
        bool, typer.Option("--delete", help="Delete it, with its values.")
    ] = False,
) -> None:
    """Add, change or delete a field of the project's observations."""
    if should_delete and (value_type or choices or new_name is not None):
        raise UserError("--delete cannot be combined with other options. Give it alone.")
    with enter_project(project_directory, writable=True) as project:
        if should_delete:
            print(review.format_field_deletion(name, fields.delete_field(project, name)))
            return
        find_field = fields.find_field if new_name is None else fields.get_field
        old = find_field(project, name)
        base = old or FieldDefinition(name)
        value_type = value_type or (FieldType.CHOICE if choices else base.value_type)
        kept_choices = base.choices if value_type is FieldType.CHOICE else ()
        definition = FieldDefinition(
            base.name if new_name is None else new_name, value_type, tuple(choices or kept_choices)
        )
        definition = fields.save_field(project, definition, old.name if old else None)
    print(f"{'Changed' if old else 'Added'} {review.format_field(definition)}.")


@commands.command("reviewer")
def run_reviewer(
    name: Annotated[
        str | None, typer.Argument(metavar="name", help='Your name, or "" for none.')
    ] = None,
) -> None:
    """Show or set the name that your observations get, in every project on this computer."""
    if name is not None:
        set_reviewer_name(name)
    name = get_reviewer_name()
    print(f"Your observations are signed “{name}”." if name else "Your observations are unsigned.")
