import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from app.domain.records import Box
from app.media.images import UnreadableImageError, decode_image, open_image
from app.media.timestamps import read_timestamp
from tests.support.factories.camera_files import build_exif
from tests.support.helpers import (
    create_property_settings,
    read_csv,
    require_dataset,
    write_random_image,
)

# EXIF orientation -> the stored form of an upright array, from the EXIF definition of where the
# first row and column are.
STORAGE_TRANSFORMS = {
    1: lambda pixels: pixels,
    2: lambda pixels: pixels[:, ::-1],
    3: lambda pixels: pixels[::-1, ::-1],
    4: lambda pixels: pixels[::-1],
    5: lambda pixels: pixels.swapaxes(0, 1),
    6: lambda pixels: pixels[:, ::-1].swapaxes(0, 1),
    7: lambda pixels: pixels[::-1, ::-1].swapaxes(0, 1),
    8: lambda pixels: pixels[::-1].swapaxes(0, 1),
}
SAVE_OPTIONS = {
    "JPEG": {"format": "JPEG", "quality": 95},
    "PNG": {"format": "PNG"},
    "TIFF": {"format": "TIFF"},
    "LZW TIFF": {"format": "TIFF", "compression": "tiff_lzw"},
    "WebP": {"format": "WEBP", "lossless": True},
}


def test_real_camera_files_give_expected_timestamp_size_and_outcome():
    directory = require_dataset("cameras")
    for expected in read_csv(directory / "expected.csv"):
        data = (directory / "images" / expected["file"]).read_bytes()
        timestamp = read_timestamp(data)
        timestamp_text = timestamp.isoformat() if timestamp else ""
        assert timestamp_text == expected["timestamp"], expected["file"]
        if expected["outcome"] == "failed":
            with pytest.raises(UnreadableImageError):
                decode_image(data)
        else:
            image = decode_image(data)
            assert image.width == int(expected["upright_width"])
            assert image.height == int(expected["upright_height"])


def test_open_image_disables_pillow_pixel_limit_before_first_use(tmp_path, monkeypatch):
    data = write_random_image(tmp_path / "a.jpg").read_bytes()
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert open_image(data).size == (320, 240)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
def test_decode_image_applies_exif_rotation(tmp_path, suffix):
    stored = Image.new("RGB", (80, 40), "black")
    stored.paste("white", (0, 0, 20, 20))
    exif = Image.Exif()
    exif[0x0112] = 6
    stored.save(tmp_path / f"a{suffix}", exif=exif)
    image = decode_image((tmp_path / f"a{suffix}").read_bytes())
    assert (image.width, image.height) == image.pil_image.size == (40, 80)
    assert image.pil_image.getpixel((30, 10))[0] > 200


@pytest.mark.parametrize("orientation", STORAGE_TRANSFORMS)
@pytest.mark.parametrize("encoding", SAVE_OPTIONS)
@create_property_settings(8)
@given(
    size=st.tuples(st.integers(64, 160), st.integers(64, 160)),
    box=st.builds(
        Box,
        x=st.integers(0, 24),
        y=st.integers(0, 24),
        width=st.integers(16, 32),
        height=st.integers(16, 32),
    ),
    min_long_side=st.sampled_from([1400, 40]),
    mode=st.sampled_from(["RGB", "L"]),
)
def test_decode_image_preserves_box_content_in_every_orientation(
    encoding, orientation, size, box, min_long_side, mode
):
    upright = Image.new(mode, size)
    upright.paste("white", box.corners)
    stored = Image.fromarray(STORAGE_TRANSFORMS[orientation](np.array(upright)))
    buffer = io.BytesIO()
    stored.save(buffer, exif=build_exif(orientation=orientation), **SAVE_OPTIONS[encoding])
    image = decode_image(buffer.getvalue(), min_long_side)
    assert (image.width, image.height) == size
    white_bounds = Image.fromarray(image.rgb[..., 0] > 127).getbbox()
    assert white_bounds == pytest.approx(image.to_decoded_coordinates(box).corners, abs=1.6)
    if min_long_side > max(size):
        error = np.abs(image.rgb.astype(int) - np.array(upright.convert("RGB")))
        assert error.max() <= (40 if encoding == "JPEG" else 0)


