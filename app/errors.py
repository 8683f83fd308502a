"""The errors that a user can fix, and the one-line message that is shown for any exception."""

import errno
from pathlib import Path

from detector import errors as detector_errors
from detector.config.inference import PRECISION_ENV_VAR


class UserError(Exception):
    """An error whose message is one line that states the problem and its remedy."""


class ProjectNotWritableError(UserError):
    """The project can be read, but is read-only or (if `is_in_use`) locked by another process."""

    def __init__(self, message: str, is_in_use: bool = False) -> None:
        super().__init__(message)
        self.is_in_use = is_in_use


class EditConflictError(UserError):
    """An undo or redo would overwrite later work. The caller adds the remedy to the message."""


class OutputExistsError(UserError):
    """An output may be replaced only with the user's confirmation. The message has no remedy."""


class DamagedCatalogueError(UserError):
    def __init__(self, path: Path) -> None:
        super().__init__(
            f"The catalogue {path} is damaged or missing. Restore its latest backup with "
            f'the command: rarecam restore "{path.parent}".'
        )
        self.project_directory = path.parent


class Cancelled(BaseException):
    """Raised from a progress callback. Like `KeyboardInterrupt`, it escapes `except Exception`."""


EXPECTED_ERRORS = (UserError, detector_errors.DetectorError, OSError, MemoryError)
DISK_FULL_MESSAGE = "The disk is full. Make some room and try again."
UNEXPECTED_ERROR_MESSAGE = "RareCam met an unexpected problem and stopped that step."
# `detector` knows nothing of the application, so these errors state only the problem.
_DETECTOR_REMEDIES = {
    detector_errors.CudaUnavailableError: "Use --device cpu.",
    detector_errors.InvalidPrecisionError: f"Correct {PRECISION_ENV_VAR}.",
    detector_errors.WeightsNotFoundError: (
        "Make a copy on a computer that is online with the command: rarecam download --to FOLDER."
    ),
    detector_errors.IncompatibleWeightsError: "Update RareCam.",
    detector_errors.UnsupportedFormatError: "Update RareCam to use it.",
}


def require_parent_directory(output_path: Path) -> None:
    if not output_path.parent.is_dir():
        raise UserError(
            f"Cannot write {output_path}: the folder {output_path.parent} does not exist. "
            "Create it or save elsewhere."
        )


def requires_dialog(error: BaseException) -> bool:
    """Return whether `error` must be shown even if it came from unattended background work."""
    return isinstance(error, DamagedCatalogueError) or not isinstance(error, EXPECTED_ERRORS)


def format_error(error: BaseException) -> str:
    if isinstance(error, MemoryError):
        return "The computer ran out of memory. Close some other programs and try again."
    if isinstance(error, OutputExistsError):
        return f"{error} Choose another name, or replace it with --overwrite."
    for error_type, remedy in _DETECTOR_REMEDIES.items():
        if isinstance(error, error_type):
            return f"{error} {remedy}"
    if not isinstance(error, OSError):
        return str(error) if isinstance(error, EXPECTED_ERRORS) else UNEXPECTED_ERROR_MESSAGE
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return DISK_FULL_MESSAGE
    if error.errno == errno.EFBIG:
        return "The disk cannot hold so large a file. Make some room or use another disk."
    path = Path(str(error.filename2 or error.filename or "A file"))
    if error.errno == errno.EROFS:
        return f"{path.parent} is on a read-only disk. Save somewhere else."
    # For a temporary file, whose name the user does not know, report the directory.
    return (
        f"{path.parent if path.suffix == '.part' else path} cannot be used "
        f"({error.strerror or error}). Check the path, and that no other program has it open."
    )
