"""The filter bar's button for the attributes of observations, and its dialog."""

from dataclasses import replace

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QDialogButtonBox,
    QFormLayout,
    QLineEdit,
    QPushButton,
    QScrollArea,
    QWidget,
)

from app.domain.review.fields import FieldDefinition, FieldType, parse_number
from app.domain.review.observation_filter import STANDARD_FIELDS, Condition, ObservationFilter
from app.domain.review.vocabulary import make_value_key
from app.errors import UserError
from app.gui.common.factories import (
    create_column,
    create_combo_box,
    create_label,
    create_row,
    format_tooltip,
)
from app.gui.common.form_dialog import OK_CANCEL_BUTTONS, FormDialog
from app.gui.common.theme import LOGO_COLOR, create_icon
from app.gui.workspace import Workspace
from app.reporting.review import format_attribute_name
from app.workflows.annotation.fields import list_fields
from app.workflows.annotation.observations import list_attribute_values

_TITLE = "Attributes"
_MAX_FORM_HEIGHT = 480


class ObservationFilterButton(QPushButton):
    filter_changed = Signal()

    def __init__(self, workspace: Workspace, parent: QWidget | None = None) -> None:
        super().__init__(_TITLE, parent)
        self._workspace = workspace
        self.observation_filter = ObservationFilter()
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.clicked.connect(self._open_dialog)
        workspace.data_changed.connect(self._drop_obsolete_conditions)
        self._update_appearance()

    def set_filter(self, observation_filter: ObservationFilter) -> None:
        if observation_filter != self.observation_filter:
            self.observation_filter = observation_filter
            self._update_appearance()
            self.filter_changed.emit()

    def clear_filter(self) -> None:
        self.set_filter(ObservationFilter())

    def _open_dialog(self) -> None:
        self._workspace.flush_edits()
        dialog = ObservationFilterDialog(self._workspace, self.observation_filter, self)
        dialog.filter_selected.connect(self.set_filter)
        dialog.open()

    def _drop_obsolete_conditions(self) -> None:
        """Drop the conditions on fields that were renamed or deleted, which nothing could meet."""
        if conditions := self.observation_filter.conditions:
            names = {
                item.name for item in (*STANDARD_FIELDS, *list_fields(self._workspace.project))
            }
            conditions = tuple(item for item in conditions if item.name in names)
            self.set_filter(replace(self.observation_filter, conditions=conditions))

    def _update_appearance(self) -> None:
        active = self.observation_filter
        count = active.is_starred + active.needs_second_opinion + len(active.conditions)
        self.setText(f"{_TITLE} ({count})" if count else _TITLE)
        self.setIcon(create_icon("filter", LOGO_COLOR) if count else create_icon("filter-outline"))
        self.setToolTip(
            format_tooltip(str(active) or "Filter by star, count, sex or another field")
        )


class ObservationFilterDialog(FormDialog):
    filter_selected = Signal(ObservationFilter)

    def __init__(self, workspace: Workspace, initial: ObservationFilter, parent: QWidget) -> None:
        buttons = OK_CANCEL_BUTTONS | QDialogButtonBox.StandardButton.Reset
        super().__init__("Filter by attributes", parent, buttons, min_width=420)
        self._project = workspace.project
        self.star_checkbox = QCheckBox("Starred")
        self.star_checkbox.setChecked(initial.is_starred)
        self.second_opinion_checkbox = QCheckBox("Needs a second opinion")
        self.second_opinion_checkbox.setChecked(initial.needs_second_opinion)
        self.error_label = create_label(role="error")
        # By field name: a list of choices, a text, or a minimum and a maximum.
        self.inputs: dict[str, QComboBox | QLineEdit | tuple[QLineEdit, QLineEdit]] = {}
        content = QWidget()
        form = QFormLayout(content, verticalSpacing=8, horizontalSpacing=14)
        form.setContentsMargins(0, 0, 0, 0)
        conditions = {item.name: item for item in initial.conditions}
        for field in (*STANDARD_FIELDS, *list_fields(self._project)):
            caption = create_label(format_attribute_name(field.name), word_wrap=False)
            condition = conditions.get(field.name, Condition(field.name))
            form.addRow(caption, self._create_input(field, condition))
        scroll_area = QScrollArea(widgetResizable=True)
        scroll_area.setProperty("role", "plain")
        scroll_area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        scroll_area.setWidget(content)
        scroll_area.setFixedHeight(min(content.sizeHint().height() + 4, _MAX_FORM_HEIGHT))
        flags = create_column(
            create_row(self.star_checkbox, self.second_opinion_checkbox, None, spacing=18)
        )
        self.add_rows(flags, scroll_area, self.error_label, self.buttons)
        self.buttons.accepted.connect(self._apply_inputs)
        reset_button = self.buttons.button(QDialogButtonBox.StandardButton.Reset)
        reset_button.setText("Clear the filter")
        reset_button.clicked.connect(lambda: self._select_filter(ObservationFilter()))

    def _create_input(self, field: FieldDefinition, condition: Condition) -> QWidget:
        if field.value_type is FieldType.NUMBER:
            minimum, maximum = (
                QLineEdit("" if value is None else f"{value:.15g}", placeholderText=text)
                for value, text in ((condition.minimum, "At least"), (condition.maximum, "At most"))
            )
            self.inputs[field.name] = minimum, maximum
            return create_column(create_row(minimum, maximum))
        if field.value_type is FieldType.TEXT:
            hint = "As 2026-05 or 2026-05-01" if field.name == "reviewed_at" else "Contains"
            line_edit = self.inputs[field.name] = QLineEdit(condition.text, placeholderText=hint)
            return line_edit
        values = field.choices or list_attribute_values(self._project, field.name)
        choices = {
            make_value_key(field.name, text): text for text in (*values, condition.text) if text
        }
        combo = self.inputs[field.name] = create_combo_box(12)
        combo.addItem("Any", "")
        for text in choices.values():
            combo.addItem(text, text)
        combo.setCurrentIndex(combo.findData(condition.text))
        return combo

    def _read_condition(self, name: str) -> Condition:
        widget = self.inputs[name]
        if isinstance(widget, QComboBox):
            return Condition(name, widget.currentData())
        if isinstance(widget, QLineEdit):
            return Condition(name, widget.text().strip())
        minimum, maximum = (
            float(parse_number(edit.text(), name)) if edit.text().strip() else None
            for edit in widget
        )
        return Condition(name, minimum=minimum, maximum=maximum)

    def _apply_inputs(self) -> None:
        try:
            conditions = list(map(self._read_condition, self.inputs))
        except UserError as error:
            self.error_label.setText(str(error))
            return
        self._select_filter(
            ObservationFilter(
                self.star_checkbox.isChecked(),
                self.second_opinion_checkbox.isChecked(),
                tuple(item for item in conditions if item != Condition(item.name)),
            )
        )

    def _select_filter(self, observation_filter: ObservationFilter) -> None:
        self.accept()
        self.filter_selected.emit(observation_filter)
