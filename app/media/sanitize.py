"""Copies of images with no metadata except the timestamp, orientation and color profile.

GPS coordinates can occur in EXIF, XMP, maker notes, comments and embedded previews, so metadata
is copied by allowlist, not removed by denylist.
"""

import io
import math
from datetime import datetime
from typing import NamedTuple

from PIL import ExifTags, Image

from app.media.images import decode_image, get_orientation, open_image
from app.media.jpeg import FIRST_METADATA_MARKER, JPEG_END, JPEG_START, iterate_segments

# Marker -> payload prefix, for the metadata segments that affect the decoded colors.
_COLOR_SEGMENT_PREFIXES = {0xE2: b"ICC_PROFILE\0", 0xEE: b"Adobe"}


class SanitizedImage(NamedTuple):
    data: bytes
    suffix: str


def sanitize_image(data: bytes, taken_at: datetime | None) -> SanitizedImage:
    """Return the image file `data` with its metadata replaced by the timestamp `taken_at`.

    A JPEG is copied without recompression. Any other format is converted to PNG.
    """
    exif = Image.Exif()
    if taken_at is not None:
        exif_timestamp = f"{taken_at:%Y:%m:%d %H:%M:%S}"
        exif[ExifTags.Base.DateTime] = exif_timestamp
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = exif_timestamp
    if not data.startswith(JPEG_START):
        buffer = io.BytesIO()
        decode_image(data, math.inf).pil_image.save(buffer, "PNG", exif=exif, compress_level=3)
        return SanitizedImage(buffer.getvalue(), ".png")
    exif[ExifTags.Base.Orientation] = get_orientation(open_image(data))
    payload = exif.tobytes()
    exif_segment = b"\xff\xe1" + (len(payload) + 2).to_bytes(2) + payload
    return SanitizedImage(JPEG_START + exif_segment + _strip_jpeg_metadata(data), ".jpg")


def _strip_jpeg_metadata(data: bytes) -> bytes:
    """Return the table, scan and color segments of `data`, up to its first end-of-image marker."""
    segments = list(iterate_segments(data))
    is_terminated = bool(segments) and segments[-1].is_end
    if not is_terminated:
        decode_image(data, min_long_side=1)  # raises if more than the end marker is missing
    return b"".join(
        segment.header + segment.coded_data
        for segment in segments
        if segment.marker < FIRST_METADATA_MARKER
        or segment.payload.startswith(_COLOR_SEGMENT_PREFIXES.get(segment.marker, ()))
    ) + (b"" if is_terminated else JPEG_END)
