"""The base class of the small dialogs that consist of a form and a button box."""

from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QFormLayout, QPushButton, QWidget

OK_CANCEL_BUTTONS = QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel
SAVE_CANCEL_BUTTONS = QDialogButtonBox.StandardButton.Save | QDialogButtonBox.StandardButton.Cancel


class FormDialog(QDialog):
    """Deleted when it closes. A subclass connects `buttons.accepted` and calls `add_rows`."""

    def __init__(
        self,
        title: str,
        parent: QWidget,
        buttons: QDialogButtonBox.StandardButton = OK_CANCEL_BUTTONS,
        min_width: int = 0,
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setMinimumWidth(min_width)
        self.form = QFormLayout(self, verticalSpacing=10, horizontalSpacing=14)
        self.form.setContentsMargins(18, 16, 18, 16)
        self.buttons = QDialogButtonBox(buttons)
        self.buttons.rejected.connect(self.reject)

    def sizeHint(self) -> QSize:
        # Qt derives the height of wrapped labels from this width, not from the minimum width.
        return super().sizeHint().expandedTo(self.minimumSize())

    def highlight_save_button(self) -> QPushButton:
        """Give the Save button the primary style, and return it."""
        button = self.buttons.button(QDialogButtonBox.StandardButton.Save)
        button.setProperty("primary", True)
        return button

    def add_rows(self, *rows: QWidget | tuple[str, QWidget]) -> None:
        """Append `rows`: each is a full-width widget or a (caption, field) pair."""
        for row in rows:
            if isinstance(row, tuple):
                self.form.addRow(*row)
            else:
                self.form.addRow(row)
