"""Parsing and validation of field sheet rows into deployment records."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime
from functools import partial
from pathlib import Path

from app.domain.field_sheet import FieldSheet
from app.domain.survey import DateOrder, DeploymentRecord, to_epoch_seconds
from app.domain.text import make_fuzzy_key, normalize_name
from app.errors import UserError
from app.formats.field_sheet.columns import (
    CAMERA,
    DOWNTIME,
    HEMISPHERES,
    HEMISPHERES_BY_FIELD,
    LATITUDE,
    LONGITUDE,
    RETRIEVAL,
    SETUP,
    STATION,
    is_date_field,
)
from app.formats.field_sheet.date_order import (
    find_ambiguous_date,
    find_unconverted_dates,
    has_only_midnights,
    infer_date_order,
    iter_date_cells,
)
from app.formats.field_sheet.reader import (
    RowCells,
    StationTable,
    create_headings_error,
    is_workbook,
    read_station_table,
)
from app.formats.field_sheet.totals import is_totals_record
from app.formats.field_sheet.values import is_date_text, parse_date_candidates, parse_degrees

_MAX_DEGREES = {LATITUDE: 90, LONGITUDE: 180}


def read_field_sheet(
    path: Path, order: DateOrder | None = None, known_stations: Collection[str] = ()
) -> FieldSheet:
    """Parse the field sheet `path`, interpreting its dates in `order`.

    If `order` is None and cannot be inferred, the result has an `ambiguous_date` and no `rows`.
    A valid row that names one of `known_stations` is never taken for a row of totals.
    """
    table = read_station_table(path)
    date_cells = list(iter_date_cells(table.rows))
    field_sheet = FieldSheet(
        errors=dict.fromkeys(
            table.misaligned_row_numbers, "it has more cells than there are headings"
        ),
        ambiguous_date=None if order else find_ambiguous_date(date_cells),
    )
    for cell in find_unconverted_dates(date_cells) if is_workbook(path) else ():
        field_sheet.errors[cell.row_number] = (
            f"“{cell.text}” is text among real dates, whose day and month the spreadsheet may "
            "have swapped: check them all, and type this one as year-month-day"
        )
    if field_sheet.ambiguous_date:
        return field_sheet
    parse_date = partial(
        _parse_date,
        order=order or infer_date_order(date_cells),
        has_times=not has_only_midnights(date_cells),
    )
    for row_number, cells in table.rows.items():
        if row_number not in field_sheet.errors:
            try:
                dates = {
                    field: _parse_field(cells, field, parse_date)
                    for field in filter(is_date_field, cells)
                }
                record = _parse_deployment_record(cells, dates, table.heading_hemispheres)
                field_sheet.rows[row_number] = replace(
                    record, covariates=table.covariates[row_number]
                )
            except ValueError as error:
                field_sheet.errors[row_number] = str(error)
            if SETUP in cells and RETRIEVAL not in cells:
                field_sheet.unretrieved_row_numbers.add(row_number)
    _remove_totals_rows(field_sheet, table, known_stations)
    _add_covariate_rows(field_sheet, table, known_stations)
    if not table.rows and not field_sheet.errors and not field_sheet.rows:
        raise create_headings_error(path)
    return field_sheet


def parse_typed_record(
    station: str,
    camera: str = "",
    coordinates: tuple[str, str] = ("", ""),
    dates: tuple[str, str] = ("", ""),
    downtime: Sequence[tuple[str, str]] = (),
) -> DeploymentRecord:
    """Parse values that a user typed, with the spellings and the checks of a field sheet row.

    Empty text means no value. Raise `UserError` for an invalid value or an ambiguous date.
    """
    texts = {STATION: station, CAMERA: camera}
    texts |= zip((LATITUDE, LONGITUDE, SETUP, RETRIEVAL), (*coordinates, *dates), strict=True)
    for number, (start, end) in enumerate(downtime, start=1):
        texts |= {f"{DOWNTIME} {number} from": start, f"{DOWNTIME} {number} to": end}
    cells = {field: name for field, text in texts.items() if (name := normalize_name(text))}
    try:
        _validate_pair(cells, SETUP, RETRIEVAL)
        parsed_dates = {
            field: _parse_field(cells, field, _parse_unambiguous_date)
            for field in filter(is_date_field, cells)
        }
        return _parse_deployment_record(cells, parsed_dates, {})
    except ValueError as error:
        raise UserError(f"The deployment is not valid ({error}). Correct that value.") from None


def _parse_unambiguous_date(text: str) -> date:
    candidates = set(parse_date_candidates(text).values())
    if len(candidates) > 1:
        raise ValueError("can be read in several ways: type it as year-month-day")
    return candidates.pop()


def _add_covariate_rows(
    field_sheet: FieldSheet, table: StationTable, known_stations: Collection[str]
) -> None:
    """Add the rows that have only covariates. One of an unknown station may be a footer."""
    names = *known_stations, *(record.station for record in field_sheet.rows.values())
    known_keys = set(map(make_fuzzy_key, names))
    first_row_numbers: dict[tuple[str, str], int] = {}
    for row_number, cells in table.covariate_rows.items():
        station, camera = cells[STATION], cells.get(CAMERA, "")
        key = make_fuzzy_key(station), make_fuzzy_key(camera)
        if key[0] not in known_keys:
            field_sheet.unmatched_row_numbers.append(row_number)
        elif (first_number := first_row_numbers.setdefault(key, row_number)) != row_number:
            field_sheet.errors[row_number] = (
                f"it repeats the station of row {first_number}: give both rows their dates"
            )
        else:
            covariates = table.covariates[row_number]
            field_sheet.rows[row_number] = DeploymentRecord(station, camera, covariates=covariates)
    field_sheet.rows = dict(sorted(field_sheet.rows.items()))


def _remove_totals_rows(
    field_sheet: FieldSheet, table: StationTable, known_stations: Collection[str]
) -> None:
    known_keys = set(map(make_fuzzy_key, known_stations))
    candidates = table.totals_label_row_numbers - {
        row_number
        for row_number, record in field_sheet.rows.items()
        if make_fuzzy_key(record.station) in known_keys
    }
    others = [record for number, record in field_sheet.rows.items() if number not in candidates]
    for row_number in sorted(candidates):
        cells = table.rows[row_number]
        has_date = any(is_date_text(cells[field]) for field in filter(is_date_field, cells))
        if record := field_sheet.rows.get(row_number):
            is_totals = has_date == bool(record.dates) and is_totals_record(record, others)
        else:
            # An invalid row with a date is a station's, and keeps its error.
            is_totals = not has_date or STATION not in cells
        if is_totals:
            field_sheet.rows.pop(row_number, None)
            field_sheet.errors.pop(row_number, None)
            field_sheet.totals_row_numbers.append(row_number)


def _parse_deployment_record(
    cells: RowCells, dates: dict[str, date], heading_hemispheres: Mapping[str, str]
) -> DeploymentRecord:
    if STATION not in cells:
        raise ValueError("it names no station")
    coordinates = period = None
    if _validate_pair(cells, LATITUDE, LONGITUDE):
        coordinates = (
            _parse_coordinate(cells, LATITUDE, heading_hemispheres),
            _parse_coordinate(cells, LONGITUDE, heading_hemispheres),
        )
        if coordinates == (0, 0):
            raise ValueError("0, 0 is a place in the ocean: leave unknown coordinates empty")
    # A set-up date alone is valid: the camera has not been retrieved yet.
    if set(dates) != {SETUP} and _validate_pair(cells, SETUP, RETRIEVAL):
        period = _get_date_range(dates, SETUP, RETRIEVAL)
    downtime = []
    for name in sorted({field.rpartition(" ")[0] for field in dates if field.startswith(DOWNTIME)}):
        _validate_pair(cells, f"{name} from", f"{name} to")
        start, end = _get_date_range(dates, f"{name} from", f"{name} to")
        if period is None or _is_before(end, period[0]) or _is_before(period[1], start):
            raise ValueError(f"{name} is not between a set-up and a retrieval date")
        downtime.append((start, end))
    return DeploymentRecord(
        cells[STATION], cells.get(CAMERA, ""), coordinates, period, tuple(downtime)
    )


def _parse_coordinate(cells: RowCells, field: str, heading_hemispheres: Mapping[str, str]) -> float:
    hemispheres = HEMISPHERES_BY_FIELD[field]
    parse_text = partial(
        parse_degrees,
        hemispheres=hemispheres,
        max_degrees=_MAX_DEGREES[field],
        row_hemisphere="".join(
            letter for letter in cells.get(HEMISPHERES, "") if letter in hemispheres
        ),
        heading_hemisphere=heading_hemispheres.get(field, ""),
    )
    return _parse_field(cells, field, parse_text)


def _validate_pair(cells: RowCells, first_field: str, second_field: str) -> bool:
    """Return whether `cells` has both fields, or raise `ValueError` if it has only one."""
    for present, missing in ((first_field, second_field), (second_field, first_field)):
        if present in cells and missing not in cells:
            raise ValueError(f"{present} is given, but {missing} is empty")
    return first_field in cells


def _parse_field[T](cells: RowCells, field: str, parse_text: Callable[[str], T]) -> T:
    try:
        return parse_text(cells[field])
    except ValueError as error:
        raise ValueError(f"{field} “{cells[field]}” {error}") from None


def _get_date_range(dates: dict[str, date], start_field: str, end_field: str) -> tuple[date, date]:
    start, end = dates[start_field], dates[end_field]
    if _is_before(end, start):
        raise ValueError(f"{end_field} ({end}) is before {start_field} ({start})")
    return start, end


def _is_before(end: date, start: date) -> bool:
    # A date-only `end` extends to the last second of its day.
    last_second = to_epoch_seconds(end, 24) - (0 if isinstance(end, datetime) else 1)
    return last_second < to_epoch_seconds(start)


def _parse_date(text: str, order: DateOrder, has_times: bool) -> date:
    if (value := parse_date_candidates(text).get(order)) is None:
        raise ValueError(f"is not in the order {order.description}")
    return value.date() if isinstance(value, datetime) and not has_times else value
