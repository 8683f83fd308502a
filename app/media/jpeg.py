"""JPEG's segment structure, and the detection of damage that a decoder would conceal."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import simplejpeg
from numpy.typing import NDArray

JPEG_START, JPEG_END = b"\xff\xd8", b"\xff\xd9"
SECTOR_BYTES = 512
# Some cameras write a few extraneous bytes before the end-of-image marker.
MAX_EXTRANEOUS_BYTES = 16_000
# The decoder reads this far ahead, so it may or may not report so many surplus bytes.
_LOOKAHEAD_BYTES = 8

FIRST_METADATA_MARKER = 0xE0  # APP0
_HUFFMAN_TABLES, _END_OF_IMAGE, _START_OF_SCAN = 0xC4, 0xD9, 0xDA
_FRAME_MARKERS = (0xC0, 0xC1, 0xC2, 0xC9, 0xCA)
# In entropy-coded data, 0xFF is followed only by 0x00 or a restart marker. Neither matches.
_MARKER_PATTERN = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")
_ZERO_RUN_PATTERN = re.compile(rb"\x00{%d,}" % SECTOR_BYTES)
_ZERO_SECTOR = bytes(SECTOR_BYTES)
_TRUNCATED_REASON = "it is cut short: its end was never written"
_ZEROED_REASON = "it is damaged: part of it is overwritten with zeros"


class CorruptJpegError(Exception):
    """The message is the reason that the scan stores."""


class Segment(NamedTuple):
    marker: int
    header: bytes  # the marker, its length field and its payload
    coded_data: bytes = b""  # the entropy-coded data of a scan

    @property
    def payload(self) -> bytes:
        return self.header[4:]

    @property
    def is_end(self) -> bool:
        return self.marker == _END_OF_IMAGE


def iterate_segments(data: bytes) -> Iterator[Segment]:
    """Yield the segments of `data` after its start marker, up to its first end marker, if any."""
    offset = len(JPEG_START)
    while match := _MARKER_PATTERN.search(data, offset):
        start, marker = match.start(), match[0][1]
        if marker == _END_OF_IMAGE:
            yield Segment(marker, JPEG_END)
            return
        offset = header_end = start + 2 + int.from_bytes(data[start + 2 : start + 4])
        if marker == _START_OF_SCAN:
            next_match = _MARKER_PATTERN.search(data, offset)
            offset = next_match.start() if next_match else len(data)
        yield Segment(marker, data[start:header_end], data[header_end:offset])


def check_jpeg(data: bytes, decoder_message: str) -> bytes:
    """Return `data`, with an end marker if it lacks only that, or raise `CorruptJpegError`.

    `decoder_message` is the first complaint of a strict decoder about `data`, or "" if it had none.
    """
    if not decoder_message and _ZERO_SECTOR not in data:
        return data
    # Without metadata and stray bytes, no harmless complaint can hide a later, serious one.
    segments = [item for item in iterate_segments(data) if item.marker < FIRST_METADATA_MARKER]
    if not any(segment.coded_data for segment in segments):
        raise CorruptJpegError(_TRUNCATED_REASON)
    if not segments[-1].is_end:
        _check_unterminated_stream(segments)
        return data + JPEG_END
    if any(_ZERO_SECTOR in segment.coded_data for segment in segments):
        if not (_is_intact(segments) or _is_intact(_trim_zero_padding(segments))):
            raise CorruptJpegError(_ZEROED_REASON)
    elif decoder_message:
        _check_terminated_stream(segments)
    return data


def _check_unterminated_stream(segments: list[Segment]) -> None:
    """Raise `CorruptJpegError` unless `segments`, which have no end marker, hold every block."""
    # Unwritten space reads as 0xFF or, after an interrupted write, as zeros, which decode.
    last_segment = segments[-1]._replace(coded_data=segments[-1].coded_data.rstrip(b"\xff"))
    terminated = [*segments[:-1], last_segment, Segment(_END_OF_IMAGE, JPEG_END)]
    variants = [_trim_zero_padding(terminated)]
    if _can_be_flat(terminated, last_segment):
        variants.append(terminated)
    if not any(_is_intact(variant) for variant in variants):
        raise CorruptJpegError(_TRUNCATED_REASON)


def _check_terminated_stream(segments: list[Segment]) -> None:
    stream = _join_segments(segments)
    message = _get_decoder_message(stream)
    # If an end marker follows truncated data, a progressive JPEG is blurred, and the last row of
    # a baseline JPEG is mid-gray.
    if message and not _count_surplus_bytes(message):
        if "premature end" in message and _is_progressive(segments):
            raise CorruptJpegError(_TRUNCATED_REASON)
        # Pillow reads some chroma subsamplings that simplejpeg does not.
        with suppress(ValueError):
            if np.isin(_decode_luma_blocks(stream, strict=False)[-1], (127, 128)).all():
                raise CorruptJpegError(_TRUNCATED_REASON)
    # On a reused memory card, truncated data can be followed by the tail of a deleted image.
    # Harmless padding consists of at most two distinct byte values.
    if (
        _count_surplus_bytes(message) > MAX_EXTRANEOUS_BYTES
        and len(set(segments[-2].coded_data[-MAX_EXTRANEOUS_BYTES:])) > 2
    ):
        raise CorruptJpegError("it is damaged: part of it is another file's")


def _is_intact(segments: Sequence[Segment]) -> bool:
    """Return whether `segments` hold every block, and every zeroed sector in them is a flat area.

    Zeros in place of other data decode to another number of blocks, so the decoder complains.
    """
    zeroed_scans = [segment for segment in segments if _ZERO_SECTOR in segment.coded_data]
    if not _has_all_scans(segments) or not all(
        _is_flat_area_plausible(segments, scan) for scan in zeroed_scans
    ):
        return False
    message = _get_decoder_message(_join_segments(segments))
    return not message or 0 < _count_surplus_bytes(message) <= _LOOKAHEAD_BYTES


def _trim_zero_padding(segments: Sequence[Segment]) -> list[Segment]:
    """Shorten the zeros before the end marker to two bytes, which may be data."""
    *earlier_segments, scan, end = segments
    length = len(scan.coded_data.rstrip(b"\xff").rstrip(b"\0")) + 2
    return [*earlier_segments, scan._replace(coded_data=scan.coded_data[:length]), end]


def _has_all_scans(segments: Sequence[Segment]) -> bool:
    """Return whether the scans give each component's coefficients down to their last bit."""
    pending = set()
    for segment in segments:
        payload = segment.payload
        if segment.marker in _FRAME_MARKERS:
            pending = {(component, index) for component in payload[6::3] for index in range(64)}
        elif segment.marker == _START_OF_SCAN and not payload[-1] & 0x0F:
            # Some cameras leave the spectral selection of a baseline scan at zero.
            indices = (
                range(payload[-3], payload[-2] + 1) if _is_progressive(segments) else range(64)
            )
            pending -= {(component, index) for component in payload[1:-3:2] for index in indices}
    return not pending


