"""Asks for the name that signs the user's observations."""

from PySide6.QtWidgets import QLineEdit, QWidget

from app.gui.common.factories import create_label
from app.gui.common.form_dialog import FormDialog
from app.gui.species import MAX_NAME_LENGTH
from app.workflows.project.reviewer import get_reviewer_name, set_reviewer_name


class ReviewerDialog(FormDialog):
    def __init__(self, parent: QWidget) -> None:
        super().__init__("Reviewer's name", parent, min_width=400)
        self.name_edit = QLineEdit(get_reviewer_name(), maxLength=MAX_NAME_LENGTH)
        self.buttons.accepted.connect(self._save_name)
        hint = "It signs your observations from now on, in every project, and appears in exports."
        self.add_rows(("Your name", self.name_edit), create_label(hint, "hint"), self.buttons)

    def _save_name(self) -> None:
        set_reviewer_name(self.name_edit.text())
        self.accept()
