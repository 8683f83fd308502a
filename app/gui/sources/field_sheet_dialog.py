"""The dialog that previews a parsed field sheet and imports it."""

from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QButtonGroup, QDialog, QRadioButton, QVBoxLayout, QWidget

from app.domain.survey import DateOrder
from app.domain.text import format_count
from app.gui.common.factories import create_button, create_column, create_label, create_row
from app.gui.widgets.text_table import TextTable
from app.gui.workspace import Workspace
from app.reporting.field_sheet import (
    FIELD_SHEET_COLUMNS,
    format_field_sheet_import,
    format_preview_notes,
    format_preview_rows,
)
from app.workflows.survey.field_sheet import import_field_sheet, preview_field_sheet


class FieldSheetDialog(QDialog):
    def __init__(self, workspace: Workspace, path: Path, parent: QWidget) -> None:
        # Parse first, so that an unreadable file raises before `parent` gains a child.
        self._preview = preview_field_sheet(workspace.project, path)
        super().__init__(parent)
        self._workspace = workspace
        self._path = path
        self.setWindowTitle("Field sheet")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.resize(1120, 540)
        self.heading_label = create_label(role="lead")
        self.remarks_label = create_label(role="hint")
        self.table = TextTable(FIELD_SHEET_COLUMNS, stretch_column=len(FIELD_SHEET_COLUMNS) - 1)
        self._import_button = create_button("Import", self._import_preview, primary=True)
        buttons = (
            create_button("Read it again", self._reload_preview),
            create_button("Cancel", self.reject),
            self._import_button,
        )
        self._date_order_group = QButtonGroup(self)
        self._date_order_label = create_label()
        for button_id in range(len(DateOrder)):
            self._date_order_group.addButton(QRadioButton(self), button_id)
        self._date_order_group.idClicked.connect(self._reload_preview)
        self._date_order_panel = create_column(
            self._date_order_label, create_row(*self._date_order_group.buttons(), None)
        )
        self._date_order_panel.hide()
        QVBoxLayout(self).addWidget(
            create_column(
                self.heading_label,
                self._date_order_panel,
                self.table,
                create_row(self.remarks_label, *buttons, stretch_index=0),
            )
        )
        for button in buttons:
            button.setAutoDefault(False)
        self._show_preview()

    def _reload_preview(self) -> None:
        """Parse the file again with the selected date order; the user may have edited it."""
        date_order = dict(enumerate(DateOrder)).get(self._date_order_group.checkedId())
        self._preview = preview_field_sheet(self._workspace.project, self._path, date_order)
        self._show_preview()

    def _show_preview(self) -> None:
        field_sheet = self._preview.field_sheet
        if ambiguous_date := field_sheet.ambiguous_date:
            self._date_order_panel.show()
            self._date_order_label.setText(
                f"What does “{ambiguous_date.text}” in row {ambiguous_date.row_number} mean?"
            )
            for order, button in zip(DateOrder, self._date_order_group.buttons(), strict=True):
                candidate = ambiguous_date.date_candidates.get(order)
                button.setVisible(candidate is not None)
                button.setText(f"{candidate:%d %B %Y}  ({order.description})" if candidate else "")
            heading = "The dates can be read in more than one way"
        elif errors := field_sheet.errors:
            heading = f"Correct {format_count(len(errors), 'row')} in the sheet, and read it again"
        else:
            heading = f"Check {format_count(len(field_sheet.rows), 'row')}, then import"
        self.heading_label.setText(heading)
        self.table.set_rows(list(format_preview_rows(self._preview)))
        self.remarks_label.setText(" ".join(format_preview_notes(self._preview)))
        self._import_button.setEnabled(self._preview.is_importable)

    def _import_preview(self) -> None:
        summary = self._workspace.apply_edit(import_field_sheet, self._preview)
        self._workspace.job_runner.show_status(format_field_sheet_import(summary))
        self.accept()
