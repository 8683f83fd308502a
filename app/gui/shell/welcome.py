"""The welcome screen and its persistent list of recent projects."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QModelIndex, QSettings, Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QVBoxLayout, QWidget

from app.gui.common.actions import ActionSpec, add_actions
from app.gui.common.factories import (
    create_button,
    create_column,
    create_empty_state,
    create_label,
    create_list_widget,
    create_row,
    set_list_items,
)
from app.gui.common.theme import create_icon

MAX_RECENT_PROJECTS = 8
_INTRODUCTION = (
    "Draw a few boxes around a species, press Train, and find it in your camera-trap photos. "
    "They are never changed, and never leave this computer.\n\n"
    "To begin, make a project, or drop a folder of photos on this window."
)


def _open_settings() -> QSettings:
    return QSettings(QSettings.Format.IniFormat, QSettings.Scope.UserScope, "RareCam", "RareCam")


def load_recent_projects() -> list[Path]:
    paths = _open_settings().value("recent", [], list)
    return [Path(path) for path in paths] if isinstance(paths, list) else []


def add_recent_project(directory: Path) -> None:
    paths = list(dict.fromkeys([directory, *load_recent_projects()]))[:MAX_RECENT_PROJECTS]
    _open_settings().setValue("recent", [str(path) for path in paths])


class WelcomeScreen(QWidget):
    project_selected = Signal(Path)

    def __init__(
        self,
        on_new: Callable[[], None],
        on_open: Callable[[], None],
        on_about: Callable[[], None],
        on_manual: Callable[[], None],
    ) -> None:
        super().__init__()
        self._recent_paths: list[Path] = []
        self.recent_list = create_list_widget()
        self.recent_list.setMaximumHeight(240)
        self.recent_list.clicked.connect(self._select_project)
        self.recent_list.activated.connect(self._select_project)
        self._recent_section = create_column(
            create_label("Recent projects", "heading"), self.recent_list, width=520
        )
        layout = QVBoxLayout(self)
        layout.addStretch(2)
        layout.addWidget(
            create_empty_state(
                "paw",
                "RareCam",
                _INTRODUCTION,
                create_button("New project", on_new, primary=True),
                create_button("Open project", on_open),
            )
        )
        layout.addSpacing(16)
        layout.addLayout(create_row(None, self._recent_section, None))
        layout.addStretch(3)
        layout.addLayout(
            create_row(
                None,
                create_button("Manual", on_manual),
                create_button("About and offline use", on_about),
            )
        )
        add_actions(self, ActionSpec("Manual", "F1", on_manual))

    def _select_project(self, index: QModelIndex) -> None:
        # On some desktops one click emits both `clicked` and `activated`.
        if self.isVisible():
            self.project_selected.emit(self._recent_paths[index.row()])

    def showEvent(self, event: QShowEvent) -> None:
        self._recent_paths = load_recent_projects()
        set_list_items(
            self.recent_list,
            [
                (path.name, str(path.parent), create_icon("folder-outline"))
                for path in self._recent_paths
            ],
        )
        self._recent_section.setVisible(bool(self._recent_paths))
