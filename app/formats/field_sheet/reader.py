"""Locating the station table in a CSV or xlsx file, and extracting its cell text by field."""

import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime, time
from pathlib import Path

lazy import openpyxl

from app.domain.file_types import FIELD_SHEET_SUFFIXES
from app.domain.text import normalize_name
from app.errors import UserError
from app.formats.delimited_text import MAX_TITLE_ROWS, iter_delimited_rows
from app.formats.field_sheet.columns import (
    CAMERA,
    ESTIMATED,
    HEMISPHERES,
    HEMISPHERES_BY_FIELD,
    LONGITUDE,
    STATION,
    TIME_SUFFIX,
    find_hemisphere_columns,
    is_date_field,
    map_fields_to_columns,
)
from app.formats.field_sheet.covariates import extract_covariates, map_covariates_to_columns
from app.formats.field_sheet.hemispheres import (
    has_german_heading,
    parse_heading_hemisphere,
    parse_hemisphere_names,
    translate_german_east,
)
from app.formats.field_sheet.totals import is_totals_label
from app.formats.field_sheet.values import (
    MISSING_VALUE_TOKENS,
    join_date_and_time,
    unescape_formula,
)
from app.formats.field_sheet.worksheets import format_number, iter_worksheet_rows

type Table = list[list[str]]
type RowCells = Mapping[str, str]  # field -> text, without empty cells

MAX_FILE_BYTES = 5_000_000
MAX_UNCOMPRESSED_BYTES = 20_000_000
MAX_ROWS = 10_000
MAX_COLUMNS = 200
_EXCEL_ROW_LIMIT = 1_048_576
_IDENTIFIER_FIELDS = {STATION, CAMERA, HEMISPHERES}  # a row with only these has no data
_STATION_ONLY_SCORE = 1


@dataclass(frozen=True)
class StationTable:
    rows: dict[int, RowCells]  # by the 1-based row number that a spreadsheet displays
    misaligned_row_numbers: list[int]  # rows with more cells than there are headings
    covariates: dict[int, frozendict[str, str]]  # by row number
    covariate_rows: dict[int, RowCells]  # those with covariates, but no coordinates or dates
    heading_hemispheres: dict[str, str]  # coordinate field -> the letter in its heading, or ""
    totals_label_row_numbers: set[int]  # rows that begin with a word such as Total


def read_station_table(path: Path) -> StationTable:
    """Return the one table with coordinates or dates, or else the one with only covariates."""
    tables = _read_tables(path)
    min_score = 1 + (_STATION_ONLY_SCORE if any(map(_has_data_headings, tables.values())) else 0)
    all_tables = {
        name: station_table
        for name, table in tables.items()
        if (station_table := _extract_station_table(path, table, min_score))
    }
    station_tables = {
        name: table
        for name, table in all_tables.items()
        if table.rows or table.misaligned_row_numbers
    } or {name: table for name, table in all_tables.items() if table.covariate_rows}
    if len(station_tables) > 1:
        raise UserError(
            f"{path} has stations on the worksheets “{'” and “'.join(station_tables)}”. "
            "Put all the rows on one worksheet, and hide or delete the rest."
        )
    if not station_tables:
        raise create_headings_error(path)
    return station_tables.popitem()[1]


def create_headings_error(path: Path) -> UserError:
    return UserError(
        f"{path} has no rows under headings such as Station, Latitude, Longitude, Setup date "
        "and Retrieval date. Give its columns those names."
    )


def has_station_headings(path: Path) -> bool:
    try:
        tables = _read_tables(path).values()
    except UserError:
        return False
    return any(map(_has_data_headings, tables))


def is_workbook(path: Path) -> bool:
    return path.suffix.lower().startswith(".xls")


