"""Creates, rotates and restores verified catalogue backups in the `backups` directory."""

import re
import secrets
import shutil
import sqlite3
import threading
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from app.catalogue.database import Catalogue, translate_sqlite_errors
from app.errors import DamagedCatalogueError, UserError
from detector.utils.atomic_io import write_atomically

DIRECTORY_NAME = "backups"
# Routine and pre-upgrade backups are rotated separately.
MAX_BACKUPS_PER_TYPE = 3
# Up to this size, an integrity check or a copy causes no noticeable delay.
SMALL_CATALOGUE_BYTES = 100_000_000
# A larger catalogue is slower to copy, so it waits for one unit of work per so many bytes.
BYTES_PER_WORK_UNIT = 100_000_000
# A backup is kept beside a newer one if it is this many units of work ahead of the one before it.
MIN_GENERATION_WORK = 50
# The SQLite backup API releases its lock between steps, which lets writers run.
PAGES_PER_STEP = 512
_UPGRADE_SUFFIX = " before upgrade"
# Backups are ordered by the leading sequence number, because the system clock is unreliable.
_FILE_NAME_PATTERN = re.compile(rf"(\d+) (\d{{4}}-\d\d-\d\d)({_UPGRADE_SUFFIX})?\.sqlite")
# The window's timer and a scan can both find a backup due.
_routine_backup_lock = threading.Lock()


@dataclass(frozen=True, order=True)
class Backup:
    sequence_number: int
    day: str
    is_before_upgrade: bool
    path: Path


class _BackupRestartedError(Exception):
    """A concurrent write restarted the copy, which during a scan would recur indefinitely."""


def get_backup_directory(catalogue: Catalogue) -> Path:
    return catalogue.path.with_name(DIRECTORY_NAME)


def list_backups(catalogue: Catalogue) -> list[Backup]:
    """Return the backups of `catalogue`, newest first."""
    return sorted(
        (
            Backup(int(match[1]), match[2], bool(match[3]), path)
            for path in get_backup_directory(catalogue).glob("*.sqlite")
            if (match := _FILE_NAME_PATTERN.fullmatch(path.name))
        ),
        reverse=True,
    )


def is_small(catalogue: Catalogue) -> bool:
    return catalogue.path.stat().st_size <= SMALL_CATALOGUE_BYTES


