"""A read-only table of plain text that scales to any number of rows."""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from PySide6.QtCore import QAbstractTableModel, Qt
from PySide6.QtWidgets import QHeaderView, QTableView, QVBoxLayout

from app.domain.text import replace_control_characters
from app.gui.common.factories import create_label, format_tooltip
from app.gui.common.theme import WARNING_COLOR, create_icon
from app.gui.widgets.tile_view import ROOT_INDEX, ModelIndex

MAX_COLUMN_WIDTH = 320
COLUMN_SAMPLE_ROWS = 100  # rows measured to size a column

type CellWarnings = Mapping[tuple[int, int], str]  # (row, column) -> tooltip of a warning icon


class TableRows(Protocol):
    def __len__(self) -> int: ...
    def __getitem__(self, row: int, /) -> Sequence[str]: ...


class LazyRows[Item]:
    """Rows that are formatted only when they are displayed."""

    def __init__(self, items: Sequence[Item], format_item: Callable[[Item], Sequence[str]]) -> None:
        self._items = items
        self._format_item = format_item

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, row: int, /) -> Sequence[str]:
        return self._format_item(self._items[row])


class _TextTableModel(QAbstractTableModel):
    def __init__(self, headers: Sequence[str], has_numbers: bool, parent: QTableView) -> None:
        super().__init__(parent)
        self._headers = headers
        self._has_numbers = has_numbers
        self.rows: TableRows = []
        self.warnings: CellWarnings = {}

    def rowCount(self, parent: ModelIndex = ROOT_INDEX) -> int:
        return 0 if parent.isValid() else len(self.rows)

    def columnCount(self, parent: ModelIndex = ROOT_INDEX) -> int:
        return len(self._headers)

    def data(self, index: ModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> object:
        if role == Qt.ItemDataRole.TextAlignmentRole:
            return self._get_alignment(index.column())
        warning = self.warnings.get((index.row(), index.column()))
        if role == Qt.ItemDataRole.DecorationRole:
            return create_icon("alert", WARNING_COLOR) if warning else None
        text = self.rows[index.row()][index.column()]
        if role == Qt.ItemDataRole.ToolTipRole:
            return format_tooltip(warning or text)
        return replace_control_characters(text) if role == Qt.ItemDataRole.DisplayRole else None

    def headerData(
        self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole
    ) -> object:
        if role == Qt.ItemDataRole.TextAlignmentRole:
            return self._get_alignment(section)
        return (
            self._headers[section]
            if role == Qt.ItemDataRole.DisplayRole and orientation == Qt.Orientation.Horizontal
            else None
        )

    def _get_alignment(self, column: int) -> Qt.AlignmentFlag:
        horizontal = (
            Qt.AlignmentFlag.AlignRight
            if self._has_numbers and column > 0
            else Qt.AlignmentFlag.AlignLeft
        )
        return horizontal | Qt.AlignmentFlag.AlignVCenter


class TextTable(QTableView):
    def __init__(
        self,
        headers: Sequence[str],
        stretch_column: int,
        has_numbers: bool = False,
        max_column_width: int = MAX_COLUMN_WIDTH,
    ) -> None:
        """Create an empty table. `has_numbers` right-aligns every column except the first."""
        super().__init__(  # type: ignore[call-arg]  # The stubs omit inherited properties.
            showGrid=False,
            wordWrap=False,
            tabKeyNavigation=False,
            textElideMode=Qt.TextElideMode.ElideMiddle,
            selectionBehavior=QTableView.SelectionBehavior.SelectRows,
            selectionMode=QTableView.SelectionMode.SingleSelection,
        )
        self._model = _TextTableModel(headers, has_numbers, self)
        self.setModel(self._model)
        self._max_column_width = max_column_width
        self._placeholder_label = create_label(role="hint", alignment=Qt.AlignmentFlag.AlignCenter)
        self._placeholder_label.hide()
        QVBoxLayout(self.viewport()).addWidget(self._placeholder_label)
        self.verticalHeader().hide()
        self.horizontalHeader().setResizeContentsPrecision(COLUMN_SAMPLE_ROWS)
        self.horizontalHeader().setHighlightSections(False)
        self.horizontalHeader().setSectionResizeMode(stretch_column, QHeaderView.ResizeMode.Stretch)

    @property
    def rows(self) -> TableRows:
        return self._model.rows

    def set_placeholder_text(self, text: str) -> None:
        """Set the `text` that is displayed whenever `set_rows` leaves the table empty."""
        self._placeholder_label.setText(text)

    def set_rows(
        self, rows: TableRows, current_row: int | None = None, warnings: CellWarnings | None = None
    ) -> None:
        current_row = max(self.currentIndex().row(), 0) if current_row is None else current_row
        self._model.beginResetModel()
        self._model.rows = rows
        self._model.warnings = warnings or {}
        self._model.endResetModel()
        self._placeholder_label.setVisible(not rows)
        self.resizeColumnsToContents()
        self.selectRow(min(current_row, len(rows) - 1))

    def sizeHintForColumn(self, column: int) -> int:
        return min(super().sizeHintForColumn(column) + 8, self._max_column_width)
