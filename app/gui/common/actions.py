"""Declarative actions. One `ActionSpec` yields a shortcut, a button and a row of the help."""

import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from enum import Enum
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QDialog, QFormLayout, QGridLayout, QPushButton, QWidget

from app.gui.common.factories import create_button, create_label
from app.gui.common.theme import create_icon

SPECIES_SHORTCUT_COUNT = 9
SHORTCUT_COLUMN_COUNT = 4
# Qt maps its Ctrl modifier to the Command key on macOS.
_CONTROL_KEY = "Command" if sys.platform == "darwin" else "Ctrl"

# Keys of the actions that buttons, menus or the toolbar refer to.
ActionId = Enum(
    "ActionId",
    [
        # Created by `ProjectView` and shared with the pages.
        "SCAN",
        "RESCAN",
        "SHOW_SOURCES",
        "SHOW_STATIONS",
        "ADD_IMAGES",
        "IMPORT_BOXES",
        "IMPORT_MODEL",
        "IMPORT_FIELD_SHEET",
        "IMPORT_ANSWERS",
        "TRAIN",
        "EXPORT_CSV",
        "EXPORT_COCO",
        "EXPORT_MEGADETECTOR",
        "EXPORT_CAMTRAP_DP",
        "EXPORT_CAMTRAPR",
        "EXPORT_COPIES",
        "EXPORT_REPORT",
        "EXPORT_GEOJSON",
        "EXPORT_ANNOTATIONS",
        "UNDO",
        "REDO",
        "SHOW_REVIEW_PAGE",
        "SHOW_MANUAL",
        "SHOW_SHORTCUTS",
        "SHOW_ABOUT",
        "CLOSE_PROJECT",
        # Created by the page or panel that handles them.
        "RESET_VIEW",
        "NEW_SPECIES",
        "MAKE_EXAMPLE",
        "FIND_SIMILAR",
        "CONFIRM",
        "REJECT",
        "MARK_BLANK",
        "DELETE_BOX",
    ],
)


type ActionMap = Mapping[ActionId, QAction]


@dataclass(frozen=True)
class ActionSpec:
    text: str
    shortcuts: str  # key sequences separated by "; "
    callback: Callable[[], object]
    icon_name: str = ""
    id: ActionId | None = field(default=None, kw_only=True)


def add_actions(owner: QWidget, *specs: ActionSpec) -> dict[ActionId, QAction]:
    """Add an action to `owner` for each of `specs`, and return the actions that have an id.

    The shortcuts are active whenever `owner` is visible, regardless of the keyboard focus.
    """
    actions = [(spec.id, _add_action(owner, spec)) for spec in specs]
    return {action_id: action for action_id, action in actions if action_id is not None}


def add_species_shortcuts(owner: QWidget, text: str, callback: Callable[[int], object]) -> None:
    """Bind the keys 1 to 9 to `callback`, which receives the zero-based species index."""
    for index in range(SPECIES_SHORTCUT_COUNT):
        action = _add_action(owner, ActionSpec(text, str(index + 1), partial(callback, index)))
        action.setData(f"1 to {SPECIES_SHORTCUT_COUNT}" if index == 0 else "")


def disable_auto_repeat(owner: QWidget, except_keys: Collection[str] = ()) -> None:
    """Keep a held key from repeating the actions of `owner`, on items that nobody has looked at."""
    for action in owner.actions():
        action.setAutoRepeat(action.shortcut().toString() in except_keys)


def create_action_button(action: QAction, primary: bool = False) -> QPushButton:
    button = create_button(
        f"{action.text()}  ({action.data()})" if action.data() else action.text(),
        action.trigger,
        primary,
    )
    button.setEnabled(action.isEnabled())
    action.enabledChanged.connect(button.setEnabled)
    return button


def _add_action(owner: QWidget, spec: ActionSpec) -> QAction:
    action = QAction(spec.text, owner)
    action.setShortcuts(QKeySequence.listFromString(spec.shortcuts) if spec.shortcuts else [])
    # The data of an action is the display text of its shortcut.
    action.setData(
        action.shortcut()
        .toString(QKeySequence.SequenceFormat.NativeText)
        .replace("Return", "Enter")
    )
    if spec.icon_name:
        action.setIcon(create_icon(spec.icon_name))
    action.triggered.connect(lambda: spec.callback())
    owner.addAction(action)
    return action


class ShortcutsDialog(QDialog):
    def __init__(self, sections: Mapping[str, QWidget], parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Keyboard shortcuts")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        grid = QGridLayout(self)
        grid.setSpacing(22)
        for index, (title, owner) in enumerate(sections.items()):
            form = QFormLayout(verticalSpacing=3, horizontalSpacing=14)
            form.addRow(create_label(title, "lead"))
            for action in filter(QAction.data, owner.actions()):
                form.addRow(
                    create_label(action.data(), "heading", word_wrap=False),
                    create_label(action.text().removesuffix("…"), word_wrap=False),
                )
            grid.addLayout(form, *divmod(index, SHORTCUT_COLUMN_COUNT))
        grid.addWidget(
            create_label(
                f"Scroll to zoom. Drag with {_CONTROL_KEY} held, or with the middle button, to "
                f"pan. Shift-click or {_CONTROL_KEY}-click to select several photos or crops.",
                "hint",
            ),
            len(sections) // SHORTCUT_COLUMN_COUNT,
            SHORTCUT_COLUMN_COUNT - 1,
            Qt.AlignmentFlag.AlignTop,
        )
