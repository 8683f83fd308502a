"""Decoding of text files that users save from spreadsheets and editors."""

import locale
from contextlib import suppress
from pathlib import Path

lazy import chardet

from app.errors import UserError

# A short table has too few accented letters to tell all code pages apart: unrestricted detection
# reads the cp1252 `Rivière` as Big5 or cp1250. These candidates are not mistaken for each other.
_CANDIDATE_ENCODINGS = (
    "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1251", "cp874", "cp932",
)  # fmt: skip
# A short table in one of these is detected as cp1252 (`Łąka` as `£¹ka`), so on a computer that
# uses one, it takes the place of cp1252.
_CP1252_ALTERNATIVES = ("cp1250", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp1258")


def read_text_file(path: Path) -> str:
    """Return the text of `path`, without a byte-order mark and with "\\n" line endings.

    The candidates include this computer's code page, in which its Excel saves CSV files.
    Raise `UserError` if `path` is not text in any of them.
    """
    content = path.read_bytes()
    system_encoding = locale.getencoding()
    western_encodings = () if system_encoding in _CP1252_ALTERNATIVES else ("cp1252",)
    encoding = chardet.detect(
        content,
        max_bytes=len(content) + 1,
        include_encodings=(*_CANDIDATE_ENCODINGS, *western_encodings, system_encoding),
        no_match_encoding=None,
    )["encoding"]
    if encoding:
        # A byte-order mark decides the encoding even if the file is truncated.
        with suppress(UnicodeDecodeError):
            return path.read_text(encoding=encoding)
    raise UserError(f"{path} cannot be read as text. Save it again as UTF-8 (“CSV UTF-8”).")
