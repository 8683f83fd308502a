"""Formats an `Analysis` as abundance tables and the notes that accompany them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from app.domain.text import format_count
from app.ecology.abundance import Abundance, compute_naive_occupancy
from app.ecology.analysis import Analysis, StationEffort
from app.ecology.coverage import MissingReason
from app.reporting.labels import format_label
from app.reporting.review import COMPLETENESS_NOTE, UNFOUND_HEADER, format_unfound
from detector.config.model import CATEGORIES

ABUNDANCE_COLUMNS = ("Events", "RAI (per 100 trap nights)", "Confirmed", "Maximum group size")
OCCUPANCY_HEADER = "Naive occupancy"
LABEL_COLUMNS = ("Label", *ABUNDANCE_COLUMNS, "Unverified", UNFOUND_HEADER, OCCUPANCY_HEADER)
STATION_COLUMNS = ("Station", "Trap nights", *ABUNDANCE_COLUMNS, "Note")
NOT_AVAILABLE = "NA"
MAX_LISTED_STATIONS = 3
_ESTIMATE_SIGN = "\u2248"


class Table(NamedTuple):
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]

    def select_columns(self, indices: Sequence[int]) -> Table:
        columns, *rows = ([row[index] for index in indices] for row in (self.columns, *self.rows))
        return Table(columns, rows)


@dataclass(frozen=True)
class Summary:
    label_rows: list[tuple[str, ...]]  # under `LABEL_COLUMNS`
    # Under `STATION_COLUMNS`, keyed by unformatted label in the order of `label_rows`.
    station_rows: dict[str, list[tuple[str, ...]]]
    effort: str
    warnings: list[str]
    # For the images outside the field sheet's dates, the undated ones, and those in a clock jump.
    # Each is "" if there are none.
    date_warnings: tuple[str, ...]


def list_reported_totals(analysis: Analysis) -> list[Abundance]:
    """Return the totals of every species in `analysis`, and of every category that was seen."""
    return [
        total
        for total in analysis.compute_overall_abundance()
        if total.event_count or total.untimed_count or total.label not in CATEGORIES
    ]


def summarize_analysis(analysis: Analysis) -> Summary:
    totals = list_reported_totals(analysis)
    stations = analysis.stations
    abundances = {total.label: analysis.compute_station_abundance(total.label) for total in totals}
    notes = list(map(format_station_note, stations))
    return Summary(
        label_rows=[
            (
                format_label(total.label),
                *format_abundance(total),
                f"{total.event_count - total.confirmed_count:,}" if total.event_count else "",
                format_unfound(analysis.completeness.get(total.label)),
                format_occupancy(abundances[total.label]),
            )
            for total in totals
        ],
        station_rows={
            label: list(map(_format_station_row, rows, notes, strict=True))
            for label, rows in abundances.items()
        },
        effort=f"{format_effort(stations)}.",
        warnings=[
            *list_effort_warnings(analysis),
            *([COMPLETENESS_NOTE] if analysis.completeness else []),
        ],
        date_warnings=tuple(
            f"{format_count(len(image_ids), 'photo')} {problem}" if len(image_ids) else ""
            for image_ids, problem in (
                (analysis.outside_dates_image_ids, "outside the sheet's dates (counted)"),
                (analysis.undated_image_ids, "with no date (in no event)"),
                (analysis.mistimed_image_ids, "in a clock jump (in no event)"),
            )
        ),
    )


def format_trap_nights(stations: Sequence[StationEffort]) -> str:
    return _format_estimate(
        f"{sum(station.trap_nights for station in stations):,.1f}",
        any(station.is_estimate for station in stations),
    )


def format_effort(stations: Sequence[StationEffort]) -> str:
    surveyed_count = sum(station.trap_nights > 0 for station in stations)
    text = format_count(len(stations), "station")
    if surveyed_count < len(stations):
        text = f"{surveyed_count:,} of {text}"
    return f"{format_trap_nights(stations)} trap nights at {text}"


def format_occupancy(station_abundances: Sequence[Abundance]) -> str:
    occupancy = compute_naive_occupancy(station_abundances)
    if occupancy.fraction is None:
        return NOT_AVAILABLE
    return (
        f"{occupancy.fraction:.2f} ({occupancy.occupied_count:,} of {occupancy.surveyed_count:,})"
    )


def format_station_note(station: StationEffort) -> str:
    """Return why some or all of the time at `station` is NA, or "" if none is."""
    reasons = [
        format_count(station.missing_counts[reason], *reason.value)
        for reason in MissingReason
        if station.missing_counts[reason]
    ]
    empty_periods = [
        period for period in station.periods if not period.has_images and period.unscanned_intervals
    ]
    if empty_periods and station.unscanned_nights and (station.trap_nights or not reasons):
        rows = format_count(len(empty_periods), "row")
        reasons.append(f"no scanned photo within the dates of {rows} of the field sheet")
    if not station.trap_nights:
        fallback = "no camera worked then" if station.periods else "no scanned photo"
        return f"No trap nights: {', '.join(reasons) or fallback}"
    if station.unscanned_nights >= 0.05:
        return f"{station.unscanned_nights:,.1f} nights left out: {', '.join(reasons)}"
    return f"Left out: {', '.join(reasons)}" if reasons else ""


def format_untimed_note(abundance: Abundance) -> str:
    if not abundance.is_unknown or not abundance.untimed_count:
        return ""
    return f"Seen only in {format_count(abundance.untimed_count, 'photo')} with no usable time"


def _format_outside_effort_note(event_count: int) -> str:
    text = f"{format_count(event_count, 'event')} outside the trap nights (in no RAI)"
    return text if event_count else ""


def _format_estimate(text: str, is_estimate: bool) -> str:
    return f"{_ESTIMATE_SIGN}{text}" if is_estimate else text


def _format_station_row(abundance: Abundance, note: str) -> tuple[str, ...]:
    trap_nights = _format_estimate(f"{abundance.trap_nights:,.1f}", abundance.is_estimate)
    outside_note = _format_outside_effort_note(abundance.outside_effort_count)
    return (
        str(abundance.station),
        trap_nights if abundance.trap_nights else NOT_AVAILABLE,
        *format_abundance(abundance),
        ". ".join(filter(None, (note, format_untimed_note(abundance), outside_note))),
    )


def format_abundance(abundance: Abundance) -> tuple[str, ...]:
    if abundance.is_unknown:
        photos = f" ({format_count(abundance.untimed_count, 'photo')})"
        return NOT_AVAILABLE + (photos if abundance.untimed_count else ""), NOT_AVAILABLE, "", ""
    rai = abundance.relative_abundance_index
    return (
        f"{abundance.event_count:,}",
        "" if rai is None else _format_estimate(f"{rai:,.2f}", abundance.is_estimate),
        f"{abundance.confirmed_count:,}" if abundance.event_count else "",
        str(abundance.max_group_size or ""),
    )


def list_effort_warnings(analysis: Analysis) -> list[str]:
    note = _format_outside_effort_note(int(analysis.outside_effort_mask.sum()))
    return [*_iter_effort_warnings(analysis.stations), *([f"{note}."] if note else [])]


def _iter_effort_warnings(stations: Sequence[StationEffort]) -> Iterator[str]:
    if estimated_count := sum(station.is_estimate for station in stations):
        yield (
            f"{_ESTIMATE_SIGN} marks an estimate from the first and last photo of a season, at "
            f"{format_count(estimated_count, 'station')} with no dates for it in a field sheet."
        )
    entries = [
        f"{station.name} ({note[0].lower()}{note[1:]})"
        for station in stations
        if (note := format_station_note(station))
    ]
    if entries:
        other_count = len(entries) - MAX_LISTED_STATIONS
        others = f", and {format_count(other_count, 'other station')}" if other_count > 0 else ""
        yield (
            f"Time without scanned, dated photos is {NOT_AVAILABLE}, and counts in no RAI: "
            f"{', '.join(entries[:MAX_LISTED_STATIONS])}{others}."
        )
