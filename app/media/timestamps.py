"""Capture timestamps from EXIF tags and Reconyx maker notes, in the camera clock's naive time."""

import io
import logging
import re
import struct
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from functools import cache
from typing import NamedTuple

import exifread

from app.media.images import open_image

# Besides EXIF's colons, cameras write dashes, slashes, dots or a T, and pad with spaces.
_DATE_FIELD_PATTERN = r"[-:/.T ] ?(\d\d?)"
_TIMESTAMP_PATTERN = re.compile(
    r"(?ai)\s*(\d{4})"
    + _DATE_FIELD_PATTERN * 4
    + f"(?:{_DATE_FIELD_PATTERN})?"
    + r"(?:\s*([AP])\.?M)?"
)
# A year outside this range is a placeholder or corrupt data.
_PLAUSIBLE_YEARS = range(1900, 2200)


class _MakerNoteLayout(NamedTuple):
    offset: int
    struct_format: str  # second, minute, hour, month and day (in either order), year
    is_month_first: bool


_HYPERFIRE_SIGNATURE = b"\x01\xf1"
_HYPERFIRE_2_SIGNATURE = b"RECONYXH2\0"
# Keyed by the signature that starts the maker note.
_RECONYX_LAYOUTS = {
    _HYPERFIRE_SIGNATURE: _MakerNoteLayout(22, "<6H", is_month_first=True),
    b"RECONYXUF\0": _MakerNoteLayout(59, "<5BH", is_month_first=False),
    b"RECONYXMF\0": _MakerNoteLayout(78, "<6H", is_month_first=True),
    b"RECONYXHF4K\0": _MakerNoteLayout(47, "<5BH", is_month_first=False),
}


@cache
def configure_exifread() -> None:
    """Silence the process-wide `exifread` logger, which warns about every file without EXIF."""
    logging.getLogger("exifread").setLevel(logging.CRITICAL)


def read_timestamp(data: bytes) -> datetime | None:
    """Return the capture time of the image file `data`, or None if it is missing or ambiguous.

    The standard EXIF capture tags take precedence over a Reconyx maker note.
    """
    exif_block = _extract_exif_block(data)
    tags = _read_exif_tags(exif_block, include_maker_note=False)
    for name in ("EXIF DateTimeOriginal", "Image DateTimeOriginal", "EXIF DateTimeDigitized"):
        if timestamp := _parse_exif_timestamp(tags.get(name)):
            return timestamp
    maker_note = (
        _read_exif_tags(exif_block, include_maker_note=True).get("EXIF MakerNote") if tags else None
    )
    with suppress(TypeError, ValueError):  # the list does not contain byte values
        if isinstance(maker_note, list) and (
            timestamp := parse_reconyx_timestamp(bytes(maker_note))
        ):
            return timestamp
    # Lowest precedence: this is the modification time, which image editors update.
    return _parse_exif_timestamp(tags.get("Image DateTime"))


def parse_reconyx_timestamp(maker_note: bytes) -> datetime | None:
    """Return the timestamp in `maker_note`, the only one that some Reconyx cameras write."""
    with suppress(struct.error):
        if maker_note.startswith(_HYPERFIRE_2_SIGNATURE):
            return _parse_hyperfire_2_timestamp(maker_note)
        for signature, layout in _RECONYX_LAYOUTS.items():
            if maker_note.startswith(signature):
                fields = struct.unpack_from(layout.struct_format, maker_note, layout.offset)
                # A month above 0xFF means that the fields are big-endian.
                if signature == _HYPERFIRE_SIGNATURE and fields[3] > 0xFF:
                    fields = struct.unpack_from(">6H", maker_note, layout.offset)
                return _build_timestamp(fields, layout.is_month_first)
    return None


def _extract_exif_block(data: bytes) -> bytes:
    """Return the EXIF block of the image file `data`, or all of `data` if Pillow finds none.

    Given a whole file, exifread misses the block in a WebP, and one that follows an ICC profile.
    """
    with suppress(Exception):
        return open_image(data).info["exif"].removeprefix(b"Exif\0\0")
    return data


def _read_exif_tags(data: bytes, include_maker_note: bool) -> dict[str, object]:
    configure_exifread()
    try:
        tags = exifread.process_file(
            io.BytesIO(data), details=include_maker_note, extract_thumbnail=False
        )
    except Exception:
        # exifread raises arbitrary exception types for malformed tags. The image is still usable.
        return {}
    return {name: getattr(tag, "values", None) for name, tag in tags.items()}


def _parse_exif_timestamp(tag_value: object) -> datetime | None:
    if not (match := _TIMESTAMP_PATTERN.match(str(tag_value))):
        return None
    year, month, day, hour, minute, second = map(int, match.groups("0")[:6])
    if meridiem := match[7]:
        hour = hour % 12 + (12 if meridiem.upper() == "P" else 0)
    return _build_timestamp((second, minute, hour, month, day, year), is_month_first=True)


def _parse_hyperfire_2_timestamp(maker_note: bytes) -> datetime | None:
    *fields, weekday = struct.unpack_from("<7H", maker_note, 62)
    # The order of day and month depends on the firmware, so the weekday must disambiguate.
    candidates = {
        timestamp
        for is_month_first in (True, False)
        if (timestamp := _build_timestamp(fields, is_month_first))
    }
    if len(candidates) > 1:
        # Sunday is 0 or 1, also depending on the firmware.
        candidates = {
            timestamp for timestamp in candidates if weekday - timestamp.isoweekday() % 7 in (0, 1)
        }
    return candidates.pop() if len(candidates) == 1 else None


def _build_timestamp(fields: Sequence[int], is_month_first: bool) -> datetime | None:
    second, minute, hour, *month_and_day, year = fields
    month, day = month_and_day if is_month_first else reversed(month_and_day)
    if year in _PLAUSIBLE_YEARS:
        with suppress(ValueError):
            return datetime(year, month, day, hour, minute, second)
    return None
