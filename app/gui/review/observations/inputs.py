"""Input widgets for one attribute of an observation. Both hold text, and "" means no value."""

from collections.abc import Callable, Sequence

from PySide6.QtCore import QStringListModel, Qt, Signal
from PySide6.QtGui import QFocusEvent
from PySide6.QtWidgets import QComboBox, QCompleter, QLineEdit

type AttributeInput = TextInput | ChoiceInput


class TextInput(QLineEdit):
    """Emits `committed` when the user leaves it with changed text, or presses Enter."""

    committed = Signal(str)

    def __init__(self, list_completions: Callable[[], list[str]] | None = None) -> None:
        super().__init__()
        self._stored_text = ""
        self._list_completions = list_completions
        self._completions = QStringListModel(self)
        if list_completions is not None:
            completer = QCompleter(self._completions, self)
            completer.setCaseSensitivity(Qt.CaseSensitivity.CaseInsensitive)
            self.setCompleter(completer)
        self.editingFinished.connect(self.commit_text)

    def show_value(self, text: str, keep_pending: bool = False) -> None:
        """Show the stored `text`. With `keep_pending`, text that is being typed stays."""
        is_pending = keep_pending and self.text() != self._stored_text
        self._stored_text = text
        if not is_pending and self.text() != text:
            self.setText(text)
            self.setCursorPosition(0)

    def commit_text(self) -> None:
        if self.text() != self._stored_text:
            self._stored_text = self.text()
            self.committed.emit(self.text().strip())

    def focusInEvent(self, event: QFocusEvent) -> None:
        if self._list_completions is not None and event.reason() != Qt.FocusReason.PopupFocusReason:
            self._completions.setStringList(self._list_completions())
        super().focusInEvent(event)


class ChoiceInput(QComboBox):
    """Lists `choices`, and also a shown value that is not among them, such as an imported one."""

    committed = Signal(str)

    def __init__(self, choices: Sequence[str]) -> None:
        super().__init__(
            minimumContentsLength=4,
            sizeAdjustPolicy=QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon,
        )
        self._choices = ["", *choices]
        self.addItems(self._choices)
        self.activated.connect(lambda: self.committed.emit(self.currentText()))

    def show_value(self, text: str, keep_pending: bool = False) -> None:
        self.removeItem(len(self._choices))
        if text not in self._choices:
            self.addItem(text)
        self.setCurrentText(text)
