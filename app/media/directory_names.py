"""Classification of directory names as cameras, DCF overflow directories or visits.

A visit is a directory named by a date or by a word such as `check 2`. A name such as `2026` or
`0301` is only a possible visit, which the dates of its images must confirm.
"""

import calendar
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import date, timedelta
from functools import cache
from typing import NamedTuple

from app.media.month_names import MONTH_NUMBERS

# A directory is named for the day on which the card was read, some time after its images.
MAX_VISIT_DELAY_DAYS = 45

# The camera file system standard (DCF) names image directories with a number from 100 to 999
# and five more characters.
_DCF_PATTERN = re.compile(r"[1-9]\d\d[A-Z0-9_]{5}", re.IGNORECASE)
_VENDOR_DCF_PATTERN = re.compile(
    r"[1-9]\d\d(RECNX|EK113|_BTCF|MEDIA|DSCIM|CUDDY|STLTH|MFCAM|SYCAM)", re.IGNORECASE
)
# The names under which systems mount an unlabeled card, and which identify no camera.
_VOLUME_LABEL_PATTERN = re.compile(
    r"(?:sd|memory)?[-_ ]?card|sd(?:hc|xc)?|no[_ ]?name|untitled|disk|usb|eos_digital"
    r"|[\dA-F]{4}-[\dA-F]{4}",
    re.IGNORECASE,
)
_YEAR, _MONTH, _DAY = r"(?:19|20)\d\d", r"(?:0?[1-9]|1[0-2])", r"(?:0?[1-9]|[12]\d|3[01])"
_PADDED_MONTH, _PADDED_DAY = r"(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])"
# Patterns that contain this are compiled on first use, since that would slow every start-up.
_MONTH_NAME = f"(?:{'|'.join(MONTH_NUMBERS)})"
_SEPARATOR, _GAP = r"[-_. ]", r"(?: de |[-_., ]*)"
_ORDINAL_SUFFIX = "(?:st|nd|rd|th|er|º)"
_ORDINAL_DAY = rf"{_DAY}{_ORDINAL_SUFFIX}?"
_WEEKDAY = "(?:(?:mon|tues|wednes|thurs|fri|satur|sun)day|mon|tue|wed|thu|fri|sat|sun)"
_DAY_AND_MONTH = rf"(?:{_ORDINAL_DAY}{_GAP}{_MONTH_NAME}|{_MONTH_NAME}{_GAP}{_ORDINAL_DAY})"
_DATE_FORMS = (
    rf"{_YEAR}{_SEPARATOR}{_MONTH}{_SEPARATOR}{_DAY}",
    rf"{_YEAR}{_PADDED_MONTH}{_PADDED_DAY}",
    rf"{_YEAR}[年년] ?{_MONTH}[月월](?: ?{_DAY}[日일]?)?",
    rf"{_YEAR}{_GAP}{_MONTH_NAME}(?:{_GAP}{_DAY})?",
    # Two digits are required, or `cam_1_3_2026` would lose its camera number.
    rf"(?:{_PADDED_DAY}{_SEPARATOR}?{_PADDED_MONTH}|{_PADDED_MONTH}{_SEPARATOR}?{_PADDED_DAY})"
    rf"{_SEPARATOR}?{_YEAR}",
    rf"{_PADDED_DAY}(?P<gap>[-.]?){_MONTH_NAME}(?P=gap)(?:{_YEAR}|\d\d)",
    # In `cam 2 March 2026`, the number may be the camera's. These contexts show that it is a day.
    rf"(?:(?:^|(?<=\d[-_ ])|(?<=- )|(?<=\()|(?<= to )){_DAY}|{_DAY}{_ORDINAL_SUFFIX})"
    rf"{_GAP}{_MONTH_NAME}{_GAP}{_YEAR}",
    rf"{_MONTH_NAME}{_GAP}(?:{_ORDINAL_DAY}{_GAP})?{_YEAR}",
)
_TIME = r"(?:[-_T ]?[0-2]\d[0-5]\d[0-5]\d|[-_T ][0-2]\d[-:.h][0-5]\d(?:[-:.][0-5]\d)?)?"
# A date that is unmistakable even beside other text, as in `cam1_2026-03-01`.
_EMBEDDED_DATE_PATTERN = rf"(?i)(?<![^\W_])(?:{'|'.join(_DATE_FORMS)}){_TIME}(?![^\W_])"
_VISIT_WORD = "visit|visita|visite|round|check|trip|season|week|download|retrieval|service"
_RANGE = "(?: ?[-\N{EN DASH}] ?| to )"
_WHOLE_NAME_FORMS = (
    rf"{_DAY}{_SEPARATOR}{_DAY}{_SEPARATOR}{_YEAR}",
    rf"(?:{_WEEKDAY}{_GAP})?{_DAY_AND_MONTH}{_GAP}{_YEAR}(?:{_GAP}{_WEEKDAY})?",
    rf"{_ORDINAL_DAY}{_GAP}{_MONTH_NAME}{_GAP}\d\d",
    rf"(?:{_MONTH_NAME}{_RANGE}{_MONTH_NAME}|{_DAY_AND_MONTH}{_RANGE}{_DAY_AND_MONTH}){_GAP}{_YEAR}",
    rf"{_YEAR}{_SEPARATOR}{_PADDED_MONTH}(?:{_GAP}{_MONTH_NAME})?",
    rf"{_PADDED_MONTH}{_SEPARATOR}{_YEAR}",
    rf"{_YEAR}{_SEPARATOR}?W[0-5]\d",
    rf"(?:{_VISIT_WORD}){_GAP}\d{{1,4}}",
)
_VISIT_PATTERN = "(?i)" + "|".join(_WHOLE_NAME_FORMS)
# What may remain of a visit's name without its dates.
_FILLER_PATTERN = re.compile(
    rf"(?:{_VISIT_WORD}|from|to|al?|au|bis|pickup|retrieved|collected|\(\d\)|[-_.,~ ])*",
    re.IGNORECASE,
)
# The levels below a year's directory, as in `2026/March/02`.
_MONTH_LEVEL_PATTERN = f"(?i)(?:{_MONTH}{_GAP})?{_MONTH_NAME}|{_MONTH}[月월]"
_DAY_LEVEL_PATTERN = (
    f"(?i)(?:{_WEEKDAY}{_GAP})?(?:{_ORDINAL_DAY}[日일]?|{_DAY_AND_MONTH})(?:{_GAP}{_WEEKDAY})?"
)
# `site/2026/03` and `March 2026/03` may be station 03, so only the dates of its images can confirm
# these. The group `month` is a number or a name.
_AMBIGUOUS_DATE_PATTERNS = [
    f"(?i){form}(?![^/])"
    for form in (
        f"(?P<year>{_YEAR})/(?P<month>{_MONTH})(?:[-_./](?P<day>{_DAY}))?",
        f"(?P<year>{_YEAR}){_SEPARATOR}(?P<month>{_PADDED_MONTH}|{_MONTH_NAME})/(?P<day>{_DAY})",
        f"(?P<month>{_MONTH_NAME})(?:{_GAP}(?P<year>{_YEAR}))?/(?P<day>{_DAY})",
        f"(?P<month>{_MONTH_NAME}){_GAP}(?P<day>{_DAY}){_ORDINAL_SUFFIX}?",
        f"(?P<day>{_DAY}){_ORDINAL_SUFFIX}?{_GAP}(?P<month>{_MONTH_NAME})",
    )
]


