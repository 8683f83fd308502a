"""Distinguishing a row of totals from a station that is named Total, Sum or Media."""

import math
import re
from collections.abc import Sequence
from statistics import fmean

from app.domain.survey import DeploymentRecord, to_epoch_seconds
from app.formats.field_sheet.hemispheres import convert_to_ascii_words

_LABEL_PATTERN = re.compile(
    r"(grand |sub ?)?tota(l|ls|les|is|ux)\b.*|sum|suma|soma|somme|summe|gesamt|count"
    r"|average|mean|media|promedio|moyenne|mittelwert"
)
# A spreadsheet displays an aggregate with few decimals.
_AGGREGATE_TOLERANCE_DEGREES = 1e-4
_MAX_SURVEY_SPAN_DEGREES = 1.0


def is_totals_label(text: str) -> bool:
    return bool(_LABEL_PATTERN.fullmatch(convert_to_ascii_words(text)))


def is_totals_record(record: DeploymentRecord, others: Sequence[DeploymentRecord]) -> bool:
    """Return whether `record`, whose row has a totals label, summarizes the `others`."""
    positions = [other.coordinates for other in others if other.coordinates]
    periods = [other.dates for other in others if other.dates]
    if record.dates:
        if record.coordinates:
            is_summary = len(set(positions)) > 1 and _is_aggregate(record.coordinates, positions)
        else:
            is_summary = bool(positions) or len(set(periods)) > 1
        return (
            is_summary
            and bool(periods)
            and record.dates[0] == min((dates[0] for dates in periods), key=to_epoch_seconds)
            and record.dates[1] == max((dates[1] for dates in periods), key=to_epoch_seconds)
        )
    if not record.coordinates or _is_aggregate(record.coordinates, positions):
        return True
    distances = (math.dist(record.coordinates, position) for position in positions)
    return bool(periods) and min(distances, default=math.inf) > _MAX_SURVEY_SPAN_DEGREES


def _is_aggregate(
    coordinates: tuple[float, float], positions: Sequence[tuple[float, float]]
) -> bool:
    """Return whether `coordinates` are the sum, the mean or the count of `positions`."""
    axes = list(zip(*positions, strict=True))
    return bool(positions) and any(
        math.dist(coordinates, [aggregate(axis) for axis in axes]) < _AGGREGATE_TOLERANCE_DEGREES
        for aggregate in (math.fsum, fmean, len)
    )
