"""The files of a deployment, with a preview, and the dialog that splits it at one of them."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QLineEdit, QRadioButton, QVBoxLayout, QWidget

from app.domain.deployments import DeploymentFile, DeploymentRow
from app.domain.survey import EPOCH
from app.domain.text import format_count
from app.gui.common.factories import create_button, create_label, create_row
from app.gui.common.workers import run_blocking_task
from app.gui.sources.deployments.editing import run_deployment_edit
from app.gui.widgets.datetime_edit import TimestampEdit
from app.gui.widgets.image_preview import ImagePreview
from app.gui.widgets.text_table import LazyRows, TextTable
from app.gui.workspace import Workspace
from app.reporting.deployments import FILE_COLUMNS, format_file_row, format_split
from app.workflows.survey.deployment_edits import split_row
from app.workflows.survey.deployment_table import list_row_files

PREVIEW_SIZE = 400


class FilesDialog(QDialog):
    def __init__(self, workspace: Workspace, row: DeploymentRow, parent: QWidget) -> None:
        # List first, so that an error is raised before `parent` gains a child.
        self._files = run_blocking_task(
            parent, "Listing the files…", partial(list_row_files, workspace.project, row)
        )
        super().__init__(parent)
        self._workspace = workspace
        self._row = row
        self.setWindowTitle("Files of a deployment")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.resize(1000, 540)
        self.table = TextTable(FILE_COLUMNS, stretch_column=1)
        self.table.set_rows(LazyRows(self._files, format_file_row))
        self.preview_label = ImagePreview(workspace.thumbnails, PREVIEW_SIZE)
        self.heading_label = create_label(
            f"{format_count(len(self._files), 'file')} at {row.station}", "lead"
        )
        self.close_button = create_button("Close", self.reject)
        self.button_row = create_row(None, self.close_button)
        self.main_layout = QVBoxLayout(self)
        self.main_layout.addWidget(self.heading_label)
        self.main_layout.addLayout(create_row(self.table, self.preview_label), stretch=1)
        self.main_layout.addLayout(self.button_row)
        self.table.selectionModel().currentRowChanged.connect(self._show_preview)
        self._show_preview()

    @property
    def current_file(self) -> DeploymentFile | None:
        return self._files[self.table.currentIndex().row()] if self._files else None

    def _show_preview(self) -> None:
        self.preview_label.show_image(self.current_file.image_id if self.current_file else None)


class SplitDialog(FilesDialog):
    def __init__(self, workspace: Workspace, row: DeploymentRow, parent: QWidget) -> None:
        super().__init__(workspace, row, parent)
        self.setWindowTitle("Split a deployment")
        self.heading_label.setText(f"Where does the second part of {row.station} begin?")
        self.file_button = QRadioButton("At the selected file")
        self.file_button.setChecked(True)
        self.time_button = QRadioButton("At this time")
        self.time_button.setEnabled(row.first_timestamp is not None)
        self.time_edit = TimestampEdit(row.first_timestamp or EPOCH)
        self.time_edit.setEnabled(False)
        self.time_button.toggled.connect(self.time_edit.setEnabled)
        self.station_edit = QLineEdit(row.station)
        self.main_layout.insertLayout(
            2,
            create_row(
                self.file_button,
                self.time_button,
                self.time_edit,
                None,
                create_label("Station of the second part", word_wrap=False),
                self.station_edit,
                spacing=12,
            ),
        )
        split_button = create_button("Split", self._split_deployment, primary=True)
        self.close_button.setText("Cancel")
        self.button_row.addWidget(split_button)
        split_button.setDefault(True)
        self.table.selectionModel().currentRowChanged.connect(self._copy_file_time)

    def _copy_file_time(self) -> None:
        if (file := self.current_file) and file.timestamp:
            self.time_edit.set_timestamp(file.timestamp)

    def _split_deployment(self) -> None:
        start = self.current_file if self.file_button.isChecked() else None
        station = self.station_edit.text().strip() or self._row.station
        split = partial(
            split_row,
            row=self._row,
            at=start or self.time_edit.get_timestamp(),
            station=station,
        )
        file_count = run_deployment_edit(self._workspace, self, split)
        self._workspace.job_runner.show_status(format_split(file_count, station))
        self.accept()
