"""The dialog that adds, changes and deletes named seasons."""

from datetime import date
from functools import partial

from PySide6.QtCore import QDate, QSignalBlocker, Signal
from PySide6.QtWidgets import QDateEdit, QDialogButtonBox, QHBoxLayout, QLineEdit, QWidget

from app.domain.survey import NamedSeason
from app.errors import UserError
from app.gui.common.factories import (
    create_button,
    create_column,
    create_label,
    create_row,
    populate_layout,
)
from app.gui.common.form_dialog import FormDialog
from app.gui.widgets.text_table import TextTable
from app.gui.workspace import Workspace
from app.reporting.survey.seasons import SEASON_COLUMNS, format_season_rows
from app.workflows.survey.seasons import delete_season, list_seasons, save_season


class DateRangeEdit(QWidget):
    """Two date fields. They may be in either order, as they are while one is being typed."""

    edited = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.first_edit, self.last_edit = edits = [QDateEdit(QDate.currentDate()) for _ in range(2)]
        for edit, name in zip(edits, SEASON_COLUMNS[1:], strict=True):
            edit.setAccessibleName(name)
            edit.setDisplayFormat("yyyy-MM-dd")
            edit.setCalendarPopup(True)
            edit.dateChanged.connect(self.edited)
        items = self.first_edit, create_label("to", word_wrap=False), self.last_edit
        populate_layout(QHBoxLayout(self), items)

    def get_range(self) -> tuple[date, date]:
        first, last = sorted((self.first_edit.date(), self.last_edit.date()))
        return date(*first.getDate()), date(*last.getDate())

    def set_range(self, date_range: tuple[date, date]) -> None:
        for edit, day in zip((self.first_edit, self.last_edit), date_range, strict=True):
            with QSignalBlocker(edit):
                edit.setDate(QDate(day.year, day.month, day.day))


class SeasonsDialog(FormDialog):
    """Each button saves at once, as one undo step. `date_range` is the default for a new season."""

    def __init__(
        self, workspace: Workspace, date_range: tuple[date, date], parent: QWidget
    ) -> None:
        super().__init__("Seasons", parent, QDialogButtonBox.StandardButton.Close, min_width=520)
        self._workspace = workspace
        self._seasons: list[NamedSeason] = []
        self.table = TextTable(SEASON_COLUMNS, stretch_column=0)
        self.table.set_placeholder_text("Name a range of dates, to count it alone or compare it.")
        self.name_edit = QLineEdit(placeholderText="Such as Dry 2026")
        self.range_edit = DateRangeEdit()
        self.range_edit.set_range(date_range)
        self.error_label = create_label(role="error")
        add_button = create_button("Add", partial(self._save_season, is_new=True), primary=True)
        add_button.setDefault(True)
        self._selection_buttons = (
            create_button("Save changes", partial(self._save_season, is_new=False)),
            create_button("Delete", self._delete_season),
        )
        self.add_rows(
            self.table,
            ("Name", self.name_edit),
            ("Dates", create_column(create_row(self.range_edit, None))),
            self.error_label,
            create_column(create_row(add_button, *self._selection_buttons, None, self.buttons)),
        )
        self.table.selectionModel().selectionChanged.connect(self._show_selection)
        self._reload_seasons()

    @property
    def _selected_season(self) -> NamedSeason | None:
        rows = self.table.selectionModel().selectedRows()
        return self._seasons[rows[0].row()] if rows else None

    def _reload_seasons(self) -> None:
        self._seasons = list_seasons(self._workspace.project)
        self.table.set_rows(format_season_rows(self._seasons), current_row=-1)
        self.name_edit.clear()
        self.name_edit.setFocus()
        self.error_label.clear()
        self._show_selection()

    def _show_selection(self) -> None:
        if season := self._selected_season:
            self.name_edit.setText(season.name)
            self.range_edit.set_range(season.date_range)
        for button in self._selection_buttons:
            button.setEnabled(season is not None)

    def _save_season(self, is_new: bool) -> None:
        season = NamedSeason(self.name_edit.text(), *self.range_edit.get_range())
        old_season = None if is_new else self._selected_season
        try:
            self._workspace.require_editable()
            self._workspace.apply_edit(save_season, season, old_season.name if old_season else None)
        except UserError as error:
            self.error_label.setText(str(error))
        else:
            self._reload_seasons()

    def _delete_season(self) -> None:
        if season := self._selected_season:
            self._workspace.require_editable()
            self._workspace.apply_edit(delete_season, season.name)
            self._reload_seasons()
