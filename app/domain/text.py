"""String normalization, comparison keys and count formatting."""

import re
import unicodedata
from pathlib import Path


def encode_path(path: str | Path) -> str:
    """Return `path` as text that SQLite accepts, escaping bytes that are not valid Unicode."""
    return str(path).encode(errors="backslashreplace").decode()


def replace_control_characters(text: str) -> str:
    return "".join(" " if unicodedata.category(char) in ("Cc", "Cs") else char for char in text)


def normalize_name(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", replace_control_characters(name)).split())


def make_name_key(name: str) -> str:
    """Return a key for `name` that ignores case and spacing. Equal keys denote one species."""
    if name.isascii() and name.isprintable():  # a large import makes millions of keys
        return " ".join(name.lower().split())
    # Drop format characters: the space bar of a Khmer keyboard types a zero-width space.
    visible_text = "".join(char for char in name if unicodedata.category(char) != "Cf")
    return normalize_name(visible_text).casefold()


def make_fuzzy_key(name: str) -> str:
    """Return a key for `name` that also ignores separators and leading zeros.

    `Cam 01`, `cam_1` and `CAM1` have the same key; `1-11` and `11-1` do not.
    """
    delimited = re.sub(r"\d+", lambda digits: f"#{digits[0].lstrip('0')}#", make_name_key(name))
    return re.sub(r"[\s_.\-/\\]", "", delimited)


def convert_to_words(heading: str) -> str:
    """Return `heading` as lower-case words: `cameraHeight_(m)` gives `camera height m`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading)
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))


def format_count(count: int, singular: str, plural: str = "") -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"
