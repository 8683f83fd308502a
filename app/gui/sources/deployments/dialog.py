"""The Deployments dialog: one table that shows and edits every camera's time at a station."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QModelIndex, QSize
from PySide6.QtWidgets import QDialog, QLineEdit, QMenu, QPushButton, QVBoxLayout, QWidget

from app.domain.deployments import DeploymentRow, DeploymentSummary
from app.domain.text import format_count
from app.gui.common.actions import ActionId, ActionMap, create_action_button
from app.gui.common.dialogs import ask_directory
from app.gui.common.factories import (
    create_button,
    create_label,
    create_menu_button,
    create_row,
    populate_layout,
)
from app.gui.common.workers import LatestTaskRunner
from app.gui.sources.clock_dialog import ClockDialog
from app.gui.sources.deployments.edit_dialog import DeploymentEditDialog
from app.gui.sources.deployments.files_dialog import FilesDialog, SplitDialog
from app.gui.sources.deployments.merge_dialog import MergeDialog
from app.gui.sources.deployments.question_banner import QuestionBanner
from app.gui.sources.deployments.removal import confirm_directory_removal, confirm_row_removal
from app.gui.sources.deployments.table import (
    COLUMNS,
    DeploymentTable,
    format_clock_warning,
    format_details,
)
from app.gui.sources.times_dialog import TimesDialog
from app.gui.workspace import Workspace
from app.workflows.survey.deployment_table import list_deployment_rows

PREFERRED_SIZE = QSize(1300, 660)


class DeploymentsDialog(QDialog):
    def __init__(self, workspace: Workspace, project_actions: ActionMap, parent: QWidget) -> None:
        super().__init__(parent)
        self._workspace = workspace
        self._rows: list[DeploymentRow] = []
        self.setWindowTitle("Deployments")
        self.resize(PREFERRED_SIZE.boundedTo(self.screen().availableSize() - QSize(20, 60)))
        self.summary_label = create_label(role="hint")
        self.filter_edit = QLineEdit(placeholderText="Find a station, camera or folder")
        self.filter_edit.setClearButtonEnabled(True)
        self.filter_edit.setFixedWidth(260)
        self.question_banner = QuestionBanner(workspace)
        self.table = DeploymentTable()
        self.details_label = create_label(role="hint")
        self.status_label = create_label()
        self._edit_button = create_button("Edit…", self._edit_deployment, primary=True)
        self._clock_button = create_button(
            "Correct the clock…", partial(self._open_time_dialog, ClockDialog)
        )
        self._times_button = create_button(
            "Set times…", partial(self._open_time_dialog, TimesDialog)
        )
        self._files_button = create_button("Files…", self._show_files)
        self._split_button = create_button("Split…", partial(self._open_row_dialog, SplitDialog))
        self._merge_button = create_button("Merge…", self._merge_deployments)
        self._merge_button.setToolTip("Select two or more rows, with Ctrl or Shift held.")
        self._remove_button = create_menu_button("Remove", self._populate_removal_menu)
        self._remove_button.setMinimumWidth(110)  # the style reserves no room for the menu arrow
        self._add_button = create_button(
            "Add…", lambda: DeploymentEditDialog(workspace, None, self).open()
        )
        self._build_layout(project_actions)
        self._task_runner = LatestTaskRunner(self)
        self.filter_edit.textChanged.connect(self.table.set_filter_text)
        self.filter_edit.textChanged.connect(self._show_selection)
        self.question_banner.question_changed.connect(self._select_question_rows)
        self.table.selectionModel().selectionChanged.connect(self._show_selection)
        self.table.doubleClicked.connect(self._open_cell_editor)
        workspace.data_changed.connect(self._reload_table)
        workspace.job_runner.partial_results_available.connect(self._reload_table)
        workspace.job_runner.status_changed.connect(self.status_label.setText)

    def open(self) -> None:
        super().open()
        self.status_label.clear()
        self.filter_edit.clear()
        self.table.setFocus()
        self._reload_table(select_question=True)

    def _build_layout(self, project_actions: ActionMap) -> None:
        history_actions = [project_actions[ActionId.UNDO], project_actions[ActionId.REDO]]
        self.addActions(history_actions)
        header = create_row(
            create_label("Deployments", "lead", word_wrap=False),
            self.summary_label,
            self.filter_edit,
            *map(create_action_button, history_actions),
            stretch_index=1,
            spacing=10,
        )
        buttons = create_row(
            self._edit_button,
            self._clock_button,
            self._times_button,
            self._files_button,
            self._split_button,
            self._merge_button,
            self._remove_button,
            None,
            self._add_button,
            create_action_button(project_actions[ActionId.IMPORT_FIELD_SHEET]),
        )
        footer = create_row(self.status_label, create_button("Close", self.reject), stretch_index=0)
        rows = (header, self.question_banner, self.table, self.details_label, buttons, footer)
        layout = populate_layout(QVBoxLayout(self), rows, stretch_index=2, spacing=8)
        layout.setContentsMargins(12, 12, 12, 12)
        # Two lines, so that the table does not move when the selection changes.
        self.details_label.setMinimumHeight(2 * self.fontMetrics().lineSpacing())
        for button in self.findChildren(QPushButton):
            button.setAutoDefault(False)
        self._edit_button.setDefault(True)

    def _reload_table(self, select_question: bool = False) -> None:
        if self.isVisible():
            self._task_runner.submit(
                partial(list_deployment_rows, self._workspace.project),
                partial(self._show_rows, select_question),
            )
            self._show_selection()

    def _show_rows(self, select_question: bool, rows: list[DeploymentRow]) -> None:
        self._rows = rows
        self.table.show_deployments(rows)
        self.summary_label.setText(_format_summary(rows))
        if select_question:
            self._select_question_rows()
        self._show_selection()

    def _select_question_rows(self) -> None:
        if question := self.question_banner.question:
            deployment_ids = question.deployment_id, question.other_deployment_id
            self.table.select_deployments(lambda row: row.deployment_id in deployment_ids)

    def _get_selected_row(self) -> DeploymentRow | None:
        rows = self.table.get_selected_deployments()
        return rows[0] if len(rows) == 1 else None

    def _show_selection(self) -> None:
        row = self._get_selected_row()
        selected_count = len(self.table.get_selected_deployments())
        # The rows are stale until a reload has ended.
        is_editable = self._workspace.is_editable and not self._task_runner.is_busy
        file_count = row.image_count + row.failed_count if row else 0
        for button, is_applicable in (
            (self._edit_button, row is not None),
            (self._clock_button, row is not None and row.first_timestamp is not None),
            (self._times_button, row is not None and row.image_count > 0),
            (self._split_button, file_count > 1),
            (self._merge_button, selected_count > 1),
            (self._remove_button, bool(self._rows)),
            (self._add_button, True),
        ):
            button.setEnabled(is_editable and is_applicable)
        self._files_button.setEnabled(file_count > 0)
        self.table.set_placeholder_text(
            "No deployment matches this text."
            if self._rows
            else "Scan a folder or import a field sheet, and its deployments appear here."
        )
        if row is not None:
            details = (format_clock_warning(row), format_details(row))
            self.details_label.setText("\n".join(filter(None, details)))
        else:
            self.details_label.setText(f"{selected_count:,} selected" if selected_count else "")

    def _open_cell_editor(self, index: QModelIndex) -> None:
        has_undated_images = self.table.deployments[index.row()].undated_count > 0
        buttons_by_column = {
            "Clock correction": self._clock_button,
            "Photos": self._times_button if has_undated_images else self._files_button,
            "Folder": self._files_button,
        }
        buttons_by_column.get(COLUMNS[index.column()], self._edit_button).click()

    def _open_row_dialog(
        self, create_dialog: Callable[[Workspace, DeploymentRow, QWidget], QDialog]
    ) -> None:
        if row := self._get_selected_row():
            create_dialog(self._workspace, row, self).open()

    def _edit_deployment(self) -> None:
        self._open_row_dialog(DeploymentEditDialog)

    def _show_files(self) -> None:
        self._open_row_dialog(FilesDialog)

    def _open_time_dialog(
        self, create_dialog: Callable[[Workspace, DeploymentSummary, QWidget], QDialog]
    ) -> None:
        if (row := self._get_selected_row()) and row.summary:
            create_dialog(self._workspace, row.summary, self).open()

    def _merge_deployments(self) -> None:
        MergeDialog(self._workspace, self.table.get_selected_deployments(), self).open()

    def _populate_removal_menu(self, menu: QMenu) -> None:
        row = self._get_selected_row()
        row_action = menu.addAction("This deployment…")
        row_action.setEnabled(row is not None)
        if row is not None:
            row_action.triggered.connect(lambda: confirm_row_removal(self._workspace, self, row))
        initial_directory = row.directories[0] if row and row.directories else None
        menu.addAction("A folder…", partial(self._remove_directory, initial_directory))

    def _remove_directory(self, initial_directory: Path | None) -> None:
        title = "Choose the folder to take out of the survey"
        if directory := ask_directory(self, title, initial_directory):
            confirm_directory_removal(self._workspace, self, directory)


def _format_summary(rows: list[DeploymentRow]) -> str:
    if not rows:
        return ""
    station_count = len({row.station for row in rows})
    phrases = [f"{len(rows):,} at {format_count(station_count, 'station')}"]
    if jump_count := len({row.deployment_id for row in rows if format_clock_warning(row)}):
        phrases.append(f"{jump_count:,} with a clock jump")
    if any(not row.dates and row.first_timestamp for row in rows):
        phrases.append("≈ marks a date taken from the photos")
    return "  ·  ".join(phrases)
