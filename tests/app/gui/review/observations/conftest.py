import sys

import pytest
from PySide6.QtCore import QEvent
from PySide6.QtWidgets import QMainWindow

from app.gui.common.workers import Worker
from app.gui.workspace import Workspace
from tests.support.gui_driver import GuiDriver


class WidgetDriver(GuiDriver):
    """Drives one widget in a bare window, which is much cheaper than the main window."""

    view = None

    def __init__(self, window, project):
        super().__init__(window)
        self.workspace = Workspace(project, window)

    def show_widget(self, widget):
        self.window.setCentralWidget(widget)
        self.window.resize(400, 180)
        self.window.show()
        self.window.activateWindow()
        self.wait_until(self.window.isActiveWindow, timeout_seconds=5)
        self.wait_until_idle()
        return widget


@pytest.fixture
def widget_driver(qapp, project, monkeypatch):
    errors = []
    monkeypatch.setattr(sys, "excepthook", lambda _, error, __: errors.append(error))
    window = QMainWindow()
    yield WidgetDriver(window, project)
    for worker in window.findChildren(Worker):
        worker.shutdown()
    window.close()
    window.deleteLater()
    qapp.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    assert not errors
