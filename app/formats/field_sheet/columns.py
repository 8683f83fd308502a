"""Mapping of field sheet headings to fields such as station, latitude and set-up date."""

import re
from collections.abc import Mapping, Sequence

from app.formats.field_sheet.hemispheres import (
    HEMISPHERE_PATTERN,
    convert_to_ascii_words,
    parse_hemisphere_names,
)
from app.formats.field_sheet.values import is_date_text

# Field names. They also appear in row error messages.
STATION, CAMERA, LATITUDE, LONGITUDE = "station", "camera", "latitude", "longitude"
SETUP, RETRIEVAL, DOWNTIME, ESTIMATED = "set-up", "retrieval", "downtime", "estimated"
# Appended to a date field's name for a column that contains only its time of day.
TIME_SUFFIX = " time"
# The letters of a row's hemisphere columns.
HEMISPHERES = "hemispheres"
HEMISPHERES_BY_FIELD = {LATITUDE: "NS", LONGITUDE: "EW"}  # positive, then negative

_SETUP_PATTERN = (
    "set ?up|set|deployed|start(ed)?|install(ed|ation)?|placed|placement|deploy(ment)?( start)?"
    "|begin"
)
_RETRIEVAL_PATTERN = (
    "retriev(al|ed)|end(ed)?|remov(al|ed)|collect(ion|ed)|pick(ed)? ?up|deployment end|finish"
    "|take ?down|pull(ed)?|recover(y|ed)"
)
_ID_SUFFIX_PATTERN = "( ?(id|name|code|no|nr|num|number))?"
_DEGREE_PREFIX_PATTERN = f"(gps ?|decimal ?|({HEMISPHERE_PATTERN}) )?"
_UNIT_SUFFIX_PATTERN = f"( (dd|dms|deg|degrees|decimal|wgs ?84|{HEMISPHERE_PATTERN}))*"
# In order of precedence, for when several columns match one field.
_FIELD_PATTERNS = [
    (STATION, f"(camera |trap |camera trap )?(station|estacion|estacao){_ID_SUFFIX_PATTERN}"),
    (STATION, "location ?name|place ?name"),
    (STATION, f"(point|(camera )?trap){_ID_SUFFIX_PATTERN}"),
    (STATION, f"(camera |trap )?location{_ID_SUFFIX_PATTERN}"),
    (STATION, f"(camera |trap )?(site|sitio){_ID_SUFFIX_PATTERN}"),
    (STATION, "deployment ?(id|name)"),
    (CAMERA, f"(camera|cam|camara){_ID_SUFFIX_PATTERN}"),
    (LATITUDE, f"{_DEGREE_PREFIX_PATTERN}(lat|latitude?){_UNIT_SUFFIX_PATTERN}"),
    (LONGITUDE, f"{_DEGREE_PREFIX_PATTERN}(lon|long|lng|longitude?){_UNIT_SUFFIX_PATTERN}"),
    (ESTIMATED, "dates estimated"),
]
_DATE_FILLER_PATTERN = re.compile(r"\b(date|time|and|of|on|at|camera)\b|(date)?time$|date$")
_DOWNTIME_PATTERN = re.compile(
    r"(?:problem|down ?time|down|outage|malfunction|failure) ?(\d*) ?(from|start|to|end|until)"
    r" ?(\d*)"
)

# The remaining patterns classify the headings that match no field.
_COMMENT_PATTERN = re.compile(r"\b(notes?|comments?|remarks?|time ?zone)\b")
_SERVICE_VISIT_PATTERN = re.compile(
    r"\b(check|visit|servic|enter|entry|updat|creat|download|upload|bait)"
)
_DOWNTIME_KEYWORD_PATTERN = re.compile(
    r"\b(problem|down ?time|outage|malfunct|fail|broke|inactive|inoperat|stopped|stolen|offline"
    r"|(not|non) (work|function|operat|active)|out of (order|action|service)"
    r"|(days?|nights?) (down|lost|off)|(down|lost) (days|nights))"
)
_DATE_KEYWORD_PATTERN = re.compile(r"\b(dates?|datetime|fecha|datum)\b")
_TIME_OF_DAY_PATTERN = re.compile(r"\d[:h]\d\d|^[1-9]\d?[.,]\d\d$|^\d{3,4}$|\d ?[AaPp]\.?[Mm]\b")
_DEGREE_KEYWORD_PATTERN = re.compile(
    r"\b(lat|lon|lng|latitude?|longitude?|hemis[fp]\w+)\b|^(long|hemi?|n ?s|[el] ?[wo])$"
    rf"|^long (ref|dir|hem)|^({HEMISPHERE_PATTERN})( or| ou)? ({HEMISPHERE_PATTERN})$"
)
_COORDINATE_KEYWORD_PATTERN = re.compile(r"\b(utm|easting|northing|coord|gps|mgrs|grid ref)|^[xy]$")


