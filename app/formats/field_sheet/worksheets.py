"""Cell values of an xlsx worksheet as a spreadsheet displays them."""

import re
from collections import defaultdict
from collections.abc import Iterator
from zipfile import ZipFile

lazy from openpyxl.utils import range_boundaries
lazy from openpyxl.worksheet._read_only import ReadOnlyWorksheet

from app.formats.field_sheet.hemispheres import parse_hemisphere_names

_MERGED_RANGE_PATTERN = re.compile(rb"""mergeCell ref=["']([A-Z]+\d+:[A-Z]+\d+)""")
_SECTION_PATTERN = re.compile(r'(?:"[^"]*"|\\.|[^;])+')
# Group 1 or 2 is literal text, and group 3 a digit placeholder. Padding and colors match no group.
_FORMAT_TOKEN_PATTERN = re.compile(
    r'"([^"]*)"|\[.*?\]|[_*].|((?:\\.)|(?!General|[Ee][-+])[^0#?.,])|(General|[Ee][-+]|.)'
)


def iter_worksheet_rows(worksheet: ReadOnlyWorksheet, archive: ZipFile) -> Iterator[list[object]]:
    """Yield the rows of `worksheet`. A cell merged across rows has its value in each of them."""
    worksheet.reset_dimensions()  # some programs write incorrect dimensions
    merged_ranges = defaultdict(list)  # first row number -> (column index, last row number)
    # In read-only mode, which bounds its memory, openpyxl does not expose merged ranges.
    xml = archive.read(worksheet._worksheet_path)  # type: ignore[attr-defined]
    for reference in _MERGED_RANGE_PATTERN.findall(xml):
        column, first_row, _, last_row = (
            bound or 0 for bound in range_boundaries(reference.decode())
        )
        merged_ranges[first_row].append((column - 1, last_row))
    merged_values: dict[int, tuple[object, int]] = {}  # column index -> (value, last row number)
    for row_number, cells in enumerate(worksheet.iter_rows(), start=1):
        row = [_apply_number_format(cell.value, cell.number_format) for cell in cells]
        for index, (value, last_row) in list(merged_values.items()):
            if row_number > last_row:
                del merged_values[index]
            else:
                row += [None] * (index + 1 - len(row))
                row[index] = value
        for index, last_row in merged_ranges.get(row_number, ()):
            if index < len(row):
                merged_values[index] = row[index], last_row
        yield row


def format_number(value: float) -> str:
    return f"{value:.10f}".rstrip("0").removesuffix(".")


def _apply_number_format(value: object, number_format: str | None) -> object:
    """Return `value` as text if `number_format` adds a hemisphere or a minus sign, like `0.0"S"`.

    Any other `value` is returned unchanged.
    """
    if not isinstance(value, int | float) or number_format in (None, "", "General"):
        return value
    sections = _SECTION_PATTERN.findall(number_format or "")[:2] or [""]
    if "[<0]" in sections[0]:
        sections.reverse()
    prefix = suffix = ""
    has_digits = False
    for quoted, literal, placeholder in _FORMAT_TOKEN_PATTERN.findall(sections[-(value < 0)]):
        text = quoted + literal.removeprefix("\\")
        if placeholder:
            has_digits, suffix = True, ""
        elif has_digits:
            suffix += text
        else:
            prefix += text
    if not parse_hemisphere_names(f"{prefix} {suffix}") and not (value > 0 and "-" in prefix):
        return value
    # A format's second section replaces the minus sign.
    return f"{prefix}{format_number(abs(value) if len(sections) > 1 else value)}{suffix}"