def _read_tables(path: Path) -> dict[str, Table]:
    if not path.is_file():
        raise UserError(f"The field sheet {path} was not found. Check the path.")
    if path.suffix.lower() not in FIELD_SHEET_SUFFIXES:
        raise UserError(f"{path} is neither CSV nor xlsx. Save it again in one of those formats.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise _create_size_error(path)
    return _read_worksheets(path) if is_workbook(path) else {path.name: _read_delimited_text(path)}


def _read_delimited_text(path: Path) -> Table:
    rows = iter_delimited_rows(path, lambda row: _score_header_row(row[:MAX_COLUMNS]))
    return list(_format_rows(path, rows))


def _read_worksheets(path: Path) -> dict[str, Table]:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNCOMPRESSED_BYTES:
                raise _create_size_error(path)
            with (
                warnings.catch_warnings(action="ignore"),  # openpyxl warns about unsupported styles
                closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as workbook,
            ):
                return {
                    worksheet.title: list(
                        _format_rows(path, iter_worksheet_rows(worksheet, archive))
                    )
                    for worksheet in workbook.worksheets
                    if worksheet.sheet_state == "visible"
                }
    except UserError, OSError:
        raise
    except Exception as error:
        # openpyxl raises arbitrary exception types for a corrupt or encrypted workbook.
        raise UserError(f"{path} cannot be read as xlsx. Save it again.") from error


def _format_rows(path: Path, rows: Iterable[Sequence[object]]) -> Iterator[list[str]]:
    for row_index, row in enumerate(rows):
        excess_cells = row[MAX_COLUMNS:] if row_index < MAX_ROWS else row
        if row_index >= _EXCEL_ROW_LIMIT or any(excess_cells):
            raise _create_size_error(path)
        if row_index < MAX_ROWS:
            yield list(map(_format_cell, row[:MAX_COLUMNS]))


def _format_cell(value: object) -> str:
    # Excel stores a date-only value as midnight.
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    if isinstance(value, float):
        return format_number(value)
    return "" if value is None else normalize_name(str(value))


def _create_size_error(path: Path) -> UserError:
    return UserError(
        f"{path} exceeds the limit of {MAX_FILE_BYTES // 10**6} MB "
        f"({MAX_UNCOMPRESSED_BYTES // 10**6} MB uncompressed), {MAX_ROWS:,} rows or "
        f"{MAX_COLUMNS} columns. Save the table of stations by itself."
    )


def _score_header_row(row: list[str]) -> int:
    """Return the number of fields that `row` names, if they include a station and a data field.

    A station beside other headings gives `_STATION_ONLY_SCORE`, and any other row 0.
    """
    columns = map_fields_to_columns(row)
    if STATION not in columns or sum(map(bool, row)) < 2:
        return 0
    return len(columns) if columns.keys() - _IDENTIFIER_FIELDS else _STATION_ONLY_SCORE


def _has_data_headings(table: Table) -> bool:
    return any(_score_header_row(row) > _STATION_ONLY_SCORE for row in table[:MAX_TITLE_ROWS])


def _extract_station_table(path: Path, table: Table, min_score: int) -> StationTable | None:
    headings = max(table[:MAX_TITLE_ROWS], key=_score_header_row, default=[])
    if _score_header_row(headings) < min_score:
        return None
    header_row_number = table.index(headings) + 1
    if _contains_station_rows(table[: header_row_number - 1]):
        raise UserError(
            f"{path} has a second table of stations from row {header_row_number}, with other "
            "headings. Put all the rows under one row of headings."
        )
    body = {
        row_number: row
        for row_number, row in enumerate(table, start=1)
        if row_number > header_row_number and row != headings and not _is_comment_row(row)
    }
    # In delimited text, an unquoted delimiter shifts the cells that follow it.
    misaligned_row_numbers = (
        []
        if is_workbook(path)
        else [row_number for row_number, row in body.items() if any(row[len(headings) :])]
    )
    column_values: dict[int, list[str]] = {}
    for row_number in body.keys() - misaligned_row_numbers:
        for index, text in enumerate(body[row_number]):
            if text.lower() not in MISSING_VALUE_TOKENS:
                column_values.setdefault(index, []).append(text)
    hemisphere_indices = find_hemisphere_columns(headings, column_values)
    for index in hemisphere_indices:
        del column_values[index]
    # Empty columns are ignored, so that another column can supply the same field.
    columns = map_fields_to_columns(
        [heading if index in column_values else "" for index, heading in enumerate(headings)]
    )
    aligned_body = {
        row_number: row
        for row_number, row in body.items()
        if row_number not in misaligned_row_numbers
    }
    covariate_columns = map_covariates_to_columns(
        path, headings, list(aligned_body.values()), columns, hemisphere_indices
    )
    if LONGITUDE in columns and has_german_heading(headings):
        for row in headings, *body.values():
            for index in {columns[LONGITUDE], *hemisphere_indices} & set(range(len(row))):
                row[index] = translate_german_east(row[index])
    all_cells = {
        row_number: _extract_row_cells(row, columns, hemisphere_indices)
        for row_number, row in aligned_body.items()
    }
    covariates = {
        row_number: extract_covariates(row, covariate_columns)
        for row_number, row in aligned_body.items()
    }
    rows = {
        number: cells for number, cells in all_cells.items() if cells.keys() - _IDENTIFIER_FIELDS
    }
    return StationTable(
        rows,
        misaligned_row_numbers,
        covariates=covariates,
        covariate_rows={
            number: cells
            for number, cells in all_cells.items()
            if number not in rows and STATION in cells and covariates[number]
        },
        heading_hemispheres={
            field: parse_heading_hemisphere(headings[columns[field]]) if field in columns else ""
            for field in HEMISPHERES_BY_FIELD
        },
        totals_label_row_numbers={number for number in rows if _has_totals_label(body[number])},
    )


def _contains_station_rows(table: Table) -> bool:
    """Return whether `table` has a header row, followed by a row with digits in its data fields."""
    for index, headings in enumerate(table):
        if _score_header_row(headings) > _STATION_ONLY_SCORE:
            columns = map_fields_to_columns(headings)
            for row in table[index + 1 :]:
                cells = _extract_row_cells(row, columns, ())
                texts = [cells[field] for field in cells.keys() - _IDENTIFIER_FIELDS]
                if STATION in cells and texts and all(re.search(r"\d", text) for text in texts):
                    return True
    return False


def _is_comment_row(row: list[str]) -> bool:
    """Return whether `row` is a subheading or a footer, with text in its first cell only."""
    return list(filter(None, row)) == row[:1] != [] and bool(re.search(r"[^\W\d]{3}", row[0]))


def _has_totals_label(row: list[str]) -> bool:
    return is_totals_label(next(filter(None, row), ""))


def _extract_row_cells(
    row: list[str], columns: Mapping[str, int], hemisphere_indices: Sequence[int]
) -> RowCells:
    texts = {field: row[index] for field, index in columns.items() if index < len(row)}
    cells = {
        field: unescape_formula(text)
        for field, text in texts.items()
        if text and (field == STATION or text.lower() not in MISSING_VALUE_TOKENS)
    }
    for time_field in [field for field in cells if field.endswith(TIME_SUFFIX)]:
        time_text = cells.pop(time_field)
        if (date_field := time_field.removesuffix(TIME_SUFFIX)) in cells:
            cells[date_field] = join_date_and_time(cells[date_field], time_text)
    cells[HEMISPHERES] = "".join(
        parse_hemisphere_names(row[index]) for index in hemisphere_indices if index < len(row)
    )
    # The camtrapR export flags dates estimated from image timestamps. They are not recorded effort.
    if cells.pop(ESTIMATED, "").lower() in ("true", "yes", "1"):
        return {field: text for field, text in cells.items() if not is_date_field(field)}
    return cells
