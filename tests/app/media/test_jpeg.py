import io

import numpy as np
import pytest
from PIL import Image

from app.media.images import UnreadableImageError, decode_image
from app.media.jpeg import JPEG_END, SECTOR_BYTES, iterate_segments
from app.media.sanitize import sanitize_image

ENCODINGS = {
    "baseline": {},
    "optimized": {"optimize": True},
    "restarts": {"restart_marker_rows": 1},
    "optimized restarts": {"optimize": True, "restart_marker_rows": 8},
    "progressive": {"progressive": True},
    "progressive restarts": {"progressive": True, "restart_marker_blocks": 2000},
}
PADDINGS = [b"", bytes(100), bytes(4096), b"\xff" * 700]


@pytest.fixture(params=ENCODINGS.values(), ids=ENCODINGS)
def encode_jpeg(request):
    def encode_pixels(pixels):
        buffer = io.BytesIO()
        Image.fromarray(pixels).save(buffer, "JPEG", **request.param)
        return buffer.getvalue()

    return encode_pixels


def create_textured_pixels(width=800, height=608):
    noise = np.random.default_rng(0).integers(0, 256, (height // 8, width // 8, 3), np.uint8)
    return np.array(Image.fromarray(noise).resize((width, height), Image.Resampling.BICUBIC))


def create_night_pixels():
    """Return a black frame with a textured strip, like a camera's information bar."""
    pixels = np.zeros((640, 1600, 3), np.uint8)
    pixels[-64:] = create_textured_pixels(1600, 64)
    return pixels


def list_scan_ranges(data):
    scans = [segment.coded_data for segment in iterate_segments(data) if segment.coded_data]
    return [(data.index(scan), data.index(scan) + len(scan)) for scan in scans]


@pytest.mark.parametrize(
    "pixels",
    [
        create_textured_pixels(320, 240),
        create_night_pixels(),
        np.zeros((640, 960, 3), np.uint8),
    ],
    ids=["textured", "night", "black"],
)
def test_complete_image_is_read_and_copied_despite_padding_or_missing_end(encode_jpeg, pixels):
    data = encode_jpeg(pixels)
    expected = decode_image(data, 200).rgb
    for padding in PADDINGS:
        for variant in (data + padding, data[:-2] + padding, data[:-2] + padding + JPEG_END):
            assert np.array_equal(decode_image(variant, 200).rgb, expected)
    copy = sanitize_image(data[:-2], None).data
    assert copy.endswith(JPEG_END)
    assert np.array_equal(decode_image(copy, 200).rgb, expected)


def test_flat_image_whose_code_is_all_zeros_is_read(encode_jpeg):
    data = encode_jpeg(np.full((640, 960), 128, np.uint8))
    for variant in (data, data + bytes(4096), data[:-2]):
        assert (decode_image(variant).rgb == 128).all()


@pytest.mark.parametrize("pixels", [create_textured_pixels(320, 240), create_night_pixels()])
def test_truncated_image_fails_whatever_fills_its_end(encode_jpeg, pixels):
    data = encode_jpeg(pixels)
    scan_ends = [end for _, end in list_scan_ranges(data)[:-1]]
    for length in (len(data) // 2, len(data) - 200, *scan_ends[-2:]):
        for filler in (b"", b"\0", b"\xff"):
            with pytest.raises(UnreadableImageError, match="cut short"):
                decode_image(data[:length].ljust(len(data), filler) if filler else data[:length])


@pytest.mark.parametrize("pixels", [create_textured_pixels(), create_night_pixels()])
def test_zeroed_sector_fails_in_every_scan(encode_jpeg, pixels):
    data = encode_jpeg(pixels)
    offsets = [
        offset
        for start, end in list_scan_ranges(data)
        for offset in (start, (start + end - SECTOR_BYTES) // 2, end - SECTOR_BYTES)
        # Zeroing a flat area's code changes nothing.
        if end - start >= SECTOR_BYTES and data[offset : offset + SECTOR_BYTES].count(0) < 100
    ]
    assert offsets
    for offset in offsets:
        with pytest.raises(UnreadableImageError, match="zeros"):
            decode_image(data[:offset] + bytes(SECTOR_BYTES) + data[offset + SECTOR_BYTES :], 100)
