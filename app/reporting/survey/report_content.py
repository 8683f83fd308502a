"""The content of the report, and the wording of its totals, method and omissions."""

import base64
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from typing import NamedTuple

import numpy as np

from app.domain.outcomes import ModelProvenance
from app.domain.survey import PUBLIC_PRECISION_DEGREES, NamedSeason
from app.domain.text import format_count
from app.ecology.analysis import Analysis
from app.ecology.coverage import MissingReason
from app.reporting import tables
from app.reporting.labels import format_independence
from app.reporting.outcomes import format_model_provenance
from app.reporting.survey.seasons import format_date_range
from app.reporting.survey.stations import find_active_dates
from detector.config.model import CATEGORIES

_DETECTION_TEXT = (
    "A detector finds animals, people and vehicles in each photo, and a photo with no box at the "
    "threshold is blank."
)
_CLASSIFIER_TEXT = (
    "Species are named by a few-shot classifier, which learns from labelled examples. A person's "
    "answer overrides the model."
)
_NO_CLASSIFIER_TEXT = "No classifier was used: species are named only by a person's answer."
_CONFIRMATION_TEXT = (
    "An event is confirmed if a person answered one of its bursts or checked one of its boxes, "
    "and otherwise unverified."
)
_EFFORT_TEXT = (
    "Trap nights are the days on which at least one of a station's cameras worked and its photos "
    "were scanned, less any downtime. RAI is the number of events in that time, per 100 trap "
    "nights."
)
_OCCUPANCY_TEXT = (
    "The fraction of surveyed stations with an event. A station whose count is NA is left out. "
    "The figure is not corrected for imperfect detection."
)
_ACTIVITY_TEXT = (
    "The curve is a von Mises kernel density of the events' start times, on the cameras' clocks. "
    "The sectors under it are the events of each hour."
)
_COMPLETENESS_TEXT = (
    "Unfound is estimated from the model's probabilities and from the bursts that a person "
    "checked. Unverified events may be wrong, and the estimate does not subtract them."
)
_UNREAD_EXPLANATIONS = {
    MissingReason.FAILED: "The file is damaged or empty",
    MissingReason.VIDEO: "Videos are not scanned",
    MissingReason.FORMAT: "That format is not scanned",
    MissingReason.UNLISTED: "The drive did not list its files",
    MissingReason.PENDING: "A scan did not finish, or the imported results omit the file",
}


class ReportImage(NamedTuple):
    jpeg_data: bytes
    station: str
    timestamp: datetime | None

    @property
    def data_url(self) -> str:
        return f"data:image/jpeg;base64,{base64.b64encode(self.jpeg_data).decode()}"

    @property
    def caption(self) -> str:
        return (
            f"{self.station}, {f'{self.timestamp:%Y-%m-%d %H:%M}' if self.timestamp else 'no date'}"
        )


@dataclass(frozen=True)
class ReportContent:
    analysis: Analysis
    title: str
    author: str
    is_exact: bool  # whether the coordinates are
    provenance: ModelProvenance
    scientific_names: Mapping[str, str]
    seasons: Sequence[NamedSeason]
    images: Mapping[str, Sequence[ReportImage]]  # by species
    # Confirmed photos that would otherwise have been in `images`.
    private_image_count: int
    unreadable_image_count: int
    unread_counts: Counter[MissingReason]  # in the whole project
    removed_directory_count: int

    @property
    def compared_seasons(self) -> list[NamedSeason]:
        """The seasons within the filter's dates, if there are several."""
        first_day, last_day = self.analysis.result_filter.date_range or (date.min, date.max)
        seasons = [
            season
            for season in self.seasons
            if first_day <= season.first_day and season.last_day <= last_day
        ]
        return seasons if len(seasons) > 1 else []