def _is_progressive(segments: Sequence[Segment]) -> bool:
    return any(segment.marker in (0xC2, 0xCA) for segment in segments)


def _is_flat_area_plausible(segments: Sequence[Segment], scan: Segment) -> bool:
    """Return whether the long runs of zeros in `scan` can be the code of a flat area."""
    if not _can_be_flat(segments, scan):
        return False
    first_index, _, bit_positions = scan.payload[-3:]
    if first_index or not bit_positions >> 4:
        return True
    # A DC refinement scan has one raw bit per block, so the decoder cannot notice zeros in it.
    # At least a third of the blocks are luma, and an image at 1/8 scale has a pixel for each.
    zero_bit_count = 8 * sum(map(len, _ZERO_RUN_PATTERN.findall(scan.coded_data)))
    luma = _decode_luma_blocks(_join_segments(segments), strict=False)
    is_flat = (luma[1:, 1:] == luma[1:, :-1]) & (luma[1:, 1:] == luma[:-1, 1:])
    return bool(is_flat.sum() >= zero_bit_count // 4)


def _can_be_flat(segments: Sequence[Segment], scan: Segment) -> bool:
    """Return whether zero bits in `scan` decode to flat blocks.

    They do if each Huffman table's all-zero code is symbol 0, which means "same DC value" or "end
    of block". An encoder that optimizes its tables for a mostly flat image makes it so.
    """
    first_symbols = {}  # by the byte that has the table's class and id
    for segment in segments:
        if segment is scan:
            break
        tables = segment.payload if segment.marker == _HUFFMAN_TABLES else b""
        while len(tables) > 17:
            first_symbols[tables[0]] = tables[17]
            tables = tables[17 + sum(tables[1:17]) :]
    first_index, _, bit_positions = scan.payload[-3:]
    selectors = scan.payload[2:-3:2]
    table_ids = []
    if not first_index and not bit_positions >> 4:
        table_ids += [selector >> 4 for selector in selectors]
    if first_index or not _is_progressive(segments):
        table_ids += [0x10 | selector & 0x0F for selector in selectors]
    return all(first_symbols.get(table_id) == 0 for table_id in table_ids)


def _join_segments(segments: Sequence[Segment]) -> bytes:
    """Return a stream of `segments`, with the spectral selection that a baseline scan must have."""
    is_baseline = not _is_progressive(segments)
    parts = [JPEG_START]
    for marker, header, coded_data in segments:
        is_baseline_scan = is_baseline and marker == _START_OF_SCAN
        parts += header[:-3] + b"\0\x3f\0" if is_baseline_scan else header, coded_data
    return b"".join(parts)


def _decode_luma_blocks(stream: bytes, strict: bool) -> NDArray[np.uint8]:
    """Decode `stream` at 1/8 scale, to (H / 8, W / 8)."""
    is_cmyk = simplejpeg.decode_jpeg_header(stream, strict=False)[2] in ("CMYK", "YCCK")
    color_space = "CMYK" if is_cmyk else "GRAY"
    return simplejpeg.decode_jpeg(stream, color_space, min_width=1, min_height=1, strict=strict)[
        ..., 0
    ]


def _get_decoder_message(stream: bytes) -> str:
    try:
        _decode_luma_blocks(stream, strict=True)
    except ValueError as error:
        return str(error).lower()
    return ""


def _count_surplus_bytes(decoder_message: str) -> int:
    match = re.search(r"(\d+) extraneous bytes before marker 0xd9", decoder_message)
    return int(match[1]) if match else 0
