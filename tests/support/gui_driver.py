"""Drives the real main window with simulated mouse and keyboard input.

Methods that take `*paths` enter them, in order, into the file dialogs that the input opens.
"""

import gc
import sys
import threading
import time
from contextlib import contextmanager

import pytest
from PySide6.QtCore import QEvent, QMimeData, QPoint, QPointF, QSettings, Qt, QTimer, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent, QKeySequence, QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QAbstractButton,
    QApplication,
    QFileDialog,
    QLabel,
    QLineEdit,
    QMessageBox,
)

from app.gui.common.workers import LatestTaskRunner
from app.gui.shell.application import open_window
from app.gui.shell.project_view import PAGE_NAMES

LEFT_BUTTON = Qt.MouseButton.LeftButton
MIDDLE_BUTTON = Qt.MouseButton.MiddleButton
NO_MODIFIER = Qt.KeyboardModifier.NoModifier
SHIFT_MODIFIER = Qt.KeyboardModifier.ShiftModifier


@pytest.fixture
def driver(qapp, monkeypatch, tmp_path_factory):
    """Open the main window, and fail the test if it ends with an unexpected-error dialog."""
    settings_directory = str(tmp_path_factory.mktemp("settings"))
    QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, settings_directory)
    # The window replaces both hooks, and `monkeypatch` restores them.
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    monkeypatch.setattr(threading, "excepthook", threading.excepthook)
    monkeypatch.setattr("app.gui.common.workers.DEFERRED_TASK_DELAY_SECONDS", 0)
    window = open_window(qapp)
    window.resize(1366, 728)
    gui_driver = GuiDriver(window)
    yield gui_driver
    errors = [message for message in gui_driver.get_messages() if "unexpected problem" in message]
    window.close_project()
    for widget in qapp.topLevelWidgets():
        widget.close()
        if widget.parent() is None:
            widget.deleteLater()
    qapp.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    # Qt crashes if a collection destroys a widget while the next window's style sheet is applied.
    gc.collect()
    qapp.styleHints().colorSchemeChanged.disconnect()
    assert not errors, errors