def iterate_totals(content: ReportContent) -> Iterator[tuple[str, str]]:
    """Yield the (heading, text) rows of the survey's dates, effort and media."""
    analysis, result_filter = content.analysis, content.analysis.result_filter
    if result_filter.date_range:
        yield "Period", format_date_range(result_filter.date_range, content.seasons)
    dates = find_active_dates(analysis.stations)
    yield (
        "Survey dates",
        (
            f"{dates[0]} to {dates[1]} ({format_count((dates[1] - dates[0]).days + 1, 'day')})"
            if dates
            else "No camera has dates in this period"
        ),
    )
    yield "Effort", tables.format_effort(analysis.stations)
    snapshot, scope_mask = analysis.snapshot, analysis.scope_mask
    burst_count = np.count_nonzero(np.bincount(snapshot.bursts.ids[scope_mask]))
    image_count = np.count_nonzero(scope_mask)
    yield (
        "Media",
        f"{format_count(int(image_count), 'photo')} in {format_count(int(burst_count), 'burst')}",
    )
    rows = np.flatnonzero(snapshot.get_visible_mask(result_filter.threshold))
    has_category = np.zeros((len(CATEGORIES), len(scope_mask)), np.bool_)
    has_category[snapshot.boxes["category"][rows], snapshot.boxes["image_id"][rows]] = True
    has_category &= scope_mask
    counts = [
        f"{np.count_nonzero(mask):,} with {'an' if category == 'animal' else 'a'} {category}"
        for category, mask in zip(CATEGORIES, has_category, strict=True)
    ]
    blank_count = image_count - np.count_nonzero(has_category.any(axis=0))
    yield "Photos", f"{', '.join(counts)}, {blank_count:,} blank"
    events = analysis.events
    yield (
        "Events",
        (
            f"{len(events.confirmed_mask):,}, of which {np.count_nonzero(events.confirmed_mask):,} "
            "confirmed by a person"
        ),
    )
    if (dateless_filter := replace(result_filter, date_range=None)).is_restrictive:
        yield "Filter", f"Limited to {dateless_filter}."
    precision = "exact" if content.is_exact else f"rounded to {PUBLIC_PRECISION_DEGREES}°"
    yield "Location", f"Coordinates are {precision}."


def list_method(content: ReportContent) -> list[tuple[str, str]]:
    """Return the (heading, text) paragraphs that say how each figure was derived."""
    naming_text = _CLASSIFIER_TEXT if content.provenance.classifier_names else _NO_CLASSIFIER_TEXT
    paragraphs = {
        "Model": format_model_provenance(content.provenance),
        "Identification": f"{_DETECTION_TEXT} {naming_text}",
        "Events": f"{format_independence(content.analysis.independence)} {_CONFIRMATION_TEXT}",
        "Effort": _EFFORT_TEXT,
        "Naive occupancy": _OCCUPANCY_TEXT,
        "Activity": _ACTIVITY_TEXT,
        "Completeness": _COMPLETENESS_TEXT if content.analysis.completeness else "",
    }
    return [(heading, text) for heading, text in paragraphs.items() if text]


def iterate_omissions(content: ReportContent) -> Iterator[tuple[str, str]]:
    """Yield the (what, why) rows of everything that the figures or the pages leave out."""
    analysis = content.analysis
    result_filter = analysis.result_filter
    is_partial = result_filter.date_range or result_filter.station
    for reason, explanation in _UNREAD_EXPLANATIONS.items():
        if count := content.unread_counts[reason]:
            yield (
                format_count(count, *reason.value)
                + (" in the whole project" if is_partial else ""),
                explanation,
            )
    excluded_mask = (analysis.snapshot.images["location_id"] > 0) & ~analysis.scope_mask
    excluded_mask &= ~(analysis.untimed_mask & analysis.dateless_scope_mask)
    for count, noun, explanation in (
        (len(analysis.undated_image_ids), "photo", "No date, so in no event"),
        (
            len(analysis.mistimed_image_ids),
            "photo",
            "In a clock jump that has not been corrected, so in no event",
        ),
        (
            int(np.count_nonzero(analysis.outside_effort_mask)),
            "event",
            "Counted, but in no RAI: the field sheet has no camera working then",
        ),
        (int(np.count_nonzero(excluded_mask)), "photo", "Outside this report's dates or station"),
        (content.removed_directory_count, "folder", "Removed from the survey by a person"),
        (
            content.private_image_count,
            "confirmed photo",
            "Counted, but not shown: it may show a person",
        ),
        (
            content.unreadable_image_count,
            "confirmed photo",
            "Counted, but not shown: the file could not be read",
        ),
    ):
        if count:
            yield format_count(count, noun), explanation
    if result_filter.is_reviewed:
        yield "Unverified events", "This report counts only what a person confirmed"
    if result_filter.label:
        yield "Other labels", "This report is limited to one"
    for station in analysis.stations:
        if note := tables.format_station_note(station):
            yield f"Effort at {station.name}", note
    if names := analysis.select_covariates(content.is_exact).withheld_names:
        yield f"Field sheet columns: {', '.join(names)}", "They may give a person or location away"
