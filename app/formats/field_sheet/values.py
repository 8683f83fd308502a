"""Parsers for manually typed coordinates and dates.

Invalid text raises a `ValueError` whose message continues a sentence that quotes the text.
"""

import re
from datetime import date, datetime, time

from app.domain.survey import DateOrder
from app.formats.field_sheet.hemispheres import parse_hemisphere_names

MONTH_NAMES = (
    "january", "february", "march", "april", "may", "june",
    "july", "august", "september", "october", "november", "december",
)  # fmt: skip
MISSING_VALUE_TOKENS = {
    "", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "-", "\u2013", "\u2014",
}  # fmt: skip
_PLAUSIBLE_YEARS = range(1970, 2070)
_MAX_DATE_LENGTH = 80
_NUMBER_PATTERN = r"(\d{1,3}(?:[.,]\d+)?)"
_WORD_PATTERN = r"([^\W\dº]*)"
_ANGLE_PATTERN = re.compile(
    rf"{_WORD_PATTERN}[ °]*([-+]?) ?{_NUMBER_PATTERN}"
    rf"(?: ?[°º\u02da ] ?{_NUMBER_PATTERN}(?: ?['\u2032\u2019 ] ?{_NUMBER_PATTERN})?)?"
    rf"([°º\u02da'\"\u2032\u2033\u2019\u201d ]*){_WORD_PATTERN}"
)
# A trailing time zone is matched and ignored, because camera timestamps have none.
_TIME_PATTERN = re.compile(
    r"(?:^|[ T,]+| at )(\d\d?)(?:[:h](\d\d)(?::(\d\d)(?:[.,]\d+)?)?|(?= ?[AP]\.?M))"
    r" ?(?:([AP])\.? ?M\.?)? ?(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?$",
    re.IGNORECASE,
)
_WEEKDAY_PATTERN = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*", re.IGNORECASE)


def unescape_formula(text: str) -> str:
    """Remove the apostrophe that the exporters' `escape_formula` adds."""
    return re.sub("^'(?=[-=+@])", "", text)


def parse_degrees(
    text: str,
    hemispheres: str,
    max_degrees: int,
    row_hemisphere: str = "",
    heading_hemisphere: str = "",
) -> float:
    """Parse `text`, in decimal degrees or degrees, minutes and seconds, to signed degrees.

    `hemispheres` is "NS" or "EW": the positive letter, then the negative one. `row_hemisphere` and
    `heading_hemisphere` are the letters that another column and the heading give, if any.
    """
    magnitude, sign, letter = _parse_angle(text, hemispheres, max_degrees)
    letters = set(letter + row_hemisphere + heading_hemisphere)
    if not letters <= set(hemispheres):
        raise ValueError(f"is under a heading for {heading_hemisphere}: check the column order")
    positive, negative = hemispheres[0], hemispheres[1]
    # By convention, a column of degrees north or east has signed values.
    if sign == "-" and not letter + row_hemisphere:
        return -magnitude
    letters |= {"-": {negative}, "+": {positive}}.get(sign, set())
    if len(letters) > 1:
        raise ValueError(
            f"is marked both {positive} and {negative}: make its sign, its hemisphere and its "
            "heading agree"
        )
    return -magnitude if negative in letters else magnitude


def _parse_angle(text: str, hemispheres: str, max_degrees: int) -> tuple[float, str, str]:
    """Return the magnitude, the sign and the hemisphere letter of `text`, or "" for none."""
    # R and Excel write values close to zero in scientific notation.
    if re.fullmatch(r"-?\d([.,]\d+)?[Ee][-+]\d\d", text):
        text = f"{float(text.replace(',', '.')):.10f}"
    if match := _ANGLE_PATTERN.fullmatch(re.sub("[\u2212\u2013]", "-", text)):
        prefix, sign, *components, unit_symbols, suffix = match.groups("")
        degrees, minutes, seconds = (float(part.replace(",", ".") or 0) for part in components)
        magnitude = degrees + minutes / 60 + seconds / 3600
        letter = parse_hemisphere_names(f"{prefix} {suffix}")
        if (
            (not prefix + suffix or letter in list(hemispheres))
            # An o directly after the digits may be a typed degree sign instead of west.
            and (suffix != "o" or unit_symbols)
            and max(minutes, seconds) < 60
            # Only the last component may have a fractional part.
            and all(part.isdecimal() for part in [*filter(None, components)][:-1])
            # A seconds symbol requires all three components: 12°30" lacks its minutes.
            and (components[2] or not re.search('["\u2033\u201d]', unit_symbols))
            and magnitude <= max_degrees
        ):
            return round(magnitude, 8), sign, letter
    if re.fullmatch(r"\(.*\)", text):
        raise ValueError(
            f"is in brackets: write a minus sign or {hemispheres[1]} if it is negative"
        )
    is_projected = re.search(r"(?<![.,\d])(\d{5}|\d{1,3}([ .,]\d{3}){2}|\d{3}[ .,]\d{3}\b)", text)
    remedy = " (UTM has to be converted first)" if is_projected else ""
    raise ValueError(f"is not degrees from -{max_degrees} to {max_degrees}{remedy}")