def map_fields_to_columns(headings: Sequence[str]) -> dict[str, int]:
    """Return the column index of every field recognized in `headings`.

    Downtime fields are numbered: `downtime 1 from`, `downtime 1 to` and so on.
    """
    columns: dict[str, int] = {}
    normalized = list(map(_normalize_heading, headings))
    for field, pattern in _FIELD_PATTERNS:
        for index, heading in enumerate(normalized):
            if re.fullmatch(pattern, heading):
                columns.setdefault(field, index)
    # Headings that contain "date" take precedence, because a `Deployment` column may be an id.
    for index, heading in sorted(enumerate(normalized), key=lambda item: "date" not in item[1]):
        if heading == "time" and index and (field := _match_date_field(normalized[index - 1])):
            columns.setdefault(field + TIME_SUFFIX, index)
        elif field := _match_date_field(heading):
            is_time_only = "time" in re.sub("down ?time", "", heading) and "date" not in heading
            columns.setdefault(field + TIME_SUFFIX if is_time_only else field, index)
    # Without a separate date column, a column such as `start_time` contains the date too.
    for time_field in [field for field in columns if field.endswith(TIME_SUFFIX)]:
        if (date_field := time_field.removesuffix(TIME_SUFFIX)) not in columns:
            columns[date_field] = columns.pop(time_field)
    if STATION not in columns and CAMERA in columns:
        columns[STATION] = columns.pop(CAMERA)
    return columns


def is_date_field(field: str) -> bool:
    return field.startswith((SETUP, RETRIEVAL, DOWNTIME))


def find_hemisphere_columns(
    headings: Sequence[str], column_values: Mapping[int, Sequence[str]]
) -> list[int]:
    """Return the indices of the columns that give the hemisphere of each row's coordinates.

    A camera's bearing has the same values, so the heading or the position must identify them.
    """
    letters = {
        index: set("".join(map(parse_hemisphere_names, values)))
        for index, values in column_values.items()
        if all(map(parse_hemisphere_names, set(values)))
    }
    headings_by_index = dict.fromkeys(letters, "") | dict(enumerate(headings))
    columns = map_fields_to_columns(
        ["" if index in letters else heading for index, heading in enumerate(headings)]
    )
    indices = {
        index
        for index in letters
        if _DEGREE_KEYWORD_PATTERN.search(words := convert_to_ascii_words(headings_by_index[index]))
        and not _COMMENT_PATTERN.search(words)
    }
    for offset in (1, -1):
        neighbors = [
            index
            for field, valid in HEMISPHERES_BY_FIELD.items()
            if field in columns
            and (index := columns[field] + offset) in letters
            and letters[index] <= set(valid)
        ]
        indices.update(
            index for index in neighbors if len(neighbors) == 2 or not headings_by_index[index]
        )
    return sorted(indices)


def suggest_column_remedy(
    heading: str, values: Sequence[str], has_coordinates: bool, is_second_position: bool
) -> str | None:
    """Return the remedy for the unrecognized column `heading`, or None if it is a covariate.

    `has_coordinates` describes the recognized columns. `is_second_position` says that `values` are
    whole coordinates beside those, and so no part of them.
    """
    words = convert_to_ascii_words(heading)
    if _COMMENT_PATTERN.search(words):
        return None
    if _DOWNTIME_KEYWORD_PATTERN.search(words):
        return "Give downtime as dates under Problem1_from and Problem1_to"
    if (_DEGREE_KEYWORD_PATTERN.search(words) and not is_second_position) or (
        _COORDINATE_KEYWORD_PATTERN.search(words) and not has_coordinates
    ):
        return "Give degrees in one Latitude and one Longitude column"
    normalized = _normalize_heading(heading)
    has_dates_or_times = (
        2 * sum(map(is_date_text, values)) > len(values)
        or _DATE_KEYWORD_PATTERN.search(normalized)
        # A duration, such as a trigger time of 0.2 s, is no time of day.
        or ("time" in normalized.split() and any(map(_TIME_OF_DAY_PATTERN.search, values)))
    )
    if has_dates_or_times and not _SERVICE_VISIT_PATTERN.search(words):
        return "Keep dates under Setup date, Retrieval date, Problem1_from and Problem1_to"
    return None


def _match_date_field(normalized_heading: str) -> str:
    keywords = " ".join(_DATE_FILLER_PATTERN.sub(" ", normalized_heading).split())
    if match := _DOWNTIME_PATTERN.fullmatch(keywords):
        endpoint = "from" if match[2] in ("from", "start") else "to"
        return f"{DOWNTIME} {match[1] or match[3] or 1} {endpoint}"
    if re.fullmatch(_SETUP_PATTERN, keywords):
        return SETUP
    return RETRIEVAL if re.fullmatch(_RETRIEVAL_PATTERN, keywords) else ""


def _normalize_heading(heading: str) -> str:
    """Normalize `heading`: `Set-up_Date (dd/mm/yyyy)` and `setUpDate` both give `set up date`."""
    return convert_to_ascii_words(re.sub(r"[(\[].*", "", heading[:80]))
