"""Chooses the dates of the results: all of them, a named season, or any range."""

from datetime import date

from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtWidgets import QHBoxLayout, QWidget

from app.domain.survey import NamedSeason
from app.gui.common.factories import create_button, create_combo_box, create_label, populate_layout
from app.gui.results.seasons_dialog import DateRangeEdit, SeasonsDialog
from app.gui.workspace import Workspace
from app.workflows.survey.seasons import list_seasons

ALL_DATES, CUSTOM_DATES = "All dates", "Custom dates"


class DateSelector(QWidget):
    range_changed = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.seasons: list[NamedSeason] = []
        # Its items are `ALL_DATES`, each of `seasons`, and `CUSTOM_DATES`.
        self.season_combo = create_combo_box(14)
        self.season_combo.setAccessibleName("Season")
        self.season_combo.addItems([ALL_DATES, CUSTOM_DATES])
        self.range_edit = DateRangeEdit()
        self.season_combo.activated.connect(self._select_item)
        self.range_edit.edited.connect(self._select_custom_dates)
        populate_layout(
            QHBoxLayout(self),
            (
                create_label("Season", word_wrap=False),
                self.season_combo,
                self.range_edit,
                create_button("Seasons…", self._open_seasons_dialog),
            ),
        )

    @property
    def date_range(self) -> tuple[date, date] | None:
        return self.range_edit.get_range() if self.season_combo.currentIndex() else None

    def reload_seasons(self) -> None:
        """Keep the selected season after an edit or an undo, or select all dates if it is gone."""
        seasons = list_seasons(self._workspace.project)
        if seasons == self.seasons:
            return
        selected = self._get_selected_season()
        index = len(seasons) + 1 if self.season_combo.currentIndex() > len(self.seasons) else 0
        if selected:
            names = [season.name for season in seasons]
            ranges = [season.date_range for season in seasons]
            if selected.name in names:
                index = names.index(selected.name) + 1
            elif selected.date_range in ranges:
                index = ranges.index(selected.date_range) + 1
        self.seasons = seasons
        with QSignalBlocker(self.season_combo):
            self.season_combo.clear()
            self.season_combo.addItems(
                [ALL_DATES, *(season.name for season in seasons), CUSTOM_DATES]
            )
            self.season_combo.setCurrentIndex(index)
        self._show_selected_season()

    def show_survey_dates(self, date_range: tuple[date, date] | None) -> None:
        """Display `date_range`, the extent of the survey, while all dates are selected."""
        if date_range and self.date_range is None:
            self.range_edit.set_range(date_range)

    def _get_selected_season(self) -> NamedSeason | None:
        return dict(enumerate(self.seasons, start=1)).get(self.season_combo.currentIndex())

    def _show_selected_season(self) -> None:
        if season := self._get_selected_season():
            self.range_edit.set_range(season.date_range)

    def _select_item(self) -> None:
        self._show_selected_season()
        self.range_changed.emit()

    def _select_custom_dates(self) -> None:
        self.season_combo.setCurrentIndex(len(self.seasons) + 1)
        self.range_changed.emit()

    def _open_seasons_dialog(self) -> None:
        SeasonsDialog(self._workspace, self.range_edit.get_range(), self).open()
