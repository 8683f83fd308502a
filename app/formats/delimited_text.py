"""Splitting of CSV files as spreadsheets save them: with any delimiter, and titles on top."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from app.errors import UserError
from app.formats.text_files import read_text_file

MAX_TITLE_ROWS = 30  # the header row must be among this many leading rows


def iter_delimited_rows(
    path: Path, score_header_row: Callable[[list[str]], int]
) -> Iterator[list[str]]:
    """Split `path` with the delimiter that gives the best header row, if any does."""
    # Excel treats this line as a directive, and does not count it as a row.
    text = re.sub(r'^"?sep=.*\n', "", read_text_file(path))

    def split_rows(delimiter: str, strict: bool = False) -> Iterator[list[str]]:
        return csv.reader(
            io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict
        )

    def score_delimiter(delimiter: str) -> int:
        return max(map(score_header_row, islice(split_rows(delimiter), MAX_TITLE_ROWS)), default=0)

    try:
        delimiter = max(",;\t|", key=score_delimiter)
        if score_delimiter(delimiter):
            # Without `strict`, an unclosed quotation mark would silently consume the next rows.
            yield from split_rows(delimiter, strict=True)
    except csv.Error as error:
        raise UserError(f"{path} is not valid CSV ({error}). Check its quotation marks.") from error
