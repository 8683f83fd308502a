"""Conversion of stored paths to operating system paths, and of text to portable file names."""

import os
import re
import sys
from collections.abc import Iterable
from itertools import count
from pathlib import Path, PureWindowsPath

from app.domain.text import normalize_name

MAX_FILE_NAME_BYTES = 200
_DEVICE_NAME_PATTERN = re.compile(r"(con|prn|aux|nul|com\d|lpt\d) *(\.|$)", re.IGNORECASE)
_ESCAPED_SURROGATE_PATTERN = re.compile(r"\\u(dc[89a-f][0-9a-f])")
_EXTENDED_LENGTH_PREFIX = "\\\\?\\"


def decode_path(stored_path: str | Path) -> Path:
    """Invert `encode_path`: restore the non-Unicode bytes that are escaped in `stored_path`."""
    if sys.platform == "win32":  # a backslash is a path separator there, not an escape
        return Path(stored_path)
    return Path(
        _ESCAPED_SURROGATE_PATTERN.sub(lambda match: chr(int(match[1], 16)), str(stored_path))
    )


def sanitize_file_name(text: str) -> str:
    """Convert `text` to a single path component that is valid on every file system."""
    encoded = re.sub(r'[<>:"/\\|?*]', "_", normalize_name(text)).encode()
    name = encoded[:MAX_FILE_NAME_BYTES].decode(errors="ignore").strip(". ") or "_"
    return f"_{name}" if _DEVICE_NAME_PATTERN.match(name) else name


def assign_unique_file_names(texts: Iterable[str]) -> dict[str, str]:
    """Map `texts` to sanitized file names that are unique on a case-insensitive file system."""
    names: dict[str, str] = {}
    for text in texts:
        used_names = {name.casefold() for name in names.values()}
        stem = sanitize_file_name(text)
        candidates = (f"{stem} ({counter})" if counter > 1 else stem for counter in count(1))
        names[text] = next(name for name in candidates if name.casefold() not in used_names)
    return names


def to_os_path(path: Path) -> Path:
    """Return an openable form of `path`, which may be encoded or exceed Windows' `MAX_PATH`."""
    if sys.platform == "win32":
        return Path(to_extended_length_path(os.path.abspath(path)))
    return decode_path(path)


def to_extended_length_path(absolute_path: str) -> str:
    """Add the prefix that Windows requires to open an `absolute_path` of 260 characters or more."""
    path = str(PureWindowsPath(absolute_path))
    if path.startswith(_EXTENDED_LENGTH_PREFIX):
        return path
    return _EXTENDED_LENGTH_PREFIX + (f"UNC{path[1:]}" if path.startswith("\\\\") else path)
