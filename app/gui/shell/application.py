"""Application startup, and the routing of uncaught exceptions to the main window."""

import faulthandler
import gc
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QApplication

from app.gui.common.theme import install_theme
from app.gui.shell.main_window import MainWindow
from app.log import get_log_path, redirect_library_output


class ExceptionDispatcher(QObject):
    """Passes the uncaught exceptions of every thread to `handler`, on the GUI thread.

    PySide sends an exception raised in a slot to `sys.excepthook`, so slots need no `try` block.
    """

    _exception_raised = Signal(object)

    def __init__(self, handler: Callable[[BaseException], object], parent: QObject) -> None:
        super().__init__(parent)
        self._exception_raised.connect(handler)
        sys.excepthook = lambda _type, error, _traceback: self._exception_raised.emit(error)
        threading.excepthook = lambda args: self._exception_raised.emit(args.exc_value)


def enable_crash_log() -> None:
    """Write the tracebacks of native crashes, which no dialog can report, to `crashes.log`."""
    with suppress(OSError):
        get_log_path().parent.mkdir(parents=True, exist_ok=True)
        faulthandler.enable(get_log_path().with_name("crashes.log").open("a"))


def open_window(application: QApplication) -> MainWindow:
    install_theme(application)
    window = MainWindow()
    ExceptionDispatcher(window.show_error, window)
    window.show()
    # The objects created so far live until exit. Traversing them in a collection stalls the GUI.
    gc.freeze()
    return window


def run_application() -> int:
    enable_crash_log()
    application = QApplication(sys.argv[:1])
    application.setApplicationName("RareCam")
    # Wayland takes the window icon from the desktop entry with this name.
    application.setDesktopFileName("rarecam")
    # Only from here, so that a failure of Qt to start is still printed.
    with redirect_library_output():
        window = open_window(application)
        exit_code = application.exec()
        window.close_project()
    return exit_code
