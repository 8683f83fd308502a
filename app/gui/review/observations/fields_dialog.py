"""Lists, adds, changes and deletes the fields that a project defines for its observations."""

from PySide6.QtWidgets import QComboBox, QDialogButtonBox, QLineEdit, QPlainTextEdit, QWidget

from app.domain.review.fields import MAX_FIELD_NAME_LENGTH, FieldDefinition, FieldType
from app.domain.text import format_count
from app.errors import UserError, requires_dialog
from app.gui.common.dialogs import ask_confirmation
from app.gui.common.factories import (
    create_button,
    create_label,
    create_list_widget,
    set_list_items,
)
from app.gui.common.form_dialog import SAVE_CANCEL_BUTTONS, FormDialog
from app.gui.common.theme import create_icon
from app.gui.workspace import Workspace
from app.reporting.review import format_field_deletion
from app.workflows.annotation.fields import (
    count_field_values,
    delete_field,
    list_fields,
    save_field,
)

_ICON_NAMES = {
    FieldType.TEXT: "format-text",
    FieldType.NUMBER: "numeric",
    FieldType.CHOICE: "format-list-bulleted",
}


class FieldsDialog(FormDialog):
    def __init__(self, workspace: Workspace, parent: QWidget) -> None:
        super().__init__("Fields", parent, QDialogButtonBox.StandardButton.Close, min_width=440)
        self._workspace = workspace
        self._fields: list[FieldDefinition] = []
        self.field_list = create_list_widget()
        add_button = create_button("Add…", lambda: FieldDialog(workspace, self).open(), True)
        self._change_button = create_button("Change…", self._change_field)
        self._delete_button = create_button("Delete", self._confirm_deletion)
        for button in (add_button, self._change_button, self._delete_button):
            self.buttons.addButton(button, QDialogButtonBox.ButtonRole.ActionRole)
        add_button.setDefault(True)
        hint = (
            "Every observation in this project has these fields, such as a distance or a collar "
            "colour. Each is a column in exports, and in files of answers."
        )
        self.add_rows(create_label(hint, "hint"), self.field_list, self.buttons)
        self.field_list.doubleClicked.connect(self._change_field)
        workspace.data_changed.connect(self._list_fields)
        self._list_fields()

    def _list_fields(self) -> None:
        self._fields = list_fields(self._workspace.project)
        set_list_items(
            self.field_list,
            [
                (
                    field.name,
                    ", ".join(field.choices) or field.value_type.capitalize(),
                    create_icon(_ICON_NAMES[field.value_type]),
                )
                for field in self._fields
            ],
        )
        self.field_list.setCurrentRow(max(self.field_list.currentRow(), 0))
        for button in (self._change_button, self._delete_button):
            button.setEnabled(bool(self._fields))

    def _change_field(self) -> None:
        FieldDialog(self._workspace, self, self._fields[self.field_list.currentRow()]).open()

    def _confirm_deletion(self) -> None:
        name = self._fields[self.field_list.currentRow()].name
        if value_count := count_field_values(self._workspace.project, name):
            text = f"Delete “{name}”, and its value in {format_count(value_count, 'observation')}?"
            ask_confirmation(self, text, "Delete", "Cancel", lambda: self._delete_field(name))
        else:
            self._delete_field(name)

    def _delete_field(self, name: str) -> None:
        workspace = self._workspace
        workspace.require_editable()
        value_count = workspace.run_blocking_edit(
            self, "Deleting…", lambda: delete_field(workspace.project, name), False
        )
        workspace.job_runner.show_status(format_field_deletion(name, value_count))


class FieldDialog(FormDialog):
    """Changes `field`, or adds one if it is None."""

    def __init__(
        self, workspace: Workspace, parent: QWidget, field: FieldDefinition | None = None
    ) -> None:
        title = "Change the field" if field else "New field"
        super().__init__(title, parent, SAVE_CANCEL_BUTTONS, min_width=400)
        self._workspace = workspace
        self._old_name = field.name if field else None
        field = field or FieldDefinition("")
        self.name_edit = QLineEdit(field.name, maxLength=MAX_FIELD_NAME_LENGTH)
        self.type_combo = QComboBox()
        self.type_combo.addItems([value_type.capitalize() for value_type in FieldType])
        self.type_combo.setCurrentText(field.value_type.capitalize())
        self.choices_edit = QPlainTextEdit(placeholderText="One on each line", tabChangesFocus=True)
        self.choices_edit.setPlainText("\n".join(field.choices))
        self.choices_edit.setMaximumHeight(120)
        self.error_label = create_label(role="error")
        self.highlight_save_button()
        self.add_rows(
            ("Name", self.name_edit),
            ("Type", self.type_combo),
            ("Choices", self.choices_edit),
            self.error_label,
            self.buttons,
        )
        self.type_combo.currentIndexChanged.connect(self._update_choices_row)
        self.buttons.accepted.connect(self._save_field)
        self._update_choices_row()

    def _get_value_type(self) -> FieldType:
        return list(FieldType)[self.type_combo.currentIndex()]

    def _update_choices_row(self) -> None:
        self.form.setRowVisible(self.choices_edit, self._get_value_type() is FieldType.CHOICE)
        self.adjustSize()

    def _save_field(self) -> None:
        workspace = self._workspace
        text = self.choices_edit.toPlainText() if self.choices_edit.isVisible() else ""
        field = FieldDefinition(
            self.name_edit.text(), self._get_value_type(), (*text.splitlines(),)
        )
        try:
            workspace.run_blocking_edit(
                self, "Saving…", lambda: save_field(workspace.project, field, self._old_name), False
            )
        except UserError as error:
            if requires_dialog(error):
                raise
            self.error_label.setText(str(error))
        else:
            self.accept()