class _DatePattern(NamedTuple):
    """One interpretation of a possible visit's name. A field that it does not give is None."""

    year: int | None  # modulo 100
    month: int | None
    day: int | None

    def matches_date(self, value: date) -> bool:
        return (
            self.year in (None, value.year % 100)
            and self.month in (None, value.month)
            and self.day in (None, value.day)
        )


def remove_dcf_components(parts: Iterable[str]) -> tuple[str, ...]:
    """Return the directory names `parts` without DCIM and the numbered directories in it."""
    remaining = []
    is_dcim = False
    for part in parts:
        # Outside DCIM, a name such as `2021site` can be a site, so only vendor names are dropped.
        pattern = _DCF_PATTERN if is_dcim else _VENDOR_DCF_PATTERN
        is_dcim = part.upper() == "DCIM"
        if not is_dcim and not pattern.fullmatch(part):
            remaining.append(part)
    return tuple(remaining)


@cache
def remove_visits(parts: tuple[str, ...]) -> tuple[str, ...]:
    """Return the directory names `parts` without visits, and without the dates in other names."""
    remaining: list[str] = []
    index = 0
    while index < len(parts):
        if nested_count := _count_nested_date_parts(parts[index : index + 3]):
            index += nested_count
            continue
        # The month of `2026-03/02` stays until `remove_confirmed_visits` has judged its day.
        is_ambiguous = _match_ambiguous_date(parts[index:]) is not None
        name = parts[index] if is_ambiguous else _remove_dates(parts[index])
        # `cam1/cam1_2026-03-01` is `cam1`.
        if name and (name == parts[index] or [name] != remaining[-1:]):
            remaining.append(name)
        index += 1
    return tuple(remaining)


def is_volume_label(name: str) -> bool:
    return bool(_VOLUME_LABEL_PATTERN.fullmatch(name))


def is_possible_visit(name: str) -> bool:
    return bool(_parse_date_patterns(name))


@cache
def remove_possible_visits(parts: tuple[str, ...]) -> tuple[str, ...]:
    date_indices = {index for indices, _ in _find_ambiguous_dates(parts) for index in indices}
    return tuple(
        part
        for index, part in enumerate(parts)
        if index not in date_indices and not is_possible_visit(part)
    )


def matches_image_dates(name: str, image_dates: Collection[date]) -> bool:
    """Return whether `name` can denote a day on, or shortly after, one of `image_dates`."""
    return _matches_any_date(_parse_date_patterns(name), image_dates)


