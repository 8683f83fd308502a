"""The columns of a field sheet that match no field, which are kept as covariates."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from app.domain.text import make_name_key
from app.errors import UserError
from app.formats.field_sheet.columns import (
    ESTIMATED,
    HEMISPHERES_BY_FIELD,
    LATITUDE,
    suggest_column_remedy,
)
from app.formats.field_sheet.values import MISSING_VALUE_TOKENS, parse_degrees, unescape_formula

_SAMPLE_SIZE = 20
_MAX_POSITION_DIFFERENCE_DEGREES = 1.0


def map_covariates_to_columns(
    path: Path,
    headings: Sequence[str],
    rows: Sequence[Sequence[str]],
    fields: Mapping[str, int],
    ignored_indices: Sequence[int],
) -> dict[str, int]:
    """Return the column index of each covariate, by a unique name.

    `fields` and `ignored_indices` are the columns that have another use. Raise `UserError` for a
    column that may hold effort or a part of the coordinates, which a covariate would not apply.
    """
    covariates: dict[str, int] = {}
    used_indices = {*fields.values(), *ignored_indices}
    for index in sorted(set(range(max(map(len, rows), default=0))) - used_indices):
        heading = unescape_formula(_get_cell(headings, index))
        values = [text for row in rows if (text := _parse_value(_get_cell(row, index)))]
        # RareCam's own camtrapR table explains its NA values under Note.
        if not any(_get_cell(row, index) for row in rows) or (
            ESTIMATED in fields and heading == "Note"
        ):
            continue
        sample = [text for text in values if text.lower() not in MISSING_VALUE_TOKENS][
            :_SAMPLE_SIZE
        ]
        is_second_position = _is_second_position(rows[:_SAMPLE_SIZE], index, fields)
        if sample and (
            remedy := suggest_column_remedy(heading, sample, LATITUDE in fields, is_second_position)
        ):
            column_name = f"“{heading}”" if heading else f"number {index + 1}"
            raise UserError(
                f"The column {column_name} of {path} is not recognised. {remedy}, or add “note” "
                "to its heading to keep it as a covariate."
            )
        name = heading or f"Note in column {index + 1}"
        while make_name_key(name) in map(make_name_key, covariates):
            name += f" (column {index + 1})"
        covariates[name] = index
    return covariates


def extract_covariates(row: Sequence[str], columns: Mapping[str, int]) -> frozendict[str, str]:
    """Return the non-empty cells of `row` by covariate. A cell such as NA gives ""."""
    return frozendict(
        (name, _parse_value(text))
        for name, index in columns.items()
        if (text := _get_cell(row, index))
    )


def _get_cell(row: Sequence[str], index: int) -> str:
    return row[index] if index < len(row) else ""


def _parse_value(text: str) -> str:
    # For a bait, `none` is a value.
    return "" if text.lower() in MISSING_VALUE_TOKENS - {"none"} else unescape_formula(text)


def _is_second_position(
    rows: Sequence[Sequence[str]], index: int, fields: Mapping[str, int]
) -> bool:
    """Return whether column `index` has fractional degrees near each row's coordinates."""
    for field in HEMISPHERES_BY_FIELD.keys() & fields.keys():
        with suppress(ValueError):
            pairs = [
                [parse_degrees(text, HEMISPHERES_BY_FIELD[field], 180) for text in texts]
                for row in rows
                if all(
                    texts := [_parse_value(_get_cell(row, key)) for key in (index, fields[field])]
                )
            ]
            if any(first % 1 and second % 1 for first, second in pairs) and all(
                abs(first - second) < _MAX_POSITION_DIFFERENCE_DEGREES for first, second in pairs
            ):
                return True
    return False
