"""The logs of unexpected errors and of library output. Neither leaves this computer."""

import logging
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import TextIO

lazy from platformdirs import user_log_path

from app.errors import UNEXPECTED_ERROR_MESSAGE

MAX_LOG_BYTES = 1_000_000
_STDERR_DESCRIPTOR = 2
_message_stream: TextIO | None = None


def get_log_path() -> Path:
    return user_log_path("RareCam", appauthor=False) / "rarecam.log"


def get_message_stream() -> TextIO:
    """Return the user's standard error stream, even inside `redirect_library_output`."""
    return _message_stream or sys.stderr


@contextmanager
def redirect_library_output() -> Iterator[None]:
    """Send everything written to standard error to `libraries.log`, beside the error log.

    The descriptor itself is redirected, which covers warnings, loggers and native libraries.
    """
    global _message_stream
    stderr = sys.__stderr__
    if stderr is None or sys.stderr is not stderr:
        # The process has no standard error, or the caller has redirected it already.
        yield
        return
    stderr.flush()
    with (
        open(
            os.dup(_STDERR_DESCRIPTOR), "w", 1, stderr.encoding, "backslashreplace"
        ) as _message_stream,
        _open_library_log() as log_file,
    ):
        os.dup2(log_file.fileno(), _STDERR_DESCRIPTOR)
        try:
            yield
        finally:
            with suppress(OSError):
                stderr.flush()
            os.dup2(_message_stream.fileno(), _STDERR_DESCRIPTOR)
            _message_stream = None


def _open_library_log() -> TextIO:
    path = get_log_path().with_name("libraries.log")
    with suppress(OSError):
        if path.stat().st_size > MAX_LOG_BYTES:
            path.replace(f"{path}.1")
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        return path.open("a", encoding="utf-8")
    return open(os.devnull, "w", encoding="utf-8")


def log_unexpected_error(error: BaseException) -> str:
    """Log `error` with its traceback, and return the message to show to the user."""
    path = get_log_path()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        handler = RotatingFileHandler(
            path, maxBytes=MAX_LOG_BYTES, backupCount=1, encoding="utf-8", errors="backslashreplace"
        )
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        # Several processes share the file, and Windows cannot rotate it while one has it open.
        with closing(handler):
            # Bypass the logger hierarchy, so that no traceback reaches the terminal.
            handler.handle(
                logging.makeLogRecord(
                    {
                        "msg": f"{platform.platform()}, Python {platform.python_version()}",
                        "exc_info": (type(error), error, error.__traceback__),
                    }
                )
            )
    except OSError:
        return f"{UNEXPECTED_ERROR_MESSAGE} It could not be written to {path}, and was {error!r}."
    return f"{UNEXPECTED_ERROR_MESSAGE} Your saved work is safe. The details are in the log, {path}"
