"""Locking a project, cleaning up after a crash, and backing up and restoring its catalogue."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import date
from pathlib import Path

from app.catalogue import backups, lock
from app.domain.outcomes import RestoreSummary
from app.errors import EXPECTED_ERRORS, DamagedCatalogueError, ProjectNotWritableError, UserError
from app.reporting.outcomes import format_backup_warning, format_no_backup_message
from app.workflows.project.lifecycle import Project, locate_catalogue, open_project
from app.workflows.project.relink import relink_relative_roots
from detector.utils.atomic_io import delete_temporary_files

MIN_BACKUP_INTERVAL_SECONDS = 15 * 60
# A job spends at most this fraction of its time on backups.
MAX_BACKUP_TIME_FRACTION = 0.05


def acquire_project(project: Project) -> ExitStack:
    """Take the lock on `project`, and return an `ExitStack` that releases it when closed.

    Also delete the temporary files left by a crash, and relink roots that moved with the project.
    """
    with ExitStack() as stack:
        stack.enter_context(lock.lock_project(project.catalogue.path))
        for directory in (
            project.directory,
            project.examples_directory,
            project.models_directory,
            backups.get_backup_directory(project.catalogue),
            *project.cache_directory.glob("*"),
        ):
            delete_temporary_files(directory)
        # Relinking writes to the catalogue, but the project must open on a full disk too.
        with suppress(UserError):
            relink_relative_roots(project)
        return stack.pop_all()


def run_backup_if_due(project: Project) -> BaseException | None:
    """Back up the catalogue if a backup is due, and return the error if that fails.

    An expected error is returned because a failed backup must not interrupt the user's work.
    `DamagedCatalogueError` is raised.
    """
    try:
        backups.create_backup_if_due(project.catalogue, date.today())
    except DamagedCatalogueError:
        raise
    except EXPECTED_ERRORS as error:
        return error
    return None


class PeriodicBackup:
    """Backs up the catalogue from within a long job, whose writes would abort any other backup."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._due_time = time.monotonic() + MIN_BACKUP_INTERVAL_SECONDS

    def run_if_due(self) -> None:
        """Call this between transactions. The backup after the job reports any failure."""
        if (start_time := time.monotonic()) >= self._due_time:
            run_backup_if_due(self._project)
            duration = time.monotonic() - start_time
            self._due_time = start_time + max(
                MIN_BACKUP_INTERVAL_SECONDS, duration / MAX_BACKUP_TIME_FRACTION
            )


@contextmanager
def use_project(
    directory: Path, writable: bool, warn: Callable[[str], object]
) -> Iterator[Project]:
    """Open and lock the project in `directory` for one command, then back it up if that is due.

    Unless `writable` is set, a project that cannot be locked is yielded without the lock.
    `warn` receives the text of each non-fatal problem.
    """
    project = open_project(directory)
    lock_stack = None
    try:
        lock_stack = acquire_project(project)
    except ProjectNotWritableError as error:
        if writable:
            raise
        if error.is_in_use:
            warn("Another RareCam window or command has this project, so it may still change.")
    if lock_stack is None:
        yield project
        return
    with lock_stack:
        initial_work_count = project.catalogue.get_work_count()
        try:
            yield project
        except (*EXPECTED_ERRORS, KeyboardInterrupt):
            # An interrupted scan may have stored hours of results, so back them up.
            # A backup error must not mask the original one.
            with suppress(*EXPECTED_ERRORS):
                if project.catalogue.get_work_count() != initial_work_count:
                    run_backup_if_due(project)
            raise
        if backup_error := run_backup_if_due(project):
            warn(format_backup_warning(backup_error))


def get_latest_backup_date(directory: Path) -> str | None:
    return next((backup.day for backup in backups.list_backups(locate_catalogue(directory))), None)


def restore_catalogue(directory: Path) -> RestoreSummary:
    catalogue = locate_catalogue(directory)
    if catalogue.path.exists():
        # This raises for a project from a newer release, whose backups cannot be validated here.
        with suppress(DamagedCatalogueError):
            catalogue.is_outdated()
    with lock.lock_project(catalogue.path):
        backup = backups.restore_backup(catalogue)
    if backup is None:
        raise UserError(format_no_backup_message(directory))
    return RestoreSummary(backup_date=backup.day, backup_directory=backup.path.parent)
