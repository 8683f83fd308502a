"""Commands that create or restore a project, undo its edits, and show or change its settings."""

from typing import Annotated

import typer

from app.commands.common import (
    IntervalOption,
    MinScoreOption,
    ProjectArgument,
    RuleOption,
    enter_project,
    print_table,
)
from app.domain.text import replace_control_characters
from app.errors import EditConflictError, UserError
lazy from app.commands.progress import display_progress
lazy from app.reporting import outcomes
lazy from app.workflows.models.history import step_history
lazy from app.workflows.project import lifecycle, maintenance, settings

commands = typer.Typer()

SkipOption = Annotated[
    bool, typer.Option("--skip", help="Only drop that step from the history, to reach the next.")
]


@commands.command("new")
def run_new(project_directory: ProjectArgument) -> None:
    """Create a project in a new or empty folder."""
    print(f"Created the project {lifecycle.create_project(project_directory).directory}.")


@commands.command("restore")
def run_restore(project_directory: ProjectArgument) -> None:
    """Replace a damaged catalogue with its latest valid backup."""
    print(outcomes.format_restore_summary(maintenance.restore_catalogue(project_directory)))


@commands.command("undo")
def run_undo(project_directory: ProjectArgument, skip: SkipOption = False) -> None:
    """Reverse the latest edit, whether a command or the window made it."""
    _run_history_step(project_directory, is_redo=False, skip=skip)


@commands.command("redo")
def run_redo(project_directory: ProjectArgument, skip: SkipOption = False) -> None:
    """Make the edit that was last undone again."""
    _run_history_step(project_directory, is_redo=True, skip=skip)


@commands.command("history")
def run_history(
    project_directory: ProjectArgument,
    limit: Annotated[int, typer.Option("--limit", min=1, help="Edits in each direction.")] = 20,
) -> None:
    """List the edits that can be undone or redone, newest first."""
    with enter_project(project_directory, writable=False) as project:
        history = project.history
        rows = outcomes.format_history_rows(
            history.undo_stack[-limit:], history.redo_stack[-limit:]
        )
    if rows:
        print_table(outcomes.HISTORY_COLUMNS, rows)
    else:
        print("There is no edit to undo or redo.")


@commands.command("settings")
def run_settings(
    project_directory: ProjectArgument,
    interval_minutes: IntervalOption = None,
    rule: RuleOption = None,
    min_score: MinScoreOption = None,
    use_model_threshold: Annotated[
        bool, typer.Option("--model-threshold", help="Go back to the model's score threshold.")
    ] = False,
) -> None:
    """Show or change the independence interval and the threshold that results and exports use."""
    if use_model_threshold and min_score is not None:
        raise UserError("There is one threshold. Give either --min-score or --model-threshold.")
    sets_threshold = use_model_threshold or min_score is not None
    is_change = sets_threshold or interval_minutes is not None or rule is not None
    with enter_project(project_directory, writable=is_change) as project:
        previous = settings.get_settings(project)
        current = settings.update_settings(
            project,
            interval_minutes=interval_minutes,
            rule=rule,
            threshold=min_score if sets_threshold else previous.threshold,
        )
    print(outcomes.format_settings(current, previous))


def _run_history_step(project_directory: ProjectArgument, is_redo: bool, skip: bool) -> None:
    with enter_project(project_directory, writable=True) as project, display_progress() as progress:
        if skip:
            message = outcomes.format_skipped_edit(project.history.skip_edit(is_redo))
        else:
            try:
                edit = step_history(project, is_redo, progress, applies_answers=True)
            except EditConflictError as error:
                raise UserError(f"{error} Make a new edit, or pass this one with --skip.") from None
            message = outcomes.format_history_step(edit, is_redo)
    print(replace_control_characters(message))
