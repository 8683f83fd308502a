"""Builders for EXIF blocks and Reconyx maker notes, following ExifTool's tag tables."""

import struct

from PIL import ExifTags, Image

RECONYX_GENERATIONS = ("HyperFire", "HyperFire 2", "UltraFire", "MicroFire", "HyperFire 4K")


def build_exif(timestamp_text=None, maker_note=None, orientation=None):
    exif = Image.Exif()
    exif[ExifTags.Base.Make] = "RECONYX" if maker_note else "Bushnell"
    if orientation:
        exif[ExifTags.Base.Orientation] = orientation
    tags = {ExifTags.Base.DateTimeOriginal: timestamp_text, ExifTags.Base.MakerNote: maker_note}
    if any(tags.values()):
        exif[ExifTags.IFD.Exif] = {tag: value for tag, value in tags.items() if value}
    return exif.tobytes()


def build_maker_note(generation, timestamp, is_month_first=False):
    """Encode `timestamp`. `is_month_first` applies to HyperFire 2, whose firmwares differ."""
    time_fields = timestamp.second, timestamp.minute, timestamp.hour
    month_first = *time_fields, timestamp.month, timestamp.day, timestamp.year
    day_first = *time_fields, timestamp.day, timestamp.month, timestamp.year
    weekday = timestamp.isoweekday() % 7
    signature, offset, fields = {
        "HyperFire": (b"\x01\xf1\x03\x00", 0x16, struct.pack("<6H", *month_first)),
        "HyperFire 2": (
            b"RECONYXH2\0",
            0x3E,
            struct.pack("<7H", *(month_first if is_month_first else day_first), weekday),
        ),
        "UltraFire": (b"RECONYXUF\0", 0x3B, struct.pack("<5BHB", *day_first, weekday)),
        "MicroFire": (b"RECONYXMF\0", 0x4E, struct.pack("<7H", *month_first, weekday + 1)),
        "HyperFire 4K": (b"RECONYXHF4K\0", 0x2F, struct.pack("<5BHB", *day_first, weekday + 1)),
    }[generation]
    return (signature.ljust(offset, b"\0") + fields).ljust(200, b"\0")
