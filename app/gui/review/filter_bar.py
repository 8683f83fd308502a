"""The Review page's filter controls, threshold slider and result counts."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import date

from PySide6.QtCore import QDate, QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import (
    QComboBox,
    QDateEdit,
    QDialogButtonBox,
    QVBoxLayout,
    QWidget,
)

from app.domain.filters import MIN_SCORE_THRESHOLD, ImageSubset, ResultFilter, SortOrder
from app.domain.records import Status
from app.domain.review.observation_filter import ObservationFilter
from app.domain.text import format_count
from app.gui.common.factories import (
    create_button,
    create_combo_box,
    create_label,
    create_row,
    create_slider,
    escape_mnemonics,
    populate_layout,
)
from app.gui.common.form_dialog import FormDialog
from app.gui.common.theme import create_icon
from app.gui.review.observations.filter_button import ObservationFilterButton
from app.gui.workspace import Workspace
from app.reporting.labels import SORT_ORDER_LABELS, format_label
from app.workflows.annotation.observations import restrict_filter
from app.workflows.review.browse import ResultOverview
from app.workflows.review.burst_listing import BurstCounts

type DateRange = tuple[date, date]

# The content combo's item data is None (all bursts), a key of `_STATUS_OPTIONS`, `BLANK_SAMPLE`,
# or a label with `_LABEL_PREFIX`, which keeps a species' name distinct from the other values.
BLANK_SAMPLE = "A sample of the blanks"
_LABEL_PREFIX = "label:"
_DETECTED_OPTION = "With detections"
_STATUS_OPTIONS = {
    _DETECTED_OPTION: Status.DETECTED,
    "Blank": Status.BLANK,
    "Unreadable": Status.FAILED,
}
_REVIEW_STATE_OPTIONS = {"Reviewed or not": None, "Unreviewed": False, "Reviewed": True}
_MIN_SCORE_OPTIONS = {"Any score": 0.0} | {
    f"Score from {percent}%": percent / 100 for percent in (30, 50, 70, 90)
}


@dataclass(frozen=True)
class FilterRequest:
    """The state of the controls, for a worker thread to list the bursts of."""

    result_filter: ResultFilter
    observation_filter: ObservationFilter
    is_sample: bool
    # The user has set no filter, so the first of `preferred_labels` that has bursts is listed.
    is_default: bool
    preferred_labels: tuple[str, ...]

    def has_same_conditions(self, other: FilterRequest | None) -> bool:
        """Return whether `other` selects the same bursts, apart from the score threshold."""
        return (
            other is not None
            and (self.observation_filter, self.is_sample)
            == (other.observation_filter, other.is_sample)
            and replace(self.result_filter, threshold=other.result_filter.threshold)
            == other.result_filter
        )


class DateRangeDialog(FormDialog):
    """Calls `on_selected` with an inclusive date range, or with None to accept any date."""

    def __init__(
        self,
        initial_range: DateRange,
        on_selected: Callable[[DateRange | None], object],
        parent: QWidget,
    ) -> None:
        super().__init__("Dates", parent, QDialogButtonBox.StandardButton.Ok)
        self.start_edit, self.end_edit = (
            QDateEdit(  # type: ignore[call-overload]  # The stubs omit inherited properties.
                QDate(day.year, day.month, day.day), calendarPopup=True, displayFormat="yyyy-MM-dd"
            )
            for day in initial_range
        )
        self.buttons.addButton("Any date", QDialogButtonBox.ButtonRole.RejectRole).clicked.connect(
            lambda: on_selected(None)
        )
        self.buttons.accepted.connect(self.accept)
        self.accepted.connect(lambda: on_selected(self._get_date_range()))
        self.add_rows(
            ("From", self.start_edit),
            ("To", self.end_edit),
            create_label("Photos with no date are left out.", "hint"),
            self.buttons,
        )

    def _get_date_range(self) -> DateRange:
        days = [
            date(day.year(), day.month(), day.day())
            for day in (self.start_edit.date(), self.end_edit.date())
        ]
        return min(days), max(days)


class FilterBar(QWidget):
    """Builds a `ResultFilter` from its controls. The slider sets `Workspace.threshold`."""

    filter_changed = Signal()
    repeats_requested = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.is_default = True
        self.date_range: DateRange | None = None
        self._overview: ResultOverview | None = None
        self._image_subset: ImageSubset | None = None
        self.subset_button = create_button("", self._clear_image_subset)
        self.subset_button.setIcon(create_icon("close"))
        self.subset_button.setToolTip("These photos were chosen under Results. Click to see all.")
        self.subset_button.hide()
        self.content_combo = self._create_filter_combo("What to show", ["All bursts"], 20)
        self.review_state_combo = self._create_filter_combo(
            "Review state", _REVIEW_STATE_OPTIONS, 11
        )
        self.min_score_combo = self._create_filter_combo("Minimum score", _MIN_SCORE_OPTIONS, 11)
        self.station_combo = self._create_filter_combo("Station", ["All stations"], 11)
        self.order_combo = self._create_filter_combo("Order", SORT_ORDER_LABELS.values(), 14)
        self.date_range_button = create_button("Any date", self._open_date_range_dialog)
        self.attributes_button = ObservationFilterButton(workspace)
        self.attributes_button.filter_changed.connect(self._apply_attribute_filter)
        self._select_review_state(False)
        self.order_combo.setCurrentText(SORT_ORDER_LABELS[SortOrder.SCORE])
        self.threshold_slider = create_slider(
            "A photo with no score this high is blank",
            minimum=round(100 * MIN_SCORE_THRESHOLD),
            maximum=95,
            value=0,
            width=170,
        )
        self.threshold_slider.setPageStep(5)
        self.threshold_slider.valueChanged.connect(self._set_threshold_percent)
        self.threshold_slider.sliderReleased.connect(workspace.save_threshold)
        self.threshold_label = create_label(word_wrap=False)
        self.reset_button = create_button(
            "Reset", lambda: self._set_threshold_percent(self._default_threshold_percent)
        )
        self.reset_button.hide()
        self.counts_label = create_label(role="hint", word_wrap=False)
        self.repeats_button = create_button("Repeat detections", self.repeats_requested.emit)
        populate_layout(
            QVBoxLayout(self),
            (
                create_row(
                    self.content_combo,
                    self.review_state_combo,
                    self.min_score_combo,
                    self.station_combo,
                    self.date_range_button,
                    self.attributes_button,
                    None,
                    self.order_combo,
                ),
                create_row(
                    self.threshold_label,
                    self.threshold_slider,
                    self.reset_button,
                    self.counts_label,
                    None,
                    self.subset_button,
                    self.repeats_button,
                ),
            ),
        )

    @property
    def _default_threshold_percent(self) -> int:
        return round(100 * self._overview.threshold) if self._overview else 0

    def get_request(self) -> FilterRequest:
        result_filter, workspace = self.get_filter(), self._workspace
        active_names = [workspace.active_species.name] if workspace.active_species else []
        return FilterRequest(
            result_filter,
            self.attributes_button.observation_filter,
            is_sample=self.content_combo.currentData() == BLANK_SAMPLE,
            is_default=self.is_default,
            preferred_labels=(*active_names, *workspace.species_names),
        )

    def get_export_filter(self) -> ResultFilter:
        """Return the conditions that the user has set, including those on attributes."""
        if self.is_default:
            return ResultFilter(threshold=self._workspace.threshold)
        return restrict_filter(
            self._workspace.project, self.get_filter(), self.attributes_button.observation_filter
        )

    def show_default_filter(self, result_filter: ResultFilter) -> None:
        if result_filter.label is not None:
            self._select_label(result_filter.label)
        else:
            self._select_content(_DETECTED_OPTION, _DETECTED_OPTION)

    def get_filter(self) -> ResultFilter:
        content = self.content_combo.currentData() or ""
        return ResultFilter(
            status=_STATUS_OPTIONS.get(content),
            label=content.removeprefix(_LABEL_PREFIX)
            if content.startswith(_LABEL_PREFIX)
            else None,
            threshold=self._workspace.threshold,
            min_score=_MIN_SCORE_OPTIONS[self.min_score_combo.currentText()],
            station=self.station_combo.currentData(),
            date_range=self.date_range,
            is_reviewed=_REVIEW_STATE_OPTIONS[self.review_state_combo.currentText()],
            order=list(SORT_ORDER_LABELS)[self.order_combo.currentIndex()],
            subset=self._image_subset,
        )

    def apply_image_subset(self, result_filter: ResultFilter) -> None:
        """Reset the controls to the label, review state and image subset of `result_filter`."""
        with QSignalBlocker(self.attributes_button):
            self.attributes_button.clear_filter()
        self._select_label(result_filter.label)
        self._select_review_state(result_filter.is_reviewed)
        self.min_score_combo.setCurrentIndex(0)
        self.station_combo.setCurrentIndex(0)
        self.order_combo.setCurrentText(SORT_ORDER_LABELS[SortOrder.TIME])
        self._image_subset = subset = result_filter.subset
        title = self.fontMetrics().elidedText(
            subset.title if subset else "", Qt.TextElideMode.ElideMiddle, 170
        )
        self.subset_button.setText(escape_mnemonics(title))
        self.subset_button.setVisible(subset is not None)
        self.set_date_range(None)

    def set_date_range(self, date_range: DateRange | None) -> None:
        self.date_range = date_range
        self.date_range_button.setText(
            f"{date_range[0]} to {date_range[1]}" if date_range else "Any date"
        )
        self._apply_user_filter()

    def show_repeat_count(self, group_count: int) -> None:
        self.repeats_button.setText(f"Repeat detections  ({group_count})")

    def show_overview(self, overview: ResultOverview, burst_counts: BurstCounts) -> None:
        self._overview = overview
        self._show_threshold()
        status_counts = burst_counts.by_status
        all_count = burst_counts.get_matching_count(
            replace(self.get_filter(), status=None, label=None)
        )
        detected_item, *other_status_items = (
            (f"{name}  ({status_counts[status]:,})", name)
            for name, status in _STATUS_OPTIONS.items()
        )
        label_items = [
            (f"{format_label(label)}  ({burst_count:,})", _LABEL_PREFIX + label)
            for label, burst_count in burst_counts.by_label.items()
        ]
        _update_combo_items(
            self.content_combo,
            [
                (f"All bursts  ({all_count:,})", None),
                detected_item,
                *label_items,
                *other_status_items,
                (BLANK_SAMPLE, BLANK_SAMPLE),
            ],
        )
        _update_combo_items(
            self.station_combo,
            [("All stations", None), *((station, station) for station in overview.stations)],
        )
        self.counts_label.setText(_format_counts(overview))
        self.date_range_button.setEnabled(overview.date_range is not None)

    def _apply_user_filter(self) -> None:
        self.is_default = False
        self.filter_changed.emit()

    def _apply_attribute_filter(self) -> None:
        # Most attributes belong to reviewed bursts, which the initial review state would hide.
        if self.attributes_button.observation_filter and self.get_filter().is_reviewed is False:
            self._select_review_state(None)
        if self.is_default:
            self._select_label(None)
        self._apply_user_filter()

    def _select_review_state(self, is_reviewed: bool | None) -> None:
        self.review_state_combo.setCurrentIndex(
            list(_REVIEW_STATE_OPTIONS.values()).index(is_reviewed)
        )

    def _select_label(self, label: str | None) -> None:
        if label is None:
            self.content_combo.setCurrentIndex(0)
        else:
            self._select_content(format_label(label), _LABEL_PREFIX + label)

    def _select_content(self, text: str, data: str) -> None:
        # The combo has its items only once the overview has loaded.
        if self.content_combo.findData(data) < 0:
            self.content_combo.addItem(text, data)
        self.content_combo.setCurrentIndex(self.content_combo.findData(data))

    def _clear_image_subset(self) -> None:
        self._image_subset = None
        self.subset_button.hide()
        self.filter_changed.emit()

    def _open_date_range_dialog(self) -> None:
        initial_range = (
            self.date_range
            or (self._overview and self._overview.date_range)
            or (date.today(), date.today())
        )
        DateRangeDialog(initial_range, self.set_date_range, self).open()

    def _set_threshold_percent(self, percent: int) -> None:
        """Store `percent` in the workspace, or None if it equals the model's default."""
        if self._overview is not None:
            is_default = percent == self._default_threshold_percent
            self._workspace.threshold = None if is_default else percent / 100
            self._show_threshold()
            self.filter_changed.emit()
            if not self.threshold_slider.isSliderDown():
                self._workspace.save_threshold()

    def _show_threshold(self) -> None:
        threshold = self._workspace.threshold
        percent = self._default_threshold_percent if threshold is None else round(100 * threshold)
        with QSignalBlocker(self.threshold_slider):
            self.threshold_slider.setValue(percent)
        self.threshold_label.setText(f"Threshold {percent:02}%")
        self.reset_button.setVisible(threshold is not None)

    def _create_filter_combo(
        self, accessible_name: str, texts: Iterable[str], min_characters: int
    ) -> QComboBox:
        combo = create_combo_box(min_characters)
        combo.setMaxVisibleItems(24)
        combo.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        combo.setAccessibleName(accessible_name)
        combo.addItems(list(texts))
        combo.activated.connect(lambda: self._apply_user_filter())
        # The index is brought up to date while the user chooses an item.
        combo.highlighted.connect(lambda: self._workspace.flush_edits())
        return combo


def _format_counts(overview: ResultOverview) -> str:
    status_counts = overview.counts.by_status
    phrases = [
        f"{format_count(status_counts[Status.DETECTED], 'photo')} with detections",
        f"{status_counts[Status.BLANK]:,} blank",
    ]
    optional_counts = {
        "unreadable": status_counts[Status.FAILED],
        "with no date": overview.counts.undated_count,
    }
    return ", ".join(
        phrases + [f"{count:,} {text}" for text, count in optional_counts.items() if count]
    )


def _update_combo_items(combo: QComboBox, items: list[tuple[str, str | None]]) -> None:
    """Set the (text, data) `items` in place: the popup may be open while a scan changes counts."""
    selected_data = combo.currentData()
    while combo.count() > len(items):
        combo.removeItem(combo.count() - 1)
    for index, (text, data) in enumerate(items):
        if index == combo.count():
            combo.addItem("")
        combo.setItemText(index, text)
        combo.setItemData(index, data)
    combo.setCurrentIndex(max(combo.findData(selected_data), 0) if selected_data else 0)
