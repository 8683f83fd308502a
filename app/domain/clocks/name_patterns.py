"""Patterns that read a time from a file's name, such as `%Y%m%d_%H%M%S` or `YYYYMMDD_hhmmss`."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from app.errors import UserError

_FIELDS = {
    "%Y": r"(?:19|20)\d\d",
    **dict.fromkeys(("%y", "%m", "%d", "%H", "%I", "%M", "%S"), r"\d\d"),
    "%b": "[a-z]{3}",
    "%p": "[ap]m",
}
_SPELLED_FIELDS = {
    "yyyy": "%Y", "yy": "%y", "mmm": "%b", "mm": "%m", "dd": "%d", "hh": "%H", "ss": "%S",
}  # fmt: skip
_REQUIRED_FIELDS = {
    "year": {"%Y", "%y"},
    "month": {"%m", "%b"},
    "day": {"%d"},
    "hour": {"%H", "%I"},
    "minute": {"%M"},
}
# Only year-first forms are suggested, since a name cannot show whether its day or month is first.
_COMMON_PATTERNS = [
    f"%Y{date_gap}%m{date_gap}%d{gap}%H{time_gap}%M{seconds}"
    for has_seconds in (True, False)
    for date_gap in ("", "-", "_", ".")
    for gap in ("_", "", "-", " ", "T", "__", " at ")
    for time_gap in ("", "-", "_", ".")
    for seconds in [f"{time_gap}%S" if has_seconds else ""]
]
_SAMPLE_SIZE = 20


class NamePattern:
    """Finds `pattern` anywhere in a path. `*` stands for any text."""

    def __init__(self, pattern: str) -> None:
        tokens = re.findall(r"%.|.", pattern if "%" in pattern else _translate_spelling(pattern))
        self._fields = [token for token in tokens if token.startswith("%")]
        if unknown := [field for field in self._fields if field not in _FIELDS]:
            raise UserError(
                f"The pattern “{pattern}” has {unknown[0]}, which is not a field. "
                f"Use {' '.join(_FIELDS)}."
            )
        for name, fields in _REQUIRED_FIELDS.items():
            if sum(field in fields for field in self._fields) != 1:
                raise UserError(
                    f"The pattern “{pattern}” needs exactly one {name}. "
                    "Write it like %Y%m%d_%H%M%S."
                )
        if len(set(self._fields)) < len(self._fields):
            raise UserError(f"The pattern “{pattern}” has a field twice. Remove one.")
        if "%I" in self._fields and "%p" not in self._fields:
            raise UserError(f"The pattern “{pattern}” has %I without AM or PM. Add %p, or use %H.")
        parts = (
            f"({_FIELDS[token]})" if token in _FIELDS else re.escape(token).replace(r"\*", ".*?")
            for token in tokens
        )
        # The lookahead lets matches overlap, as they do after a serial number.
        self._regex = re.compile(f"(?={''.join(parts)})", re.IGNORECASE)

    def parse_time(self, path: str) -> datetime | None:
        """Return the first valid time in the name of `path`, or else in the whole of `path`."""
        for text in (path.rpartition("/")[2], path):
            matches = self._regex.finditer(text)
            # A match that starts within a longer number is the last resort.
            for match in sorted(matches, key=lambda match: text[: match.start()][-1:].isdigit()):
                with suppress(ValueError):
                    return datetime.strptime(" ".join(match.groups()), " ".join(self._fields))
        return None


def suggest_pattern(paths: Sequence[str]) -> str:
    """Return the common pattern that reads the most of `paths`, or "" if none reads any."""
    sample = paths[:: len(paths) // _SAMPLE_SIZE + 1]
    counts = {
        pattern: sum(map(bool, map(NamePattern(pattern).parse_time, sample)))
        for pattern in _COMMON_PATTERNS
    }
    pattern = max(counts, key=counts.__getitem__)
    return pattern if counts[pattern] else ""


def _translate_spelling(pattern: str) -> str:
    """Convert `YYYYMMDD_hhmmss` to `strptime` fields. `mm` after the hour is the minute."""
    translated = re.sub(
        "|".join(_SPELLED_FIELDS),
        lambda match: _SPELLED_FIELDS[match[0].lower()],
        pattern,
        flags=re.IGNORECASE,
    )
    return re.sub(r"(%H[^%]?)%m", r"\1%M", translated)
