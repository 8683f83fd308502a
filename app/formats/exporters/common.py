"""Output helpers that exporters share: CSV files and image names."""

import csv
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from app.domain.records import ImageResult

BOOLEAN_TEXT = {False: "false", True: "true"}
# East Asian versions of Excel also evaluate the full-width forms.
_FORMULA_PREFIXES = "=+-@\t\r\n\uff1d\uff0b\uff0d\uff20"
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")


@contextmanager
def open_csv_writer(
    path: Path, columns: Sequence[str | None], encoding: str = "utf-8-sig"
) -> Iterator[Any]:
    """Yield a `csv.writer` for `path`, after writing the header row `columns`.

    The default `encoding` adds a byte order mark, without which Excel misreads non-ASCII text.
    """
    with path.open("w", encoding=encoding, newline="") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        yield writer


def escape_formula(value: str | None) -> str | None:
    """Prefix `value` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    return f"'{value}" if value and value[0] in _FORMULA_PREFIXES else value


def escape_field_value(value: str | None) -> str | None:
    """Like `escape_formula`, but a negative number stays a number."""
    return value if value and _NEGATIVE_NUMBER.fullmatch(value) else escape_formula(value)


def unescape_formula(text: str) -> str:
    return text[1:] if escape_formula(text[1:]) == text else text


class FileNameMapper:
    """Maps a result to its exported path, relative to the common ancestor of `root_paths`.

    This keeps IMG_0001.JPG unique across scan roots. Roots on different drives have no common
    ancestor: their paths are absolute if `allow_absolute` is true, else they start with the drive
    letter as a directory name.
    """

    def __init__(self, root_paths: Sequence[str], allow_absolute: bool = False) -> None:
        try:
            self.base_directory: Path | None = Path(os.path.commonpath(root_paths))
        except ValueError:  # different drives
            self.base_directory = None
        self._prefixes = {root: self._compute_prefix(root, allow_absolute) for root in root_paths}

    def __call__(self, result: ImageResult) -> str:
        return self._prefixes[result.root_path] + result.relative_path

    def _compute_prefix(self, root_path: str, allow_absolute: bool) -> str:
        # With a placeholder file name, the prefix either ends in a slash or is empty.
        path = Path(root_path, "*")
        if self.base_directory:
            return path.relative_to(self.base_directory).as_posix().removesuffix("*")
        prefix = path.as_posix().removesuffix("*")
        return prefix if allow_absolute else prefix.replace(":", "").lstrip("/")


class PublicFileNameMapper(FileNameMapper):
    """Omits directories above the scan roots, whose names could identify a person or a reserve."""

    def __init__(self, root_paths: Sequence[str]) -> None:
        super().__init__(root_paths)
        if any(self.base_directory not in (Path(root), Path(root).parent) for root in root_paths):
            self._prefixes = {
                root: f"{ordinal}-{Path(root).name}/"
                for ordinal, root in enumerate(sorted(self._prefixes), start=1)
            }