def test_decode_image_downscales_large_jpeg_but_reports_full_size(tmp_path):
    image = decode_image(write_random_image(tmp_path / "a.jpg", size=(4000, 3000)).read_bytes())
    assert (image.width, image.height, image.pil_image.size) == (4000, 3000, (2000, 1500))


def test_decode_image_rescales_16_bit_grayscale():
    buffer = io.BytesIO()
    Image.fromarray(np.full((8, 8), 0x4000, np.uint16)).save(buffer, "PNG")
    assert decode_image(buffer.getvalue()).pil_image.getpixel((0, 0)) == (64, 64, 64)


@pytest.mark.parametrize(
    ("fraction", "reason"), [(0, "empty"), (0.0003, "not a photo"), (0.7, "cut")]
)
def test_decode_image_reports_reason_for_truncated_jpeg(tmp_path, fraction, reason):
    data = write_random_image(tmp_path / "a.jpg").read_bytes()
    with pytest.raises(UnreadableImageError, match=reason):
        decode_image(data[: int(fraction * len(data))])


def test_decode_image_rejects_zero_filled_tail_but_accepts_trailing_zeros(tmp_path):
    data = write_random_image(tmp_path / "a.jpg").read_bytes()
    assert decode_image(data + bytes(50_000)).width == 320
    with pytest.raises(UnreadableImageError, match="never written"):
        decode_image(data[: len(data) // 2] + bytes(50_000))


@pytest.mark.parametrize("size", [(333, 201), (3001, 2003)])
@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"subsampling": 1}])
def test_decode_image_ignores_extraneous_bytes_between_segments(tmp_path, size, options):
    data = write_random_image(tmp_path / "a.jpg", size=size, **options).read_bytes()
    modified_data = data.replace(b"\xff\xdb", b"\x01\x02\xff\xdb", 1)
    assert np.array_equal(decode_image(data).rgb, decode_image(modified_data).rgb)


@pytest.mark.parametrize("size", [(640, 480), (3000, 2000)])
@pytest.mark.parametrize("fraction", [0.3, 0.9])
@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("RGB", {}),
        ("L", {}),
        ("CMYK", {}),
        ("RGB", {"progressive": True}),
        ("RGB", {"restart_marker_rows": 1}),
    ],
)
def test_decode_image_rejects_truncated_jpeg_with_end_marker(size, fraction, mode, options):
    buffer = io.BytesIO()
    Image.radial_gradient("L").resize(size).convert(mode).save(buffer, "JPEG", **options)
    with pytest.raises(UnreadableImageError, match="cut short"):
        decode_image(buffer.getvalue()[: int(fraction * buffer.tell())] + b"\xff\xd9")


@pytest.mark.parametrize("suffix", [".png", ".tif", ".webp", ".bmp"])
def test_decode_image_rejects_truncated_non_jpeg_file(tmp_path, suffix):
    data = write_random_image(tmp_path / f"a{suffix}").read_bytes()
    with pytest.raises(UnreadableImageError, match="cut short"):
        decode_image(data[: len(data) // 2])


def test_decode_image_ignores_scan_marker_in_trailer(tmp_path):
    data = write_random_image(tmp_path / "a.jpg").read_bytes()
    trailer = b"\x12\xff\xda\x34" + bytes(512)
    assert np.array_equal(decode_image(data + trailer).rgb, decode_image(data).rgb)


def test_decode_image_rejects_tail_of_another_jpeg_but_accepts_padding(tmp_path):
    data = write_random_image(tmp_path / "a.jpg").read_bytes()
    other_data = write_random_image(tmp_path / "b.jpg", 1, (2000, 1500), quality=95).read_bytes()
    with pytest.raises(UnreadableImageError, match="another file's"):
        decode_image(data[: len(data) // 2] + other_data[len(other_data) // 2 :])
    assert decode_image(data[:-2] + bytes(50_000) + data[-2:]).width == 320
