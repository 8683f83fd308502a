"""Creating and opening a project: a directory with the catalogue, models and example images."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Concatenate

from app.catalogue import backups, lock
from app.catalogue.database import Catalogue, Session, upgrade_schema
from app.catalogue.history import History
from app.catalogue.index.snapshot import SnapshotCache
from app.errors import DamagedCatalogueError, UserError
from detector.utils.atomic_io import write_atomically

CATALOGUE_FILENAME = "catalogue.sqlite"
RECORD_DIRECTORY_NAME = ".outputs"  # see `output_records`
MODEL_SUFFIX = ".safetensors"
_EXAMPLES_NAME, _MODELS_NAME, _CACHE_NAME = "frames", "models", "cache"
_MANAGED_NAMES = {
    CATALOGUE_FILENAME,
    f"{CATALOGUE_FILENAME}-journal",
    RECORD_DIRECTORY_NAME,
    _EXAMPLES_NAME,
    _MODELS_NAME,
    _CACHE_NAME,
    backups.DIRECTORY_NAME,
    lock.LOCK_FILE,
}


@dataclass(frozen=True)
class Project:
    """An open project. Opening does not lock it: see `maintenance.acquire_project`."""

    directory: Path
    catalogue: Catalogue
    history: History
    snapshot_cache: SnapshotCache

    @property
    def examples_directory(self) -> Path:
        return self.directory / _EXAMPLES_NAME

    @property
    def models_directory(self) -> Path:
        return self.directory / _MODELS_NAME

    @property
    def cache_directory(self) -> Path:
        return self.directory / _CACHE_NAME

    def run_query[**P, T](
        self, query: Callable[Concatenate[Session, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Call `query` in a read transaction, with the session as its first argument."""
        with self.catalogue.begin_read() as session:
            return query(session, *args, **kwargs)


def wrap_query[**P, T](
    query: Callable[Concatenate[Session, P], T],
) -> Callable[Concatenate[Project, P], T]:
    """Return `query` as a workflow that takes a `Project` in place of the session."""
    return lambda project, /, *args, **kwargs: project.run_query(query, *args, **kwargs)


def wrap_edit[**P, T](
    title: str, query: Callable[Concatenate[Session, P], T]
) -> Callable[Concatenate[Project, P], T]:
    """Return a workflow that takes a `Project` and commits `query` as the undo step `title`."""

    def run_edit(project: Project, /, *args: P.args, **kwargs: P.kwargs) -> T:
        with project.history.record_edit(title) as session:
            return query(session, *args, **kwargs)

    return run_edit


def create_project(directory: Path) -> Project:
    if is_project(directory):
        raise UserError(f"{directory} is already a project. Open it, or choose another name.")
    if directory.exists() and (
        not directory.is_dir()
        or any(not entry.name.startswith(".") for entry in directory.iterdir())
    ):
        raise UserError(f"{directory} is already in use. Choose a new or empty folder.")
    directory.mkdir(parents=True, exist_ok=True)
    with write_atomically(directory / CATALOGUE_FILENAME) as temporary_path:
        Catalogue.create_file(temporary_path)
    (directory / lock.LOCK_FILE).touch()
    return open_project(directory)


def open_project(directory: Path) -> Project:
    """Open the project in `directory`. An outdated catalogue is backed up and migrated first."""
    catalogue = locate_catalogue(directory)
    if not catalogue.path.exists():
        raise DamagedCatalogueError(catalogue.path)
    snapshot_cache = SnapshotCache(catalogue)
    if catalogue.is_outdated():
        with lock.lock_project(catalogue.path):
            backups.create_upgrade_backup(catalogue, date.today())
            upgrade_schema(catalogue.path)
            # Build the index now: the project may be read-only when results are first listed.
            with suppress(UserError):
                snapshot_cache.build_missing_chunks()
            # On a full disk, the pages that a migration freed only remain for reuse.
            with suppress(UserError):
                catalogue.release_free_pages()
    elif backups.is_small(catalogue):
        # A large catalogue is checked by each backup instead.
        catalogue.check_integrity()
    return Project(catalogue.path.parent, catalogue, History(catalogue), snapshot_cache)


def is_project(directory: Path) -> bool:
    """Return whether `directory` contains a catalogue or a backup of one."""
    catalogue = Catalogue(directory / CATALOGUE_FILENAME)
    return catalogue.path.is_file() or bool(backups.list_backups(catalogue))


def is_project_data(path: Path) -> bool:
    """Return whether the resolved `path` is, or is inside, an entry that some project manages."""
    # macOS file systems ignore case, and `resolve` does not normalize it.
    return any(
        entry.name.casefold() in _MANAGED_NAMES and is_project(entry.parent)
        for entry in (path, *path.parents)
    )


def locate_catalogue(directory: Path) -> Catalogue:
    if not directory.exists():
        raise UserError(f"{directory} does not exist. Check the path, or create the project first.")
    if not is_project(directory):
        raise UserError(
            f"{directory} is not a RareCam project. Choose the folder that holds "
            f"{CATALOGUE_FILENAME}."
        )
    return Catalogue(directory.resolve() / CATALOGUE_FILENAME)
