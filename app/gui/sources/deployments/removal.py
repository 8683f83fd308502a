"""Taking a deployment or a directory out of the survey, after a confirmation."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QWidget

from app.domain.deployments import DeploymentRow
from app.gui.common.dialogs import ask_confirmation
from app.gui.sources.deployments.editing import run_deployment_edit
from app.gui.workspace import Workspace
from app.reporting.deployments import format_removal
from app.workflows.project.lifecycle import Project
from app.workflows.survey.deployment_edits import remove_directory, remove_row


def confirm_row_removal(workspace: Workspace, parent: QWidget, row: DeploymentRow) -> None:
    name = f"the deployment at {row.station}"
    _confirm_removal(workspace, parent, name, partial(remove_row, row=row))


def confirm_directory_removal(workspace: Workspace, parent: QWidget, directory: Path) -> None:
    remove = partial(remove_directory, directory=directory)
    _confirm_removal(workspace, parent, str(directory), remove)


def _confirm_removal(
    workspace: Workspace, parent: QWidget, name: str, remove: Callable[[Project], int]
) -> None:
    def run_removal() -> None:
        file_count = run_deployment_edit(workspace, parent, remove)
        workspace.job_runner.show_status(format_removal(file_count, name))

    ask_confirmation(
        parent,
        f"Take {name} out of the survey? Its photos and trap nights no longer count. No file is "
        "deleted, and Undo brings it back.",
        "Remove",
        "Cancel",
        run_removal,
    )