class GuiDriver:
    def __init__(self, window):
        self.window = window

    @property
    def view(self):
        return self.window.project_view

    @property
    def page(self):
        return self.view.page_stack.currentWidget()

    @property
    def editor(self):
        """The box editor of the Label page, or of the Review page's frames."""
        return getattr(self.page, "frames", self.page).editor

    def wait_until(self, condition, timeout_seconds=240, poll_seconds=0.005):
        deadline = time.monotonic() + timeout_seconds
        QApplication.processEvents()
        while not condition():
            assert time.monotonic() < deadline, f"{condition} timed out after {timeout_seconds} s"
            # Unlike `QTest.qWait`, `time.sleep` releases the GIL for the workers.
            time.sleep(poll_seconds)
            QApplication.processEvents()

    def wait_until_idle(self):
        """Wait until no edit is queued, and no list, image or thumbnail is loading."""
        if self.view and self.view.workspace.edit_queue.is_busy:
            # Skips the pause after which the queue settles. Errors go to the window's hook.
            QTimer.singleShot(0, self.view.workspace.flush_edits)
        self.wait_until(
            lambda: (
                not any(runner.is_busy for runner in self.window.findChildren(LatestTaskRunner))
                and not (self.view and self.view.verify_page.controller.is_updating)
                and not (self.view and self.view.workspace.edit_queue.is_busy)
            )
        )

    def wait_for_job(self):
        """Wait until the running job has ended, and return the status text."""
        self.wait_until(lambda: not self.view.workspace.job_runner.is_busy)
        self.wait_until_idle()
        return self.view.job_bar.status_label.text()

    def show_project(self, project, page_name):
        """Open `project` at `page_name`, and return that page."""
        self.window.show_project(project)
        self.open_page(page_name)
        return self.page

    @contextmanager
    def answer_file_dialogs(self, *paths):
        """Enter `paths`, in order, into the file dialogs that open inside this context."""
        pending_paths = list(map(str, paths))

        def answer_dialog():
            dialog = QApplication.activeModalWidget()
            if not isinstance(dialog, QFileDialog):
                return
            field = dialog.findChild(QLineEdit, "fileNameEdit")
            field.setFocus()
            field.setText(pending_paths.pop(0) if pending_paths else "")
            QTest.keyClick(field, Qt.Key.Key_Return)
            # A dialog that did not accept the path would otherwise block forever.
            if dialog.isVisible():
                dialog.reject()

        timer = QTimer(interval=20, timeout=answer_dialog)
        timer.start()
        yield
        timer.stop()

    def click_button(self, text, *paths):
        """Click the visible button whose text starts with `text`."""
        window = QApplication.activeModalWidget() or self.window
        buttons = [button for button in window.findChildren(QAbstractButton) if button.isVisible()]
        button = next(button for button in buttons if button.text().startswith(text))
        with self.answer_file_dialogs(*paths):
            QTest.mouseClick(button, LEFT_BUTTON, pos=QPoint(10, button.height() // 2))

    def select_menu_item(self, button_text, item_text, *paths):
        """Open the menu of a button, and trigger the item whose text starts with `item_text`."""

        def trigger_item():
            if menu := QApplication.activePopupWidget():
                matches = [item for item in menu.actions() if item.text().startswith(item_text)]
                if matches:
                    menu.setActiveAction(matches[0])
                    QTest.keyClick(menu, Qt.Key.Key_Return)
                menu.close()

        timer = QTimer(interval=20, timeout=trigger_item)
        timer.start()
        with self.answer_file_dialogs(*paths):
            self.click_button(button_text)
            self.wait_until(lambda: QApplication.activePopupWidget() is None, timeout_seconds=5)
        timer.stop()

    def press_keys(self, keys, *paths, wait=True):
        """Press each sequence in `keys`, such as "Ctrl+Z" or "Down, Return"."""
        for key in keys.split(", "):
            window = QApplication.activeModalWidget() or self.window
            if not window.isActiveWindow():
                window.activateWindow()
                self.wait_until(window.isActiveWindow, timeout_seconds=5)
            with self.answer_file_dialogs(*paths):
                QTest.keySequence(window.focusWidget() or window, QKeySequence(key))
            if wait:
                self.wait_until_idle()

    def type_texts(self, line_edits, *texts):
        """Replace the text of each of `line_edits` by typing the corresponding one of `texts`."""
        for line_edit, text in zip(line_edits, texts, strict=True):
            line_edit.selectAll()
            QTest.keyClicks(line_edit, text)

    def highlight_combo_item(self, combo_box, text):
        """Open `combo_box`, and highlight the item whose text starts with `text`."""
        QTest.mouseClick(combo_box, LEFT_BUTTON)
        rows = [row for row in range(combo_box.count()) if combo_box.itemText(row).startswith(text)]
        combo_box.view().setCurrentIndex(combo_box.model().index(rows[0], 0))

    def select_combo_item(self, combo_box, text):
        self.highlight_combo_item(combo_box, text)
        QTest.keyClick(combo_box.view(), Qt.Key.Key_Return)
        self.wait_until_idle()

    def submit_species_dialog(self, name, scientific_name=""):
        name_field, scientific_field = QApplication.activeModalWidget().findChildren(QLineEdit)
        for field, text in ((name_field, name), (scientific_field, scientific_name)):
            field.clear()
            QTest.keyClicks(field, text)
        QTest.keyClick(name_field, Qt.Key.Key_Return)
        self.wait_until_idle()

    def add_species(self, name, scientific_name=""):
        self.press_keys("N")
        self.submit_species_dialog(name, scientific_name)

    def click_row(self, item_view, row, modifier=NO_MODIFIER):
        index = item_view.model().index(row, 0)
        item_view.scrollTo(index)
        position = item_view.visualRect(index).center()
        QTest.mouseClick(item_view.viewport(), LEFT_BUTTON, modifier, position)
        self.wait_until_idle()

    def open_page(self, name):
        tab_bar = self.view.tab_bar
        QApplication.processEvents()
        QTest.mouseClick(tab_bar, LEFT_BUTTON, pos=tab_bar.tabRect(PAGE_NAMES.index(name)).center())
        self.wait_until_idle()

    def map_to_viewport(self, image_point):
        return self.editor.mapFromScene(QPointF(*image_point))

    def drag_mouse(self, start, end, button=LEFT_BUTTON):
        """Drag in the page's editor from `start` to `end`, both in image pixels."""
        viewport = self.editor.viewport()
        start_position, end_position = map(self.map_to_viewport, (start, end))
        QTest.mousePress(viewport, button, pos=start_position)
        QTest.mouseMove(viewport, (start_position + end_position) / 2)
        QTest.mouseMove(viewport, end_position)
        QTest.mouseRelease(viewport, button, pos=end_position)
        self.wait_until_idle()

    def draw_box(self, bbox):
        x, y, width, height = bbox
        self.drag_mouse((x, y), (x + width, y + height))

    def scroll_wheel(self, image_point, step_count):
        position = QPointF(self.map_to_viewport(image_point))
        angle_delta = QPoint(0, 120 * step_count)
        event = QWheelEvent(
            position,
            position,
            QPoint(),
            angle_delta,
            Qt.MouseButton.NoButton,
            NO_MODIFIER,
            Qt.ScrollPhase.NoScrollPhase,
            False,
        )
        QApplication.sendEvent(self.editor.viewport(), event)
        self.wait_until_idle()

    def drop_path(self, dropped_path, *paths):
        mime_data = QMimeData()
        mime_data.setUrls([QUrl.fromLocalFile(str(dropped_path))])
        with self.answer_file_dialogs(*paths):
            for event_type in (QDragEnterEvent, QDropEvent):
                event = event_type(
                    QPointF(9, 9), Qt.DropAction.CopyAction, mime_data, LEFT_BUTTON, NO_MODIFIER
                )
                QApplication.sendEvent(self.window, event)
            QApplication.processEvents()

    def start_scan(self, detector_title=None):
        """Accept the open scan dialog, after selecting `detector_title` if given."""
        if detector_title:
            self.click_button(detector_title)
        self.click_button("Scan")

    def get_visible_text(self):
        labels = self.window.findChildren(QLabel)
        return "\n".join(label.text() for label in labels if label.isVisible())

    def get_messages(self):
        """Return the text of each visible message box."""
        return [box.text() for box in self.window.findChildren(QMessageBox) if box.isVisible()]
