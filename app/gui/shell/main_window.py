"""The main window, which shows either the welcome screen or one open project."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QSize, QStandardPaths, QTimer
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QMainWindow, QStackedWidget

from app.errors import DamagedCatalogueError
from app.gui.common.dialogs import (
    ask_confirmation,
    ask_directory,
    ask_save_path,
    show_error,
    show_message,
)
from app.gui.common.workers import run_blocking_task
from app.gui.shell.about_dialog import AboutDialog
from app.gui.shell.manual_window import ManualWindow
from app.gui.shell.project_session import ProjectSession
from app.gui.shell.project_view import ProjectView
from app.gui.shell.welcome import WelcomeScreen, add_recent_project
from app.reporting.outcomes import format_no_backup_message, format_restore_summary
from app.workflows.project.lifecycle import (
    CATALOGUE_FILENAME,
    Project,
    create_project,
    is_project,
    open_project,
)
from app.workflows.project.maintenance import get_latest_backup_date, restore_catalogue

_JOB_RUNNING_MESSAGE = (
    "RareCam is still working. If you stop now, a scan keeps what it has done and can go on "
    "later, and your labels are already saved."
)


class MainWindow(QMainWindow):
    def __init__(self) -> None:
        super().__init__()
        self.project_view: ProjectView | None = None
        self.session: ProjectSession | None = None
        self.manual_window: ManualWindow | None = None
        self.about_dialog = AboutDialog(self)
        self.welcome_screen = WelcomeScreen(
            on_new=self._ask_new_project,
            on_open=self._ask_existing_project,
            on_about=self.about_dialog.open,
            on_manual=self.show_manual,
        )
        self.welcome_screen.project_selected.connect(self.open_project_directory)
        self._stack = QStackedWidget()
        self._stack.addWidget(self.welcome_screen)
        self.setCentralWidget(self._stack)
        self.setWindowTitle("RareCam")
        self.setAcceptDrops(True)
        # `availableSize` does not account for the 40 pixels of the title bar.
        self.resize((self.screen().availableSize() - QSize(0, 40)).boundedTo(QSize(1360, 820)))

    def open_project_directory(self, directory: Path) -> None:
        self.show_project(run_blocking_task(self, "Opening…", partial(open_project, directory)))

    def show_project(self, project: Project) -> None:
        if self._is_project_open(project.directory):
            self.close_project()
        # The lock comes first, so that the open project stays open if `project` is in use.
        session = ProjectSession(project, self)
        try:
            self.close_project()
            self.project_view = view = ProjectView(project, session.read_only_reason)
        except BaseException:
            session.close(create_backup=False)
            raise
        self.session = session
        view.close_requested.connect(self.close_project)
        view.manual_requested.connect(self.show_manual)
        view.about_requested.connect(self.about_dialog.open)
        session.backup_failed.connect(view.workspace.job_runner.show_status)
        self._stack.addWidget(view)
        self._stack.setCurrentWidget(view)
        self.setWindowTitle(f"{project.directory.name} - RareCam")
        add_recent_project(project.directory)
        session.start_backups()
        if session.read_only_reason:
            show_message(self, f"{session.read_only_reason} Here you can only look and export.")

    def close_project(self, create_backup: bool = True) -> None:
        if self.project_view is not None:
            self.project_view.stop_workers()
            self.project_view.workspace.predictor_cache.close()
            self._stack.removeWidget(self.project_view)
            self.project_view.deleteLater()
            self.project_view = None
        self.setWindowTitle("RareCam")
        if (session := self.session) is not None:
            self.session = None
            session.close(create_backup)

    def show_manual(self, page_name: str = "") -> None:
        self.manual_window = self.manual_window or ManualWindow()
        self.manual_window.show_page(page_name)

    def show_error(self, error: BaseException) -> None:
        if not isinstance(error, DamagedCatalogueError):
            show_error(self, error)
        elif backup_date := get_latest_backup_date(error.project_directory):
            ask_confirmation(
                self,
                f"The catalogue of {error.project_directory.name} is damaged or missing. Its "
                f"latest backup is from {backup_date}, and lacks whatever was done after that. "
                "The damaged file is kept.",
                "Restore the backup",
                "Not now",
                partial(self._restore_backup, error.project_directory),
            )
        else:
            show_message(self, format_no_backup_message(error.project_directory))

    def closeEvent(self, event: QCloseEvent) -> None:
        if self._is_job_running():
            event.ignore()
            ask_confirmation(
                self, _JOB_RUNNING_MESSAGE, "Stop and close", "Keep working", self._close_after_job
            )
        else:
            self.hide()
            if self.manual_window is not None:
                self.manual_window.close()
            self.close_project()
            if self.about_dialog.job is not None:
                self.about_dialog.job.shutdown()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.accept()

    def dropEvent(self, event: QDropEvent) -> None:
        paths = [Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()]
        # The file manager is blocked until this handler returns, so any dialog is deferred.
        QTimer.singleShot(0, self, partial(self._handle_dropped_paths, paths))

    def _is_project_open(self, directory: Path) -> bool:
        return self.project_view is not None and self.project_view.project.directory == directory

    def _is_job_running(self) -> bool:
        return self.project_view is not None and self.project_view.workspace.job_runner.is_busy

    def _close_after_job(self) -> None:
        if self.project_view is not None and self._is_job_running():
            job_runner = self.project_view.workspace.job_runner
            job_runner.busy_changed.connect(lambda: QTimer.singleShot(0, self, self.close))
            job_runner.cancel_job()
        else:
            self.close()

    def _handle_dropped_paths(self, paths: list[Path]) -> None:
        if self.project_view is not None:
            self.project_view.workspace.job_runner.require_idle()
        directory = paths[0].parent if paths[0].name == CATALOGUE_FILENAME else paths[0]
        if is_project(directory):
            self.open_project_directory(directory)
            return
        if self.project_view is None:
            self._ask_new_project()
        if self.project_view is not None:
            self.project_view.handle_dropped_paths(paths)

    def _ask_new_project(self) -> None:
        if directory := ask_save_path(
            self, "Name the new project", _get_documents_directory() / "My survey"
        ):
            self.show_project(create_project(directory))

    def _ask_existing_project(self) -> None:
        if directory := ask_directory(
            self, "Choose a project's folder", _get_documents_directory()
        ):
            self.open_project_directory(directory)

    def _restore_backup(self, directory: Path) -> None:
        self.close_project(create_backup=not self._is_project_open(directory))
        summary = run_blocking_task(
            self, "Restoring the backup…", partial(restore_catalogue, directory)
        )
        self.open_project_directory(directory)
        show_message(self, format_restore_summary(summary))


def _get_documents_directory() -> Path:
    return Path(QStandardPaths.writableLocation(QStandardPaths.StandardLocation.DocumentsLocation))
