"""What identifies an image apart from its file's checksum: its pixel data and its camera."""

import hashlib
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from itertools import combinations, takewhile

from PIL import ExifTags

from app.domain.scanning import FileMetadata
from app.media.images import (
    DecodedImage,
    UnreadableImageError,
    compute_sha256,
    get_orientation,
    open_image,
)
from app.media.jpeg import FIRST_METADATA_MARKER, JPEG_START, Segment, iterate_segments
from app.media.timestamps import read_timestamp

CONTENT_HASH_BYTES = 16
# Of 255 levels. Below this, two exposures can have exactly the same pixels.
MAX_FEATURELESS_DEVIATION = 4
# How many bytes of metadata a tagging program may drop when it rewrites a file.
MAX_DROPPED_METADATA_BYTES = 1024
# The marker and payload prefix of the segments that tagging adds: XMP, IPTC, comments and EXIF.
_TAG_SEGMENTS = (0xE1, b"http://ns.adobe.com/"), (0xED, b""), (0xFE, b""), (0xE1, b"Exif")
# Maker note signature -> offset, length in bytes and encoding of the serial number.
_RECONYX_SERIAL_FIELDS = {
    b"\x01\xf1": (42, 30, "utf-16-le"),
    b"RECONYXH2\0": (126, 30, "utf-16-le"),
    b"RECONYXMF\0": (140, 30, "utf-16-le"),
    b"RECONYXUF\0": (75, 15, "ascii"),
    b"RECONYXHF4K\0": (132, 15, "ascii"),
}
# Some firmwares write one value for every camera.
_PLACEHOLDER_PATTERN = re.compile(r"(?i)[\W0]*|x+|f{4,}|0?1234567(89?0?)?|n/?a|none|null|unknown")


def read_metadata(data: bytes) -> FileMetadata:
    """Return the identifying metadata of the image file `data`, or raise `UnreadableImageError`."""
    return FileMetadata(compute_content_hash(data), read_timestamp(data), read_serial_number(data))


def compute_content_hash(data: bytes) -> bytes:
    """Hash the size, orientation and pixel data of the image file `data`, and no other metadata.

    A JPEG's compressed data is hashed, which needs no decoding and does not depend on the decoder.
    """
    try:
        image = open_image(data)
        if data.startswith(JPEG_START):
            pixel_data = b"".join(segment.coded_data for segment in iterate_segments(data))
        else:
            pixel_data = image.tobytes()
    except Exception as error:  # Pillow raises many exception types for a corrupt file.
        raise UnreadableImageError("it is damaged or cut short") from error
    digest = hashlib.sha256(f"{image.size} {get_orientation(image)}".encode())
    digest.update(pixel_data)
    return digest.digest()[:CONTENT_HASH_BYTES]


def read_serial_number(data: bytes) -> str:
    """Return the camera's serial number in the image file `data`, or "" if it has none."""
    candidates: list[object] = []
    with suppress(Exception):  # Pillow raises many exception types for corrupt EXIF.
        exif = open_image(data).getexif()
        tags = {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}
        candidates += map(
            tags.get, (ExifTags.Base.BodySerialNumber, ExifTags.Base.CameraSerialNumber)
        )
        maker_note = tags.get(ExifTags.Base.MakerNote, b"")
        candidates += [
            maker_note[offset : offset + length].decode(encoding, errors="ignore")
            for signature, (offset, length, encoding) in _RECONYX_SERIAL_FIELDS.items()
            if maker_note.startswith(signature)
        ]
    for candidate in filter(None, candidates):
        text = candidate.decode(errors="ignore") if isinstance(candidate, bytes) else str(candidate)
        text = text.partition("\0")[0].strip()
        if text.isprintable() and not _PLACEHOLDER_PATTERN.fullmatch(text):
            return text
    return ""


def is_featureless(image: DecodedImage) -> bool:
    """Return whether `image` is nearly one color, like a night image without flash."""
    return bool(image.rgb[::16, ::16].std(axis=(0, 1)).max() < MAX_FEATURELESS_DEVIATION)


def can_restore_original(
    data: bytes, taken_at: datetime | None, original_sha256: str, original_time: datetime | None
) -> bool:
    """Return whether undoing the tagging or redating of `data` gives `original_sha256`."""
    if not data.startswith(JPEG_START):
        return False
    segments = _list_header_segments(data)
    remainder = data[len(JPEG_START) + sum(len(segment.header) for segment in segments) :]
    headers = {
        b"".join(segment.header for segment in segments if not _has_type(segment, removed_types))
        for count in range(len(_TAG_SEGMENTS) + 1)
        for removed_types in combinations(_TAG_SEGMENTS, count)
    }
    if taken_at and original_time:
        texts = [f"{time:%Y:%m:%d %H:%M:%S}".encode() for time in (taken_at, original_time)]
        headers |= {header.replace(texts[0], texts[1]) for header in headers}
    return any(
        compute_sha256(JPEG_START + header + remainder) == original_sha256 for header in headers
    )


def is_plausible_original_size(data: bytes, original_size: int) -> bool:
    """Return whether a file of `original_size` bytes can have become the JPEG `data` by tagging."""
    if not data.startswith(JPEG_START):
        return False
    metadata_size = sum(len(segment.header) for segment in _list_header_segments(data))
    return len(data) - metadata_size <= original_size <= len(data) + MAX_DROPPED_METADATA_BYTES


def _list_header_segments(data: bytes) -> list[Segment]:
    """Return the metadata segments at the start of the JPEG `data`."""
    return [
        *takewhile(lambda segment: segment.marker >= FIRST_METADATA_MARKER, iterate_segments(data))
    ]


def _has_type(segment: Segment, segment_types: Iterable[tuple[int, bytes]]) -> bool:
    return any(
        segment.marker == marker and segment.payload.startswith(prefix)
        for marker, prefix in segment_types
    )
