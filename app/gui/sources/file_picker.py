"""A list of a camera's files, in which a range can be selected, beside the current image."""

from collections.abc import Callable, Sequence

from PySide6.QtCore import QItemSelection, QItemSelectionModel, Qt, Signal
from PySide6.QtWidgets import QHBoxLayout, QWidget

from app.domain.clocks.file_order import CameraFile
from app.gui.widgets.image_preview import ImagePreview
from app.gui.widgets.text_table import LazyRows, TextTable
from app.gui.workspace import Workspace

PREVIEW_SIZE = 380


class FilePicker(QWidget):
    selection_changed = Signal()  # only by the user

    def __init__(self, workspace: Workspace, headers: Sequence[str]) -> None:
        super().__init__()
        self._files: Sequence[CameraFile] = ()
        self._is_updating = False
        self.table = TextTable(headers, stretch_column=len(headers) - 1)
        self.table.setSelectionMode(TextTable.SelectionMode.ContiguousSelection)
        self.preview = ImagePreview(workspace.thumbnails, PREVIEW_SIZE)
        self.preview.setFixedHeight(PREVIEW_SIZE * 3 // 4)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.table)
        layout.addWidget(self.preview, alignment=Qt.AlignmentFlag.AlignTop)
        self.table.selectionModel().currentRowChanged.connect(self._show_preview)
        self.table.selectionModel().selectionChanged.connect(self._report_selection)

    def show_files(
        self, files: Sequence[CameraFile], format_row: Callable[[int], Sequence[str]]
    ) -> None:
        """List `files`, keeping the selection. `format_row` takes an index into them."""
        rows = self.get_selected_rows()
        self._files = files
        self._is_updating = True
        self.table.set_rows(LazyRows(range(len(files)), format_row))
        self._is_updating = False
        self.select_rows(rows or range(min(len(files), 1)))

    def get_selected_rows(self) -> range:
        parts = self.table.selectionModel().selection().toList()
        if not parts:
            return range(0)
        return range(min(part.top() for part in parts), max(part.bottom() for part in parts) + 1)

    def select_rows(self, rows: range) -> None:
        if not rows:
            return
        first, last = (self.table.model().index(row, 0) for row in (rows[0], rows[-1]))
        flags = QItemSelectionModel.SelectionFlag
        self._is_updating = True
        self.table.selectionModel().setCurrentIndex(first, flags.NoUpdate)
        self.table.selectionModel().select(
            QItemSelection(first, last), flags.ClearAndSelect | flags.Rows
        )
        self._is_updating = False
        self.table.scrollTo(first, TextTable.ScrollHint.PositionAtCenter)

    def _report_selection(self) -> None:
        if not self._is_updating:
            self.selection_changed.emit()

    def _show_preview(self) -> None:
        row = self.table.currentIndex().row()
        self.preview.show_image(self._files[row].image_id if row >= 0 else None)
