"""The tables of the Results page."""

import textwrap
from collections.abc import Sequence

from PySide6.QtCore import QEvent
from PySide6.QtWidgets import QHeaderView, QStackedWidget

from app.gui.widgets.text_table import CellWarnings, TableRows, TextTable
from app.reporting.tables import Table

HEADER_LINE_LENGTH = 12


class ResultTable(TextTable):
    """Its first column takes the spare width, but is never narrower than its names."""

    def __init__(self, headers: Sequence[str]) -> None:
        wrapped_headers = [
            textwrap.fill(header, HEADER_LINE_LENGTH, break_long_words=False) for header in headers
        ]
        super().__init__(wrapped_headers, stretch_column=0, has_numbers=True, max_column_width=240)
        self.horizontalHeader().setSectionResizeMode(0, QHeaderView.ResizeMode.Interactive)
        self.setHorizontalScrollMode(self.ScrollMode.ScrollPerPixel)
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 8)

    def set_rows(
        self, rows: TableRows, current_row: int | None = None, warnings: CellWarnings | None = None
    ) -> None:
        super().set_rows(rows, current_row, warnings)
        self._fit_name_column()

    def viewportEvent(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self._fit_name_column()
        return super().viewportEvent(event)

    def _fit_name_column(self) -> None:
        header = self.horizontalHeader()
        spare_width = self.viewport().width() - header.length() + header.sectionSize(0)
        self.setColumnWidth(
            0, max(spare_width, self.sizeHintForColumn(0), header.sectionSizeHint(0))
        )


class VariableTable(QStackedWidget):
    """Displays a `Table` whose columns change, such as those of the covariates."""

    def __init__(self) -> None:
        super().__init__()
        self.table = Table((), [])

    def set_table(self, table: Table) -> None:
        if table != self.table:
            self.table = table
            if previous_view := self.currentWidget():
                self.removeWidget(previous_view)
                previous_view.deleteLater()
            view = ResultTable(table.columns)
            self.addWidget(view)
            view.set_rows(table.rows, current_row=-1)
