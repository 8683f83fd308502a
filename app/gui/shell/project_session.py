"""The lock and the periodic backup of an open project."""

from contextlib import ExitStack
from functools import partial

from PySide6.QtCore import QObject, QTimer, Signal
from PySide6.QtWidgets import QWidget

from app.errors import ProjectNotWritableError
from app.gui.common.workers import LatestTaskRunner, run_blocking_task
from app.reporting.outcomes import format_backup_warning
from app.workflows.project.lifecycle import Project
from app.workflows.project.maintenance import acquire_project, run_backup_if_due

BACKUP_INTERVAL_MINUTES = 15


class ProjectSession(QObject):
    """Holds the project lock until `close`, and backs up the catalogue meanwhile.

    The constructor raises `ProjectNotWritableError` if the project is in use elsewhere. A
    read-only project opens without the lock and without backups, and sets `read_only_reason`.
    """

    backup_failed = Signal(str)  # the warning for the user

    def __init__(self, project: Project, window: QWidget) -> None:
        self._lock = ExitStack()
        self.read_only_reason = ""
        try:
            self._lock = run_blocking_task(window, "Opening…", partial(acquire_project, project))
        except ProjectNotWritableError as error:
            if error.is_in_use:
                raise
            self.read_only_reason = str(error)
        super().__init__(window)
        self._project = project
        self._window = window
        self._task_runner = LatestTaskRunner(self)
        self.backup_timer = QTimer(self, interval=60_000 * BACKUP_INTERVAL_MINUTES)
        self.backup_timer.timeout.connect(self._submit_backup)

    def start_backups(self) -> None:
        if not self.read_only_reason:
            self.backup_timer.start()
            self._submit_backup()

    def close(self, create_backup: bool) -> None:
        self.backup_timer.stop()
        self._task_runner.cancel()

        def finish_backups() -> None:
            self._task_runner.thread_pool.waitForDone()
            if create_backup and not self.read_only_reason:
                run_backup_if_due(self._project)

        with self._lock:
            try:
                run_blocking_task(self._window, "Backing up the catalogue…", finish_backups)
            finally:
                self._task_runner.shutdown()
                self.deleteLater()

    def _submit_backup(self) -> None:
        if not self._task_runner.is_busy:
            self._task_runner.submit(
                partial(run_backup_if_due, self._project), self._report_failure
            )

    def _report_failure(self, error: BaseException | None) -> None:
        if error is not None:
            self.backup_failed.emit(format_backup_warning(error))
