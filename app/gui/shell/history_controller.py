"""Undo and redo in the window."""

from functools import partial

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QApplication, QWidget

from app.domain.outcomes import Edit
from app.errors import EditConflictError
from app.gui.common.dialogs import ask_confirmation
from app.gui.common.factories import format_tooltip
from app.gui.common.runtime_loader import load_runtime
from app.gui.workspace import Workspace
from app.workflows.models.history import step_history
from app.workflows.project.lifecycle import Project

# An edit of more images locks the catalogue for too long to share it with a job.
MAX_CONCURRENT_EDIT_IMAGES = 1000


class HistoryController(QObject):
    edit_applied = Signal(Edit)  # after an undo or a redo

    def __init__(self, workspace: Workspace, view: QWidget) -> None:
        super().__init__(view)
        self._workspace = workspace
        self._history = workspace.project.history
        self._view = view

    def update_actions(self, undo_action: QAction, redo_action: QAction) -> None:
        for action, is_redo in ((undo_action, False), (redo_action, True)):
            edit = self._get_next_edit(is_redo)
            action.setEnabled(edit is not None and not self._workspace.read_only_reason)
            action.setToolTip(
                format_tooltip(f"{action.text()}: {edit.title}" if edit else action.text())
            )

    def step_history(self, is_redo: bool) -> None:
        if (edit := self._get_next_edit(is_redo)) is None:
            return
        replaces_results = edit.affects_model or edit.affects_deployments
        if edit.affects_species:
            self._workspace.require_species_editable()
        if replaces_results or edit.image_count > MAX_CONCURRENT_EDIT_IMAGES:
            self._workspace.require_editable()
        parent = QApplication.activeModalWidget() or self._view
        task = partial(_step_history, self._workspace.project, is_redo, edit.affects_model)
        try:
            edit = self._workspace.run_blocking_edit(
                parent, "Redoing…" if is_redo else "Undoing…", task, replaces_results
            )
        except EditConflictError as error:
            ask_confirmation(
                parent,
                f"{error} Skip this step, to reach the ones beyond it?",
                "Skip",
                "Cancel",
                lambda: self._workspace.apply_edit(lambda _: self._history.skip_edit(is_redo)),
            )
            return
        self._workspace.job_runner.show_status(f"{'Redid' if is_redo else 'Undid'} “{edit.title}”.")
        self.edit_applied.emit(edit)

    def _get_next_edit(self, is_redo: bool) -> Edit | None:
        edits = self._history.redo_stack if is_redo else self._history.undo_stack
        return edits[-1] if edits else None


def _step_history(project: Project, is_redo: bool, loads_model: bool) -> Edit:
    if loads_model:
        load_runtime()
    return step_history(project, is_redo)