def remove_confirmed_visits(parts: Sequence[str], image_dates: Collection[date]) -> tuple[str, ...]:
    """Return `parts` without the possible visits that `image_dates` alone suffice to confirm.

    Those are complete dates, years or months above another directory, and a path such as `2026/03`
    that holds no other month. A station's number would too often agree with the dates by chance in
    any other form or position.
    """
    date_indices = {
        index
        for indices, pattern in _find_ambiguous_dates(parts)
        if image_dates and all(map(pattern.matches_date, image_dates))
        for index in indices
    }

    def is_confirmed(index: int) -> bool:
        is_parent = not all(map(is_possible_visit, parts[index:]))
        patterns = [
            pattern
            for pattern in _parse_date_patterns(parts[index])
            if None not in pattern or (is_parent and pattern.day is None)
        ]
        is_month = not _remove_dates(parts[index])
        return is_month or index in date_indices or _matches_any_date(patterns, image_dates)

    return tuple(part for index, part in enumerate(parts) if not is_confirmed(index))


def _remove_dates(name: str) -> str:
    if re.fullmatch(_VISIT_PATTERN, name):
        return ""
    remainder, date_count = re.subn(_EMBEDDED_DATE_PATTERN, "", name)
    if not date_count:
        return name
    remainder = re.sub(r"([-_ ])[-_ ]+", r"\1", re.sub(r"\(\W*\)", "", remainder)).strip("-_., ")
    is_visit = _FILLER_PATTERN.fullmatch(remainder) or re.fullmatch(_VISIT_PATTERN, remainder)
    return "" if is_visit else remainder


def _count_nested_date_parts(parts: Sequence[str]) -> int:
    """Return how many of `parts`, from the first, form one date such as `2026/03/01`."""
    if len(parts) < 2 or not re.fullmatch(f"{_YEAR}[年년]?", parts[0]):
        return 0
    if re.fullmatch(f"{_YEAR}/{_PADDED_MONTH}/{_PADDED_DAY}", "/".join(parts)):
        return 3
    has_year = parts[0] in parts[1] and not _remove_dates(parts[1])
    if not has_year and not re.fullmatch(_MONTH_LEVEL_PATTERN, parts[1]):
        return 0
    # Below a complete date, a number is a station.
    is_month = not has_year or _match_ambiguous_date([parts[1], "1"])
    is_day = len(parts) > 2 and re.fullmatch(_DAY_LEVEL_PATTERN, parts[2])
    return 3 if is_month and is_day else 2


def _match_ambiguous_date(parts: Sequence[str]) -> re.Match[str] | None:
    path = "/".join(parts)
    return next(
        filter(None, (re.match(pattern, path) for pattern in _AMBIGUOUS_DATE_PATTERNS)), None
    )


def _find_ambiguous_dates(parts: Sequence[str]) -> Iterator[tuple[range, _DatePattern]]:
    """Yield the indices and the value of each possible date in `parts`, such as `2026/3/1`."""
    for start in range(len(parts)):
        if match := _match_ambiguous_date(parts[start:]):
            year, month, day = map(match.groupdict().get, _DatePattern._fields)
            yield (
                range(start, start + match[0].count("/") + 1),
                _DatePattern(
                    int(year) % 100 if year else None,
                    int(month)
                    if month and month.isdecimal()
                    else _get_month_number(match["month"]),
                    int(day) if day else None,
                ),
            )


@cache
def _get_month_number(name: str) -> int:
    # `re.IGNORECASE` equates letters that `lower` does not, such as the Turkish I.
    return next(
        number for key, number in MONTH_NUMBERS.items() if re.fullmatch(key, name, re.IGNORECASE)
    )


@cache
def _parse_date_patterns(name: str) -> list[_DatePattern]:
    tokens = re.findall(r"\d+|[^\W\d_]+", unicodedata.normalize("NFC", name).lower())
    words = [token for token in tokens if not token.isdecimal()]
    digits = [token for token in tokens if token.isdecimal()]
    patterns = []
    if not words and len(digits) == 1:
        if match := re.fullmatch(f"({_YEAR})({_PADDED_MONTH})?", name):
            patterns.append(_DatePattern(int(match[1]) % 100, int(match[2] or 0) or None, None))
        digits = re.findall(r"\d\d", name) if len(name) in (4, 6) else []
    match [MONTH_NUMBERS.get(word) for word in words], [*map(int, digits)]:
        case [int(month)], []:
            patterns.append(_DatePattern(None, month, None))
        case [int(month)], [number]:
            patterns += [_DatePattern(None, month, number), _DatePattern(number, month, None)]
        case [], [first, second]:
            patterns += [_DatePattern(None, first, second), _DatePattern(None, second, first)]
        case [], [first, second, third]:
            orders = (first, second, third), (third, second, first), (third, first, second)
            patterns += map(_DatePattern._make, orders)
    return [
        pattern
        for pattern in patterns
        if pattern.month in (None, *calendar.Month) and pattern.day in (None, *range(1, 32))
    ]


def _matches_any_date(patterns: Sequence[_DatePattern], image_dates: Collection[date]) -> bool:
    visit_dates = (
        image_date + timedelta(days=delay)
        for image_date in (image_dates if patterns else ())
        for delay in range(MAX_VISIT_DELAY_DAYS + 1)
    )
    return any(pattern.matches_date(day) for day in visit_dates for pattern in patterns)
