"""The Cards dialog: the files that were not scanned, and the scanned directories."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import Signal
from PySide6.QtWidgets import (
    QDialog,
    QPushButton,
    QTabWidget,
    QVBoxLayout,
    QWidget,
)

from app.gui.common.dialogs import ask_directory
from app.gui.common.factories import (
    create_button,
    create_column,
    create_label,
    create_row,
)
from app.gui.common.workers import LatestTaskRunner, run_blocking_task
from app.gui.sources.deployments.editing import run_deployment_edit
from app.gui.sources.deployments.removal import confirm_directory_removal
from app.gui.widgets.text_table import TextTable
from app.gui.workspace import Workspace
from app.media.paths import decode_path
from app.reporting.deployments import format_restoration
from app.reporting.outcomes import format_relink_summary
from app.reporting.scanning import UNSCANNED_COLUMNS, format_unscanned_row
from app.workflows.project.lifecycle import Project
from app.workflows.project.relink import relink_directory
from app.workflows.scanning.listing import get_root_availability, list_unscanned_files
from app.workflows.survey.deployment_edits import list_removed_directories, restore_directory

_REMOVED_STATE = "removed"


class _SourceTables(NamedTuple):
    unscanned_rows: list[tuple[str, str, str]]
    root_availability: dict[str, bool]
    removed_directories: list[Path]


class SourcesDialog(QDialog):
    retry_requested = Signal()
    scan_requested = Signal(list)  # the directories

    def __init__(self, workspace: Workspace, parent: QWidget) -> None:
        super().__init__(parent)
        self._workspace = workspace
        self.setWindowTitle("Cards")
        self.resize(1040, 520)
        self.unscanned_table = TextTable(UNSCANNED_COLUMNS, stretch_column=2)
        self.root_table = TextTable(("State", "Scanned folder"), stretch_column=1)
        self._retry_button = create_button("Try them again", self._request_retry, primary=True)
        self._remove_button = create_button("Remove…", self._remove_directory)
        self._restore_button = create_button("Bring it back", self._restore_directory)
        self._relink_button = create_button("Relink…", self._relink_directory, primary=True)
        self.tabs = QTabWidget()
        self._add_tab(
            "Not scanned",
            self.unscanned_table,
            "A failed file is never counted as blank. Copy it from its card again, if you can.",
            self._retry_button,
        )
        self._add_tab(
            "Folders",
            self.root_table,
            "If photos have moved, or their drive has a new letter, show RareCam where they are "
            "now.",
            self._remove_button,
            self._restore_button,
            self._relink_button,
        )
        QVBoxLayout(self).addWidget(self.tabs)
        self._task_runner = LatestTaskRunner(self)
        self.root_table.selectionModel().selectionChanged.connect(self._update_directory_buttons)
        workspace.data_changed.connect(self._reload_tables)

    def open(self) -> None:
        super().open()
        self._reload_tables()

    def _add_tab(self, title: str, table: TextTable, hint: str, *buttons: QPushButton) -> None:
        buttons += (create_button("Close", self.reject),)
        for button in buttons:
            button.setAutoDefault(False)
        table.set_placeholder_text("Nothing has been scanned yet.")
        page = create_column(
            table, create_row(create_label(hint, "hint"), *buttons, stretch_index=0)
        )
        page.setContentsMargins(0, 8, 0, 0)
        self.tabs.addTab(page, title)

    def _reload_tables(self) -> None:
        if self.isVisible():
            self._task_runner.submit(
                partial(_load_source_tables, self._workspace.project), self._show_tables
            )

    def _show_tables(self, tables: _SourceTables) -> None:
        unscanned_rows, roots, removed_directories = tables
        if roots:
            self.unscanned_table.set_placeholder_text("No file has failed or been skipped.")
        self.unscanned_table.set_rows(unscanned_rows)
        states = {path: "in reach" if exists else "not found" for path, exists in roots.items()}
        states |= dict.fromkeys(map(str, removed_directories), _REMOVED_STATE)
        self.root_table.set_rows([(state, path) for path, state in states.items()])
        self.tabs.setTabText(0, f"Not scanned  ({len(unscanned_rows):,})")
        missing_count = list(states.values()).count("not found")
        self.tabs.setTabText(
            1, f"Folders  ({missing_count:,} not found)" if missing_count else "Folders"
        )
        self._retry_button.setEnabled(bool(unscanned_rows) and self._workspace.is_editable)
        self._relink_button.setEnabled(bool(roots) and self._workspace.is_editable)
        self._update_directory_buttons()

    def _get_selected_directory(self) -> tuple[str, Path] | None:
        """Return the state and the path of the selected row of the Folders tab."""
        for index in self.root_table.selectionModel().selectedRows():
            state, path = self.root_table.rows[index.row()]
            return state, decode_path(path)
        return None

    def _update_directory_buttons(self) -> None:
        selection = self._get_selected_directory()
        is_removed = selection is not None and selection[0] == _REMOVED_STATE
        self._remove_button.setVisible(not is_removed)
        self._restore_button.setVisible(is_removed)
        for button in (self._remove_button, self._restore_button):
            button.setEnabled(selection is not None and self._workspace.is_editable)

    def _remove_directory(self) -> None:
        if selection := self._get_selected_directory():
            confirm_directory_removal(self._workspace, self, selection[1])

    def _restore_directory(self) -> None:
        if selection := self._get_selected_directory():
            restore = partial(restore_directory, directory=selection[1])
            run_deployment_edit(self._workspace, self, restore)
            self._workspace.job_runner.show_status(format_restoration(selection[1]))
            self.accept()
            self.scan_requested.emit([selection[1]])

    def _request_retry(self) -> None:
        self.accept()
        self.retry_requested.emit()

    def _relink_directory(self) -> None:
        if directory := ask_directory(self, "Choose the folder where the photos are now"):
            task = partial(relink_directory, self._workspace.project, directory)
            summary = run_blocking_task(self, "Looking for the photos…", task)
            self._workspace.job_runner.show_status(format_relink_summary(summary, separator=" "))
            self._workspace.thumbnails.retry_failed_requests()
            self._workspace.reload_data()


def _load_source_tables(project: Project) -> _SourceTables:
    return _SourceTables(
        unscanned_rows=[format_unscanned_row(file) for file in list_unscanned_files(project)],
        root_availability=get_root_availability(project),
        removed_directories=list_removed_directories(project),
    )