def parse_date_candidates(text: str) -> dict[DateOrder, date]:
    """Return the value of `text` under every date order in which it is valid.

    The values are `datetime` objects if `text` includes a time of day.
    """
    text = text[:_MAX_DATE_LENGTH]
    time_match = _TIME_PATTERN.search(text)
    date_text = _WEEKDAY_PATTERN.sub("", text[: time_match.start()] if time_match else text)
    tokens = [
        token
        for token in map(str.lower, re.findall(r"\d+|[^\W\d]+", date_text))
        if token not in ("st", "nd", "rd", "th", "of")
    ]
    if len(tokens) == 1 and len(tokens[0]) == 8:  # YYYYMMDD
        tokens = [tokens[0][:4], tokens[0][4:6], tokens[0][6:]]
    candidates = {
        order: value for order in DateOrder if (value := _parse_date_tokens(tokens, order))
    }
    if not candidates and re.fullmatch(r"\d{5}([.,]\d+)?", text):
        raise ValueError("is not a date but a number: format its column as dates")
    if not candidates:
        raise ValueError("is not a date such as 2026-03-01 or 2026-03-01 14:05")
    if len(tokens[0]) == 4 or not all(map(str.isdecimal, tokens)):
        # A date with a leading year or a month name is no evidence for the order of other dates,
        # so it is valid under every order.
        candidates = dict.fromkeys(DateOrder, next(iter(candidates.values()))) | candidates
    return {
        order: datetime.combine(value, _parse_time_match(time_match)) if time_match else value
        for order, value in candidates.items()
    }


def is_date_text(text: str) -> bool:
    """Return whether `text` parses as a date and does not resemble a version or serial number."""
    try:
        return bool(parse_date_candidates(text)) and not re.fullmatch(r"\d+|\d\d?\.\d\.\d\d?", text)
    except ValueError:
        return False


def join_date_and_time(date_text: str, time_text: str) -> str:
    # A time column may also have the form 0930 or 9.30.
    time_text = re.sub(r"^(\d\d?)[.,]?(\d\d)(?= ?[AaPp]|$)", r"\1:\2", time_text)
    # Spreadsheets add their epoch date to a time-only value, and midnight to a date-only value.
    time_text = re.sub(r"^(1899|190[04])\S+ ", "", time_text)
    date_text = re.sub(r"[ T]0?0:00(:00)?$", "", date_text)
    return f"{date_text} {time_text}"


def _parse_date_tokens(tokens: list[str], order: DateOrder) -> date | None:
    if len(tokens) != len(order):
        return None
    day, month, year = (tokens[order.index(component)] for component in "dmy")
    try:
        name_matches = [len(month) > 2 and name.startswith(month) for name in MONTH_NAMES]
        month_number = name_matches.index(True) + 1 if month.isalpha() else int(month)
        century = 0 if len(year) != 2 else 2000 if 2000 + int(year) in _PLAUSIBLE_YEARS else 1900
        value = date(century + int(year), month_number, int(day))
    except ValueError, OverflowError:
        return None
    return value if value.year in _PLAUSIBLE_YEARS else None


def _parse_time_match(match: re.Match[str]) -> time:
    hour, minute, second = (int(group or 0) for group in match.groups()[:3])
    if (meridiem := match[4]) and hour <= 12:
        hour = hour % 12 + (12 if meridiem.upper() == "P" else 0)
    try:
        return time(hour, minute, second)
    except ValueError:
        raise ValueError("has an invalid time of day") from None
