"""The CSV files of the review by burst: candidates to check, and a person's answers."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

from app.domain.records import ANIMAL, BLANK, ObservationDetails
from app.domain.review.answers import MAX_COUNT, FileReference
from app.domain.review.candidates import Candidate
from app.domain.review.fields import FieldDefinition
from app.domain.survey import SECONDS_PER_DAY
from app.domain.text import normalize_name
from app.errors import UserError
from app.formats.delimited_text import MAX_TITLE_ROWS, iter_delimited_rows
from app.formats.exporters.common import (
    BOOLEAN_TEXT,
    escape_formula,
    open_csv_writer,
    unescape_formula,
)
from app.formats.field_sheet.values import parse_date_candidates
from app.formats.review_headings import ColumnIndices, ReviewColumns, map_columns
from detector.config.model import CATEGORIES

MAX_FILE_BYTES = 500_000_000
CANDIDATE_COLUMNS = (
    "file", "station", "timestamp", "probability", "label",
    "random_sample", "frame_count", "may_hold_person", "folder", "sha256",
)  # fmt: skip
_TEXT_NAMES = ("sex", "life_stage", "behaviour", "individual")
# A spreadsheet rewrites true and false in its own language.
_TRUE_WORDS = ("true", "vrai", "wahr", "verdadero", "verdadeiro", "vero", "waar")
_FALSE_WORDS = ("false", "faux", "falsch", "falso", "onwaar")
_BOOLEANS = dict.fromkeys(
    (*_TRUE_WORDS, "t", "yes", "y", "x", "*", "1", "1.0"), True
) | dict.fromkeys((*_FALSE_WORDS, "f", "no", "n", "0", "0.0", ""), False)
# Timelapse joins the items of a multiple choice so. A name such as “Deer, mule” has a space.
_CHOICE_SEPARATOR = re.compile(r",(?=\S)")
# Excel writes a date whose cell has lost its format as the days since its epoch.
_SERIAL_DATE = re.compile(r"[0-9]{5}([.,][0-9]+)?")
_SERIAL_EPOCH = datetime(1899, 12, 30)
_MAX_UTC_OFFSET = timedelta(hours=14)
# What R, pandas and Excel write for an empty cell.
_MISSING_VALUES = {"na", "n/a", "#n/a", "nan", "<na>", "null", "-", "\u2013", "\u2014"}


@dataclass(frozen=True)
class ReviewRow:
    number: int  # as a spreadsheet displays it
    file: FileReference
    label: str  # empty if the row has not been answered
    details: ObservationDetails
    answered_at: datetime | None = None


@dataclass(frozen=True)
class ReviewTable:
    rows: list[ReviewRow]  # a row of the file that has several labels gives one for each
    ignored_columns: list[str]  # they have a value in an answered row, and match no field
    has_reviewers: bool


def write_candidates(candidates: Iterable[Candidate], output_path: Path) -> None:
    """Write a row for each of `candidates`, with an empty `label` for the user to fill in."""
    with open_csv_writer(output_path, CANDIDATE_COLUMNS) as writer:
        writer.writerows(
            (
                escape_formula(candidate.result.relative_path),
                escape_formula(candidate.result.station),
                candidate.result.timestamp and candidate.result.timestamp.isoformat(),
                f"{candidate.probability:.5f}",
                None,
                BOOLEAN_TEXT[candidate.is_sample],
                candidate.frame_count,
                BOOLEAN_TEXT[candidate.result.may_hold_person],
                escape_formula(candidate.result.root_path),
                candidate.result.sha256,
            )
            for candidate in candidates
        )


def read_review_table(
    path: Path, fields: Sequence[FieldDefinition], species: Sequence[str]
) -> ReviewTable:
    """Read the rows of `path` that are not empty. Raise `UserError` if any is malformed.

    The project's `fields` may be headings. So may its `species`, in a file from Timelapse.
    """
    if not path.is_file():
        raise UserError(f"The file of answers {path} was not found. Check the path.")
    if path.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods", ".numbers"):
        raise UserError(f"{path} is a workbook. Save its answers as a CSV file.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise UserError(f"{path} is over {MAX_FILE_BYTES // 10**6} MB. Split it into parts.")

    def score_header_row(row: list[str]) -> int:
        return map_columns(row, [item.name for item in fields], species).score

    table = enumerate(iter_delimited_rows(path, score_header_row), start=1)
    header = next((row for _, row in islice(table, MAX_TITLE_ROWS) if score_header_row(row)), None)
    if header is None:
        raise UserError(f"{path} lacks the columns “file” and “label”. Add those two headings.")
    columns = map_columns(header, [item.name for item in fields], species)
    rows = []
    ignored_indices: set[int] = set()
    for number, cells in table:
        parser = _RowParser(columns, fields, cells, number, f"Row {number} of {path.name}")
        if any(cell.strip() for cell in cells[len(header) :]):
            raise UserError(
                f"{parser.origin} has more cells than there are headings. Put quotation marks "
                "around any text that holds a comma."
            )
        if cells == header or not any(map(str.strip, cells)):
            continue
        new_rows = parser.parse_rows()
        is_comment = len(cells) < len(header) and "".join(cells).lstrip().startswith("#")
        if new_rows[0].label:
            ignored_indices.update(filter(parser.has_value, columns.unknown_indices))
        if new_rows[0].label or (new_rows[0].file.path and not is_comment):
            rows += new_rows
    ignored_columns = [normalize_name(header[index]) for index in sorted(ignored_indices)]
    return ReviewTable(rows, ignored_columns, "reviewer" in columns.row_columns)


@dataclass(frozen=True)
class _RowParser:
    columns: ReviewColumns
    fields: Sequence[FieldDefinition]
    cells: list[str]
    number: int
    origin: str

    def parse_rows(self) -> list[ReviewRow]:
        """Return a row for each label, or one without a label."""
        values = self._get_values(self.columns.row_columns)
        shared = ObservationDetails(
            notes=values.get("notes", ""),
            reviewer=values.get("reviewer", ""),
            is_starred=self._parse_flag(values, "starred"),
            needs_second_opinion=self._parse_flag(values, "second_opinion"),
        )
        row = ReviewRow(self.number, _parse_file_reference(values), "", shared)
        if not (labels := self._list_labels(shared)):
            return [row]
        if not values["file"]:
            raise UserError(f"{self.origin} has a label but no file. Fill in its file.")
        if self.columns.is_export and not self._parse_flag(values, "reviewed"):
            raise UserError(
                f"{self.origin} has a model's label, which importing would confirm. Set “reviewed” "
                "to true in the rows that you have checked, and delete the others."
            )
        row = replace(row, answered_at=self._parse_answer_time(values.get("reviewed_at", "")))
        field_values = self._parse_field_values()
        return [
            replace(row, label=label, details=replace(details, field_values=field_values))
            for label, details in labels
        ]

    def has_value(self, index: int) -> bool:
        """Return whether cell `index` has more than the default of a checkbox or counter."""
        return _BOOLEANS.get(self._get_value([index], "").casefold(), True)

    def _list_labels(self, shared: ObservationDetails) -> list[tuple[str, ObservationDetails]]:
        """Return each label, and its details. A species outranks “Wildlife” and “Empty”."""
        named_labels = list(self._iter_named_labels(shared))
        column_labels = dict(self._iter_column_labels(shared))
        if named_labels or column_labels.keys() - {*CATEGORIES, BLANK}:
            column_labels.pop(ANIMAL, None)
        if named_labels or len(column_labels) > 1:
            column_labels.pop(BLANK, None)
        groups = self.columns.observation_columns
        if groups and not named_labels and len(column_labels) == 1 and BLANK not in column_labels:
            # The row's count and attributes can only describe its one checkbox or counter.
            ((label, details),) = column_labels.items()
            return [(label, self._parse_details(self._get_values(groups[0]), details))]
        return [*named_labels, *column_labels.items()]

    def _iter_named_labels(
        self, shared: ObservationDetails
    ) -> Iterator[tuple[str, ObservationDetails]]:
        for group in self.columns.observation_columns:
            values = self._get_values(group)
            label = normalize_name(values["label"])
            details = self._parse_details(values, shared)
            if self.columns.is_timelapse:
                label = _CHOICE_SEPARATOR.sub("|", label)
                # “Animal” may be a checkbox.
                if label.casefold() in (*_TRUE_WORDS, *_FALSE_WORDS):
                    label = ANIMAL if _BOOLEANS[label.casefold()] else ""
            if label:
                yield label, details

    def _parse_details(
        self, values: Mapping[str, str], defaults: ObservationDetails
    ) -> ObservationDetails:
        count = _parse_count(values.get("count", ""), self.origin)
        if self.columns.is_timelapse:
            # A counter that nobody touched holds 0.
            count = defaults.count or count or None
        texts = {name: values.get(name, "") for name in _TEXT_NAMES}
        return replace(defaults, count=count, **dict[str, Any](texts))

    def _iter_column_labels(
        self, shared: ObservationDetails
    ) -> Iterator[tuple[str, ObservationDetails]]:
        for label, text in self._get_values(self.columns.label_columns).items():
            if text[:1].isdigit():
                if count := _parse_count(text, self.origin):
                    yield label, replace(shared, count=None if label == BLANK else count)
            elif self._parse_flag({label: text}, label):
                yield label, shared

    def _parse_flag(self, values: Mapping[str, str], name: str) -> bool:
        text = values.get(name, "")
        if (flag := _BOOLEANS.get(text.casefold())) is None:
            raise UserError(f"{self.origin} has “{text}” for “{name}”. Give true or false.")
        return flag

    def _parse_answer_time(self, text: str) -> datetime | None:
        try:
            return datetime.fromisoformat(text) if text else None
        except ValueError:
            raise UserError(
                f"{self.origin} has “{text}” for “reviewed_at”. Write it as 2026-05-01T14:30:00, "
                "or leave it empty."
            ) from None

    def _parse_field_values(self) -> frozendict[str, str]:
        texts = self._get_values(self.columns.field_columns)
        try:
            return frozendict(
                (item.name, item.parse_value(text))
                for item in self.fields
                if (text := texts.get(item.name))
            )
        except UserError as error:
            raise UserError(f"{self.origin}: {error}") from error

    def _get_values(self, columns: ColumnIndices) -> dict[str, str]:
        return {name: self._get_value(indices, name) for name, indices in columns.items()}

    def _get_value(self, indices: list[int], name: str) -> str:
        texts = (self.cells[index].strip() for index in indices if index < len(self.cells))
        values = {text for text in texts if text and text.casefold() not in _MISSING_VALUES}
        if len(values) > 1:
            raise UserError(
                f"{self.origin} has two different values for “{name}”. Remove one column."
            )
        return unescape_formula(values.pop()) if values else ""


def _parse_file_reference(values: Mapping[str, str]) -> FileReference:
    path, directory = values["file"], values.get("relative_path", "")
    if path and directory:
        is_file_path = directory.replace("\\", "/").rpartition("/")[2] == path
        path = directory if is_file_path else f"{directory}/{path}"
    # Older versions of Timelapse call its root “Folder”.
    root_name = (
        values.get("root_name", values.get("folder", "")) if "relative_path" in values else ""
    )
    time_text = values.get("date_time", "")
    if not time_text and values.get("date"):
        time_text = f"{values['date']} {values.get('time', '')}".strip()
    return FileReference(
        path,
        directory=values.get("folder", ""),
        station=values.get("station", ""),
        sha256=values.get("sha256", ""),
        root_name=root_name,
        capture_intervals=_parse_capture_intervals(time_text) if time_text else None,
    )


def _parse_capture_intervals(text: str) -> tuple[tuple[datetime, datetime], ...]:
    """Return the intervals that Timelapse's time `text` may denote, or none if it is invalid.

    A spreadsheet rewrites it in the locale's date order, and drops the seconds or the time of day.
    """
    values: Iterable[date] = ()
    if _SERIAL_DATE.fullmatch(text):
        days = float(text.replace(",", "."))
        value = _SERIAL_EPOCH + timedelta(seconds=round(days * SECONDS_PER_DAY))
        values = [value.date() if days.is_integer() else value]
    else:
        with suppress(ValueError):
            values = dict.fromkeys(parse_date_candidates(text).values())
    intervals = []
    for item in values:
        if not isinstance(item, datetime):
            start = datetime.combine(item, time())
            intervals.append((start, start + timedelta(days=1)))
        elif text.endswith("Z"):
            intervals.append((item - _MAX_UTC_OFFSET, item + _MAX_UTC_OFFSET))
        else:
            intervals.append((item, item + timedelta(seconds=1 if item.second else 60)))
    return tuple(intervals)


def _parse_count(text: str, origin: str) -> int | None:
    if not text:
        return None
    # pandas writes a column that has gaps as decimals. `1,000` is ambiguous, and so is refused.
    match = re.fullmatch(r"\+?(\d{1,9})(?:[.,]0{1,2})?", text)
    if match is None or int(match[1]) > MAX_COUNT:
        raise UserError(
            f"{origin} has the count “{text}”. Give a whole number up to {MAX_COUNT}, or leave it "
            "empty."
        )
    return int(match[1])
