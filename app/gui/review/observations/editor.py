"""Edits the observations of one burst. Every value is stored as soon as it is entered."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeyEvent, QKeySequence, QShortcut
from PySide6.QtWidgets import QMenu, QScrollArea, QToolButton, QVBoxLayout, QWidget

from app.domain.records import UNLABELED, ImageResult, Observation, ObservationDetails
from app.domain.review.answers import Flag
from app.domain.review.counts import suggest_count, suggest_label, sum_counts
from app.errors import UserError, requires_dialog
from app.gui.common.factories import (
    create_combo_box,
    create_label,
    create_row,
    format_tooltip,
    populate_layout,
)
from app.gui.common.theme import WARNING_COLOR, create_icon
from app.gui.common.workers import LatestTaskRunner
from app.gui.review.observations.fields_dialog import FieldsDialog
from app.gui.review.observations.form import ObservationForm
from app.gui.review.observations.reviewer_dialog import ReviewerDialog
from app.gui.workspace import Workspace
from app.reporting.labels import format_label
from app.reporting.review import format_observation, format_signature
from app.workflows.annotation import observations
from app.workflows.annotation.fields import list_fields
from app.workflows.verification.answers import compute_model_probability

ADD_SHORTCUT = "Ctrl+N"
_NO_OBSERVATION_TEXT = "No observation yet"
# By flag: its name, and its icons when it is clear and when it is set.
_FLAG_BUTTONS = {
    Flag.STAR: ("Star", "star-outline", "star"),
    Flag.SECOND_OPINION: ("Needs a second opinion", "help-circle-outline", "help-circle"),
}


class ObservationEditor(QWidget):
    """Shows one observation at a time, or a draft that the first entered value stores."""

    editing_finished = Signal()  # the user pressed Enter or Escape

    def __init__(self, workspace: Workspace, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self._workspace = workspace
        self._image_ids: list[int] = []  # the shown frame first
        self._observations: list[Observation] = []
        self._current: Observation | None = None  # None for a draft
        self._draft_label: str | None = None  # of a draft beside other observations
        self._preferred_label: str | None = None
        self._results: list[ImageResult] | None = None  # None while they are loading
        self._result_runner = LatestTaskRunner(self, is_deferred=True)
        self.form = ObservationForm(workspace)
        self.observation_combo = create_combo_box(6)
        self.observation_combo.setAccessibleName("Observations of this burst")
        self.add_button = _create_tool_button(
            f"Add an observation ({ADD_SHORTCUT})", "plus", self._start_draft
        )
        self.delete_button = _create_tool_button(
            "Delete this observation", "delete-outline", self._delete_observation
        )
        self.flag_buttons = {
            flag: _create_tool_button(name, icon_name, partial(self._toggle_flag, flag))
            for flag, (name, icon_name, _) in _FLAG_BUTTONS.items()
        }
        self._flag_icons = {
            flag: (create_icon(clear_name), create_icon(set_name, WARNING_COLOR))
            for flag, (_, clear_name, set_name) in _FLAG_BUTTONS.items()
        }
        self.accept_action = self.form.count_input.addAction(
            create_icon("check"), self.form.count_input.ActionPosition.TrailingPosition
        )
        self.status_label = create_label(role="hint", word_wrap=False)
        self.status_label.setMinimumWidth(1)
        self.error_label = create_label(role="error")
        self._build_layout()
        self.observation_combo.activated.connect(self._select_observation)
        self.accept_action.triggered.connect(self._accept_suggested_count)
        self.form.count_input.returnPressed.connect(self._accept_count_if_empty)
        self.form.details_edited.connect(self._store_changes)
        self.form.species_chooser.label_selected.connect(self._store_label)
        shortcut = QShortcut(QKeySequence(ADD_SHORTCUT), self, self._start_draft)
        shortcut.setContext(Qt.ShortcutContext.WidgetWithChildrenShortcut)
        workspace.data_changed.connect(self._reload_data)
        self._reload_data()

    def set_burst(
        self, image_ids: Sequence[int], image_id: int | None = None, label: str | None = None
    ) -> None:
        """Edit the burst of the frames `image_ids`, of which `image_id` is shown.

        `label` is proposed for an unanswered burst, if the model found it there.
        """
        ordered_ids = sorted(map(int, image_ids), key=lambda other_id: other_id != image_id)
        is_same_burst = set(ordered_ids) == set(self._image_ids)
        if not is_same_burst:
            self.form.commit_pending_text()
        self._image_ids, self._preferred_label = ordered_ids, label
        if not is_same_burst:
            self._current = self._draft_label = self._results = None
            self.error_label.hide()
            self._load_burst(keep_pending=False)

    def focus_count(self) -> None:
        """Focus the count, or the species if the burst has no label that could be counted."""
        self._workspace.flush_edits()
        self._get_results()
        self._show_observation(keep_pending=True)
        if self.form.count_input.isEnabled():
            self.form.count_input.setFocus(Qt.FocusReason.ShortcutFocusReason)
        else:
            self.form.species_chooser.setFocus(Qt.FocusReason.ShortcutFocusReason)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self._draft_label = None
            self.error_label.hide()
            self._load_burst(keep_pending=False)
            self.editing_finished.emit()
        elif event.key() not in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            super().keyPressEvent(event)
        elif self.error_label.isHidden():
            self.editing_finished.emit()

    def _build_layout(self) -> None:
        self.menu_button = _create_tool_button("Fields and reviewer", "dots-vertical", lambda: None)
        menu = QMenu(self)
        menu.addAction("Fields…", lambda: FieldsDialog(self._workspace, self).open())
        menu.addAction("Reviewer's name…", lambda: ReviewerDialog(self).open())
        self.menu_button.setMenu(menu)
        self.menu_button.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        buttons = (self.add_button, self.delete_button, *self.flag_buttons.values())
        header = create_row(
            self.observation_combo, *buttons, self.menu_button, stretch_index=0, spacing=2
        )
        scroll_area = QScrollArea(widgetResizable=True)
        scroll_area.setProperty("role", "plain")
        scroll_area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        scroll_area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        scroll_area.setWidget(self.form)
        items = header, scroll_area, self.error_label, self.status_label
        populate_layout(QVBoxLayout(self), items, stretch_index=1, spacing=4)
        self.error_label.hide()

    def _reload_data(self) -> None:
        self.form.set_fields(list_fields(self._workspace.project))
        self._load_burst(keep_pending=True)

    def _load_burst(self, keep_pending: bool) -> None:
        """Read the burst's observations now, and its boxes on a worker thread."""
        items = observations.list_burst_observations(self._workspace.project, self._image_ids)
        # `not SPECIES` accompanies every corrected label, and would only clutter the list.
        positives = [item for item in items if item.is_present]
        self._observations = positives + [
            item
            for item in items
            if not item.is_present and (item.details.has_remarks or not positives)
        ]
        current_id = self._current and self._current.id
        ranked_items = sorted(
            self._observations,
            key=lambda item: (
                item.id != current_id,
                not item.is_present,
                item.label != self._preferred_label,
            ),
        )
        self._current = next(iter(ranked_items), None) if self._draft_label is None else None
        self._show_observation(keep_pending)
        if self._image_ids:
            self._result_runner.submit(self._create_result_query(), self._show_results)
        else:
            self._result_runner.cancel()

    def _create_result_query(self) -> Callable[[], list[ImageResult]]:
        project, threshold = self._workspace.project, self._workspace.threshold
        return partial(observations.list_burst_results, project, self._image_ids, threshold)

    def _get_results(self) -> list[ImageResult]:
        if self._results is None or self._result_runner.is_busy:
            self._result_runner.cancel()
            self._results = self._create_result_query()()
        return self._results

    def _show_results(self, results: list[ImageResult]) -> None:
        self._results = results
        self._show_observation(keep_pending=True)

    def _get_positive(self) -> Observation | None:
        return self._current if self._current and self._current.is_present else None

    def _get_label(self) -> str | None:
        """Return the label that an entered value would be stored for."""
        if positive := self._get_positive():
            return positive.label
        return self._draft_label or suggest_label(self._results or (), self._preferred_label)

    def _get_suggested_count(self) -> int | None:
        """Return the model's count less the other observations', unless a count is stored."""
        label, positive = self._get_label(), self._get_positive()
        if label is None or (positive and positive.details.count):
            return None
        count = suggest_count(self._results or (), label) or 0
        return max(count - (sum_counts(self._observations, label) or 0), 0) or None

    def _show_observation(self, keep_pending: bool) -> None:
        current, label, form = self._current, self._get_label(), self.form
        details = current.details if current else ObservationDetails()
        self.setEnabled(bool(self._image_ids))
        is_writable = not self._workspace.read_only_reason
        for widget in (form, self.menu_button, *self.flag_buttons.values()):
            widget.setEnabled(is_writable)
        self.add_button.setEnabled(is_writable and self._get_positive() is not None)
        self.delete_button.setEnabled(is_writable and current is not None)
        self._list_observations()
        is_proposal = not (self._get_positive() or self._draft_label)
        form.species_chooser.setPlaceholderText(f"{format_label(label)}?" if label else "Choose")
        form.species_chooser.set_label(None if is_proposal else label)
        form.enable_attributes(label is not None or self._results is None)
        form.show_details(details, keep_pending)
        for flag, button in self.flag_buttons.items():
            button.setIcon(self._flag_icons[flag][getattr(details, flag)])
            button.setAccessibleDescription("On" if getattr(details, flag) else "Off")
        count = self._get_suggested_count()
        form.count_input.setPlaceholderText(f"{count}?" if count else "")
        self.accept_action.setVisible(count is not None)
        self.accept_action.setToolTip(f"Accept the model's count of {count} (Enter)")
        group_size = sum_counts(self._observations, label) if label else None
        parts = (
            group_size and f"Group size {group_size:,}",
            count and not group_size and f"The model counts {count:,}",
            current and format_signature(current),
        )
        self.status_label.setText(" · ".join(part for part in parts if isinstance(part, str)))
        self.status_label.setToolTip(format_tooltip(self.status_label.text()))

    def _list_observations(self) -> None:
        texts = [
            _NO_OBSERVATION_TEXT if item.label == UNLABELED else format_observation(item)
            for item in self._observations
        ]
        if self._current is None:
            texts.append("New observation" if texts else _NO_OBSERVATION_TEXT)
        if len(texts) > 1:
            texts = [f"{n} of {len(texts)}: {text}" for n, text in enumerate(texts, start=1)]
        combo = self.observation_combo
        if texts != [combo.itemText(index) for index in range(combo.count())]:
            combo.clear()
            combo.addItems(texts)
        combo.setCurrentIndex([*self._observations, None].index(self._current))

    def _select_observation(self, index: int) -> None:
        if index < len(self._observations):
            self._current, self._draft_label = self._observations[index], None
            self._show_observation(keep_pending=False)

    def _start_draft(self) -> None:
        self.form.commit_pending_text()
        if positive := self._get_positive():
            self._current, self._draft_label = None, positive.label
            self._show_observation(keep_pending=False)
            self.focus_count()

    def _accept_count_if_empty(self) -> None:
        # `returnPressed` precedes the commit, so a count that the user erased is still stored.
        if not self.form.count_input.text():
            self._accept_suggested_count()

    def _accept_suggested_count(self) -> None:
        if count := self._get_suggested_count():
            self._store_changes({"count": count})

    def _store_changes(self, changes: Mapping[str, Any]) -> None:
        self._workspace.flush_edits()
        is_remark = changes.keys() <= {"notes", *Flag} and self._draft_label is None
        if (current := self._current) and (current.is_present or is_remark):
            self._apply_edit(observations.update_observation, current.id, **changes)
        elif any(changes.values()):
            self._get_results()
            if (label := UNLABELED if is_remark else self._get_label()) is None:
                self._show_error("This burst has no label. Choose a species first.")
            else:
                self._add_observation(label, changes)

    def _store_label(self, label: str) -> None:
        self._workspace.flush_edits()
        if (positive := self._get_positive()) is None:
            self._add_observation(label, {})
        elif label != positive.label:
            arguments = self._image_ids, positive.id, label, self._compute_probability(label)
            self._apply_edit(observations.relabel_observation, *arguments)

    def _add_observation(self, label: str, changes: Mapping[str, Any]) -> None:
        arguments = self._image_ids, label, self._compute_probability(label)
        if self._apply_edit(observations.add_observation, *arguments, **changes):
            items = [item for item in self._observations if item.label == label]
            self._current, self._draft_label = next(reversed(items), self._current), None
            self._show_observation(keep_pending=True)

    def _compute_probability(self, label: str) -> float | None:
        return compute_model_probability(self._workspace.project, self._get_results(), label)

    def _toggle_flag(self, flag: Flag) -> None:
        self.form.commit_pending_text()
        self._store_changes({flag: not (self._current and getattr(self._current.details, flag))})

    def _delete_observation(self) -> None:
        self.form.commit_pending_text()
        if self._current is not None:
            self._apply_edit(observations.delete_observation, self._current.id)

    def _apply_edit(self, edit: Callable[..., object], *args: object, **changes: object) -> bool:
        """Apply `edit`, and return whether it was valid."""
        self.error_label.hide()
        try:
            self._workspace.apply_edit(edit, *args, **changes)
        except UserError as error:
            if requires_dialog(error):
                raise
            self._show_error(str(error))
            return False
        return True

    def _show_error(self, text: str) -> None:
        self.error_label.setText(text)
        self.error_label.show()
        # The status bar keeps the message if the selection moves to another burst.
        self._workspace.job_runner.show_status(text)


def _create_tool_button(name: str, icon_name: str, on_click: Callable[[], object]) -> QToolButton:
    button = QToolButton()
    button.setIcon(create_icon(icon_name))
    button.setText(name)
    button.setToolTip(name)
    button.setStyleSheet(
        "QToolButton { padding: 4px; } QToolButton:focus { background: palette(alternate-base); }"
    )
    button.clicked.connect(lambda: on_click())
    return button
