import io
import logging
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from app.media.images import decode_image
from app.media.timestamps import configure_exifread, parse_reconyx_timestamp, read_timestamp
from tests.support.factories.camera_files import RECONYX_GENERATIONS, build_exif, build_maker_note
from tests.support.helpers import create_property_settings

TIMESTAMP = datetime(2021, 4, 11, 20, 43, 9)
TIMESTAMP_TEXT = "2021:04:11 20:43:09"
timestamps = st.datetimes(datetime(2000, 1, 1), datetime(2099, 1, 1)).map(
    lambda timestamp: timestamp.replace(microsecond=0)
)


def encode_image(file_format="JPEG", **options):
    buffer = io.BytesIO()
    Image.radial_gradient("L").resize((32, 24)).convert("RGB").save(buffer, file_format, **options)
    return buffer.getvalue()


@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize(
    "exif",
    [build_exif(TIMESTAMP_TEXT), build_exif(maker_note=build_maker_note("HyperFire", TIMESTAMP))],
    ids=["standard tag", "maker note"],
)
def test_read_timestamp_supports_every_file_format(file_format, exif):
    assert read_timestamp(encode_image(file_format, exif=exif)) == TIMESTAMP


def test_read_timestamp_finds_exif_after_large_icc_profile():
    data = encode_image(icc_profile=bytes(200_000))
    exif = build_exif(TIMESTAMP_TEXT)
    segment = b"\xff\xe1" + (len(exif) + 2).to_bytes(2) + exif
    assert read_timestamp(data.replace(b"\xff\xdb", segment + b"\xff\xdb", 1)) == TIMESTAMP


@pytest.mark.parametrize(
    "text",
    [
        "2021-04-11 20:43:09",
        "2021/04/11 20:43:09",
        "2021.04.11 20.43.09",
        "2021-04-11T20:43:09+07:00",
        "2021:04:11 20:43:09.50",
        "2021:04:11:20:43:09",
        "2021: 4:11 20:43: 9",
        " 2021:4:11 20:43:9 ",
        "2021:04:11  20:43:09\0\0",
        "2021:04:11 08:43:09 PM",
        "2021:04:11 8:43:09pm",
        "2021:04:11 08:43:09 p.m.",
    ],
)
def test_read_timestamp_accepts_nonstandard_formats(text):
    assert read_timestamp(encode_image(exif=build_exif(text))) == TIMESTAMP


@pytest.mark.parametrize(
    "text",
    ["    :  :     :  :  ", "2021:02:30 10:00:00", "04/11/2021 20:43:09", "0001:01:01 00:00:00"],
)
def test_read_timestamp_returns_none_for_invalid_or_ambiguous_text(text):
    assert read_timestamp(encode_image(exif=build_exif(text))) is None


@pytest.mark.parametrize(
    ("text", "expected"), [(TIMESTAMP_TEXT, TIMESTAMP), ("0000:00:00 00:00:00", None)]
)
def test_read_timestamp_needs_no_tag_besides_date_time_original(text, expected):
    exif = Image.Exif()
    exif.get_ifd(0x8769)[0x9003] = text
    assert read_timestamp(encode_image(exif=exif)) == expected


def test_read_timestamp_silences_exifread_before_first_use(caplog):
    configure_exifread.cache_clear()
    logging.getLogger("exifread").setLevel(logging.NOTSET)
    assert read_timestamp(encode_image("BMP")) is None
    assert logging.getLogger("exifread").level == logging.CRITICAL
    assert not caplog.records


@pytest.mark.parametrize("generation", RECONYX_GENERATIONS)
@create_property_settings(30)
@given(expected=timestamps)
def test_read_timestamp_supports_every_reconyx_generation(generation, expected):
    exif = build_exif(maker_note=build_maker_note(generation, expected))
    actual = read_timestamp(encode_image(exif=exif))
    may_be_ambiguous = generation == "HyperFire 2" and expected.day <= 12
    assert actual == expected or (actual is None and may_be_ambiguous)


@create_property_settings(200)
@given(timestamps)
def test_parse_reconyx_timestamp_never_misreads_month_first_hyperfire_2(expected):
    actual = parse_reconyx_timestamp(build_maker_note("HyperFire 2", expected, is_month_first=True))
    assert actual == expected or (actual is None and expected.day <= 12)


@pytest.mark.parametrize("is_month_first", [False, True])
def test_parse_reconyx_timestamp_resolves_date_order_by_weekday(is_month_first):
    maker_note = build_maker_note("HyperFire 2", TIMESTAMP, is_month_first)
    assert parse_reconyx_timestamp(maker_note) == TIMESTAMP


@create_property_settings()
@given(timestamps)
def test_parse_reconyx_timestamp_accepts_big_endian_hyperfire(expected):
    maker_note = bytearray(build_maker_note("HyperFire", expected))
    maker_note[22:34:2], maker_note[23:34:2] = maker_note[23:34:2], maker_note[22:34:2]
    assert parse_reconyx_timestamp(bytes(maker_note)) == expected


@create_property_settings(200)
@given(st.sampled_from(RECONYX_GENERATIONS), st.integers(0, 100), st.binary(max_size=120))
def test_parse_reconyx_timestamp_never_raises(generation, prefix_length, random_bytes):
    maker_note = build_maker_note(generation, TIMESTAMP)[:prefix_length] + random_bytes
    assert isinstance(parse_reconyx_timestamp(maker_note), datetime | None)


@pytest.mark.filterwarnings("ignore::UserWarning")
@create_property_settings(200)
@given(st.dictionaries(st.integers(6, 120), st.integers(0, 255), max_size=4))
def test_corrupt_exif_does_not_prevent_decoding(bytes_by_offset):
    maker_note = build_maker_note("HyperFire", TIMESTAMP)
    exif = bytearray(build_exif(TIMESTAMP_TEXT, maker_note, orientation=1))
    for offset, value in bytes_by_offset.items():
        exif[offset] = value
    data = encode_image(exif=bytes(exif))
    assert isinstance(read_timestamp(data), datetime | None)
    image = decode_image(data)
    assert {image.width, image.height} == {32, 24}
