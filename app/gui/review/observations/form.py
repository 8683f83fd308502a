"""The inputs for the species and attributes of one observation."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import QEvent, QObject, Qt, Signal
from PySide6.QtGui import QRegularExpressionValidator
from PySide6.QtWidgets import QGridLayout, QLabel, QWidget

from app.domain.records import ObservationDetails
from app.domain.review.fields import FieldDefinition, FieldType
from app.domain.review.vocabulary import STANDARD_TERMS
from app.gui.common.factories import create_label, format_tooltip
from app.gui.review.observations.inputs import AttributeInput, ChoiceInput, TextInput
from app.gui.species import SpeciesChooser
from app.gui.workspace import Workspace
from app.reporting.labels import format_label
from app.reporting.review import format_attribute_name
from app.workflows.annotation.observations import list_attribute_values
from detector.config.model import CATEGORIES

_MAX_CAPTION_WIDTH = 80
_MIN_INPUT_WIDTH = 48
_FIRST_FIELD_ROW = 4


class ObservationForm(QWidget):
    # The changed fields of `ObservationDetails`, as `update_observation` takes them.
    details_edited = Signal(object)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._fields: Sequence[FieldDefinition] = ()
        self._field_captions: list[QLabel] = []
        self._grid = QGridLayout(self)
        self._grid.setHorizontalSpacing(6)
        self._grid.setVerticalSpacing(4)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setAlignment(Qt.AlignmentFlag.AlignTop)
        self._grid.setColumnStretch(1, 4)
        self._grid.setColumnStretch(3, 3)
        self.species_chooser = SpeciesChooser(
            workspace, {name: format_label(name).capitalize() for name in CATEGORIES}, 4
        )
        self.count_input = TextInput()
        self.count_input.setValidator(QRegularExpressionValidator("[0-9]{0,5}", self))
        self.inputs: dict[str, AttributeInput] = {
            "count": self.count_input,
            **{name: ChoiceInput(terms) for name, terms in STANDARD_TERMS.items()},
            "behaviour": self._create_completing_input("behaviour"),
            "individual": self._create_completing_input("individual"),
            "notes": TextInput(),
        }
        self.field_inputs: dict[str, AttributeInput] = {}
        self._add_input("Species", self.species_chooser, 0, 0)
        for index, (name, widget) in enumerate(self.inputs.items(), start=1):
            row, column = divmod(index, 2)
            self._add_input(format_attribute_name(name), widget, row, 2 * column, name == "notes")
            widget.committed.connect(partial(self._emit_change, name))

    def set_fields(self, fields: Sequence[FieldDefinition]) -> None:
        """Show an input for each of the project's `fields`."""
        if list(fields) == list(self._fields):
            return
        for old_widget in (*self._field_captions, *self.field_inputs.values()):
            old_widget.blockSignals(True)
            old_widget.hide()
            old_widget.deleteLater()
        self._fields, self._field_captions, self.field_inputs = fields, [], {}
        previous: QWidget = self.inputs["notes"]
        for index, field in enumerate(fields):
            widget = self.field_inputs[field.name] = self._create_field_input(field)
            row, column = divmod(index, 2)
            caption = self._add_input(field.name, widget, _FIRST_FIELD_ROW + row, 2 * column)
            self._field_captions.append(caption)
            widget.committed.connect(partial(self._emit_field_change, field.name))
            self.setTabOrder(previous, widget)
            previous = widget

    def show_details(self, details: ObservationDetails, keep_pending: bool) -> None:
        for name, widget in self.inputs.items():
            widget.show_value(str(getattr(details, name) or ""), keep_pending)
        for name, widget in self.field_inputs.items():
            widget.show_value(details.field_values.get(name, ""), keep_pending)

    def enable_attributes(self, is_enabled: bool) -> None:
        """Enable the inputs that need a species, which are all but the notes."""
        for widget in self._list_inputs():
            widget.setEnabled(is_enabled or widget is self.inputs["notes"])

    def commit_pending_text(self) -> None:
        for widget in self._list_inputs():
            if isinstance(widget, TextInput):
                widget.commit_text()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        # The wheel scrolls the form, and must not change a stored value.
        if event.type() == QEvent.Type.Wheel:
            event.ignore()
            return True
        return False

    def _list_inputs(self) -> list[AttributeInput]:
        return [*self.inputs.values(), *self.field_inputs.values()]

    def _create_completing_input(self, name: str) -> TextInput:
        return TextInput(partial(list_attribute_values, self._workspace.project, name))

    def _create_field_input(self, field: FieldDefinition) -> AttributeInput:
        if field.value_type is FieldType.CHOICE:
            return ChoiceInput(field.choices)
        is_text = field.value_type is FieldType.TEXT
        return self._create_completing_input(field.name) if is_text else TextInput()

    def _add_input(
        self, name: str, widget: QWidget, row: int, column: int, is_wide: bool = False
    ) -> QLabel:
        text = self.fontMetrics().elidedText(name, Qt.TextElideMode.ElideRight, _MAX_CAPTION_WIDTH)
        caption = create_label(text, "hint", word_wrap=False)
        caption.setToolTip(format_tooltip(name) if text != name else "")
        widget.setAccessibleName(name)
        widget.setMinimumWidth(_MIN_INPUT_WIDTH)
        widget.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        widget.installEventFilter(self)
        self._grid.addWidget(caption, row, column)
        self._grid.addWidget(widget, row, column + 1, 1, 3 if is_wide else 1)
        return caption

    def _emit_change(self, name: str, text: str) -> None:
        value = (int(text) if text else None) if name == "count" else text
        self.details_edited.emit({name: value})

    def _emit_field_change(self, name: str, text: str) -> None:
        self.details_edited.emit({"field_values": {name: text}})
