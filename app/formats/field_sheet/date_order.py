"""Inference of the day, month and year order from all the dates in a field sheet."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, time

from app.domain.field_sheet import DateCell
from app.domain.survey import DateOrder
from app.formats.field_sheet.columns import is_date_field
from app.formats.field_sheet.reader import RowCells
from app.formats.field_sheet.values import parse_date_candidates


def iter_date_cells(rows: Mapping[int, RowCells]) -> Iterator[DateCell]:
    for row_number, cells in rows.items():
        for text in (text for field, text in cells.items() if is_date_field(field)):
            with suppress(ValueError):  # reported when the row is parsed
                yield DateCell(row_number, text, parse_date_candidates(text))


def find_ambiguous_date(cells: Sequence[DateCell]) -> DateCell | None:
    """Return the first of `cells` that keeps several values after the others rule out orders.

    Two distinct dates rule out an order for the whole field sheet. A single one, such as 25/03,
    may be a typo or another author's, so it does so only for its row. If no order is valid for all
    dates, none is ruled out.
    """
    counterexamples = {
        order: [cell for cell in cells if order not in cell.date_candidates] for order in DateOrder
    }
    has_mixed_orders = all(counterexamples.values())
    excluded_orders = {
        order for order in DateOrder if len({cell.text for cell in counterexamples[order]}) > 1
    }
    excluded_rows = {
        order: {cell.row_number for cell in counterexamples[order]} for order in DateOrder
    }
    for cell in cells:
        remaining_candidates = {
            order: value
            for order, value in cell.date_candidates.items()
            if has_mixed_orders
            or not (order in excluded_orders or cell.row_number in excluded_rows[order])
        }
        if len(set(remaining_candidates.values())) > 1:
            return replace(cell, date_candidates=remaining_candidates)
    return None


def infer_date_order(cells: Sequence[DateCell]) -> DateOrder:
    return max(DateOrder, key=lambda order: sum(order in cell.date_candidates for cell in cells))


def has_only_midnights(cells: Sequence[DateCell]) -> bool:
    """Return whether every time of day in `cells` is 00:00.

    Programs append 00:00 to date-only values. Taken as a time, it would exclude every last day.
    """
    return all(
        value.time() == time()
        for cell in cells
        for value in cell.date_candidates.values()
        if isinstance(value, datetime)
    )


def find_unconverted_dates(cells: Sequence[DateCell]) -> list[DateCell]:
    """Return the `cells` left as text, if Excel may have swapped day and month in the others.

    In a month-first locale, Excel converts the day-first 03/04 to the wrong date and leaves 25/04
    as text. The reverse happens in a day-first locale.
    """
    converted_dates = [
        value
        for cell in cells
        if re.match(r"\d{4}-", cell.text)  # date-typed cells are read as ISO 8601
        for value in cell.date_candidates.values()
    ]
    if any(value.day > 12 for value in converted_dates) or all(
        value.day == value.month for value in converted_dates
    ):
        return []
    return [
        cell
        for cell in cells
        if not {DateOrder.DAY_FIRST, DateOrder.MONTH_FIRST} <= cell.date_candidates.keys()
    ]
