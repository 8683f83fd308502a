"""Running a deployment edit, which may move or remove hundreds of thousands of files."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QWidget

from app.gui.workspace import Workspace
from app.workflows.project.lifecycle import Project


def run_deployment_edit[ResultT](
    workspace: Workspace, parent: QWidget, edit: Callable[[Project], ResultT]
) -> ResultT:
    """Call `edit` on a worker thread with user input blocked, then reload every page."""
    # A running scan holds the ids of the deployments that it is filling.
    workspace.require_editable()
    task = partial(edit, workspace.project)
    return workspace.run_blocking_edit(parent, "Saving…", task, replaces_results=True)