def create_backup_if_due(catalogue: Catalogue, today: date) -> None:
    """Back up `catalogue` if enough work has accumulated since its latest backup.

    A date that differs from that backup's, in either direction, also triggers one, which checks
    the catalogue's integrity. Only the amount of work decides which older backups are kept.
    """
    with _routine_backup_lock:
        backups = [backup for backup in list_backups(catalogue) if not backup.is_before_upgrade]
        if not backups:
            create_backup(catalogue, today)
            return
        latest = backups[0]
        work_count = catalogue.get_work_count()
        latest_work_count = _get_work_count(latest)
        if latest_work_count is None:
            create_backup(catalogue, today, replaced_path=latest.path)
            return
        # The difference is negative if the user has put an older copy of the catalogue in place.
        new_work = work_count - latest_work_count
        min_work = max(catalogue.path.stat().st_size // BYTES_PER_WORK_UNIT, 1)
        if 0 <= new_work < min_work and latest.day == today.isoformat():
            return
        previous_work_count = _get_work_count(backups[1]) if len(backups) > 1 else None
        is_generation = (
            previous_work_count is None
            or abs(latest_work_count - previous_work_count) >= MIN_GENERATION_WORK
        )
        keeps_latest = new_work < 0 or (new_work > 0 and is_generation)
        create_backup(catalogue, today, replaced_path=None if keeps_latest else latest.path)


def create_upgrade_backup(catalogue: Catalogue, today: date) -> None:
    """Back up `catalogue` before a schema upgrade.

    The backup of a failed attempt at the same revision is replaced, so that repeated failures do
    not rotate older backups out.
    """
    latest = next(iter(list_backups(catalogue)), None)
    replaced_path = None
    if latest is not None and latest.is_before_upgrade:
        with suppress(DamagedCatalogueError):
            if Catalogue(latest.path).get_revision() == catalogue.get_revision():
                replaced_path = latest.path
    create_backup(catalogue, today, before_upgrade=True, replaced_path=replaced_path)


def create_backup(
    catalogue: Catalogue,
    today: date,
    before_upgrade: bool = False,
    replaced_path: Path | None = None,
) -> None:
    """Copy `catalogue` to a new backup dated `today`, superseding `replaced_path` if given.

    No existing backup is replaced or deleted until the copy has passed its integrity check.
    """
    directory = get_backup_directory(catalogue)
    # Require twice the size, so that the backup itself does not fill the disk.
    required_bytes = 2 * catalogue.path.stat().st_size
    if shutil.disk_usage(directory.parent).free < required_bytes:
        raise UserError(
            f"The disk is too full to back up {catalogue.path}. "
            f"Make room for {required_bytes / 1e6:,.0f} MB."
        )
    directory.mkdir(exist_ok=True)
    sequence_number = 1 + max(
        (backup.sequence_number for backup in list_backups(catalogue)), default=0
    )
    file_name = f"{sequence_number} {today}{_UPGRADE_SUFFIX if before_upgrade else ''}.sqlite"
    try:
        with write_atomically(replaced_path or directory / file_name) as temporary_path:
            _copy_database(catalogue, temporary_path)
    except _BackupRestartedError:
        if before_upgrade:
            raise UserError(
                f"{directory.parent} is in use by another program. Close it there and try again."
            ) from None
        return
    if replaced_path is not None:
        # It is now the newest backup, and `restore_backup` orders by sequence number.
        replaced_path.rename(directory / file_name)
    same_type_backups = [
        backup for backup in list_backups(catalogue) if backup.is_before_upgrade == before_upgrade
    ]
    for backup in same_type_backups[MAX_BACKUPS_PER_TYPE:]:
        backup.path.unlink()


def restore_backup(catalogue: Catalogue) -> Backup | None:
    """Replace a damaged `catalogue` with its newest valid backup, and return that backup or None.

    The damaged file is moved into the backup directory.
    """
    if catalogue.path.exists() and _is_valid_catalogue(catalogue.path):
        raise UserError(f"{catalogue.path} is not damaged and was not changed. Open it as usual.")
    backup = next(
        (backup for backup in list_backups(catalogue) if _is_valid_catalogue(backup.path)), None
    )
    if backup is None:
        return None
    quarantine_path = get_backup_directory(catalogue) / f"damaged {secrets.token_hex(4)}.sqlite"
    with write_atomically(catalogue.path) as temporary_path:
        shutil.copyfile(backup.path, temporary_path)
        # Move the journal too, or SQLite would replay it into the restored file.
        for suffix in ("-journal", ""):
            if (damaged_path := Path(f"{catalogue.path}{suffix}")).exists():
                damaged_path.rename(f"{quarantine_path}{suffix}")
    return backup


def _get_work_count(backup: Backup) -> int | None:
    """Return the work count at which `backup` was made, or None if it is damaged."""
    with suppress(DamagedCatalogueError):
        Catalogue(backup.path).get_revision()
        return Catalogue(backup.path).get_work_count()
    return None


def _copy_database(catalogue: Catalogue, output_path: Path) -> None:
    previous_remaining_pages = float("inf")

    def check_progress(status: int, remaining_pages: int, _total_pages: int) -> None:
        nonlocal previous_remaining_pages
        if status == sqlite3.SQLITE_OK:
            if remaining_pages >= previous_remaining_pages:
                raise _BackupRestartedError
            previous_remaining_pages = remaining_pages

    with (
        translate_sqlite_errors(catalogue.path),
        closing(catalogue.open_connection()) as source,
        closing(sqlite3.connect(output_path)) as target,
    ):
        target.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
        source.backup(target, pages=PAGES_PER_STEP, progress=check_progress)
    try:
        Catalogue(output_path).check_integrity(include_indexes=is_small(catalogue))
    except DamagedCatalogueError as error:
        raise DamagedCatalogueError(catalogue.path) from error


def _is_valid_catalogue(path: Path) -> bool:
    try:
        Catalogue(path).check_integrity(include_indexes=True)
    except DamagedCatalogueError:
        return False
    return True
