"""User-facing tables and messages for clock corrections and assigned times."""

from collections.abc import Mapping, Sequence
from datetime import timedelta

from app.domain.clocks.corrections import (
    ClockRange,
    ClockStatus,
    CorrectionSummary,
    TimeAssignment,
    TimedFile,
)
from app.domain.clocks.file_order import CameraFile
from app.domain.survey import from_epoch_seconds
from app.domain.text import format_count

RANGE_COLUMNS = ("First file", "Last file", "Photos", "The camera showed", "Correction")
FILE_COLUMNS = ("The camera showed", "Correction", "File")
ASSIGNMENT_COLUMNS = ("Time", "File")
_JUMP_TEXT = "clock jump"


def format_clock_offset(offset: timedelta) -> str:
    if not offset:
        return "none"
    days, remainder = divmod(abs(offset), timedelta(days=1))
    day_text = f"{format_count(days, 'day')} " if days else ""
    return f"{'-' if offset.days < 0 else '+'}{day_text}{remainder}"


def format_clock_status(status: ClockStatus) -> str:
    """Return the cell of the Clock correction column."""
    offsets = [offset for offset in status.offsets if offset]
    parts = []
    if len(offsets) > 1:
        parts.append(f"{len(offsets):,} corrections")
    elif offsets:
        scope = " for some files" if len(status.offsets) > 1 else ""
        parts.append(format_clock_offset(offsets[0]) + scope)
    if status.mistimed_count:
        parts.append(f"{_JUMP_TEXT} in {format_count(status.mistimed_count, 'photo')}")
    return "; ".join(parts) or "none"


def format_jump_warning(station: str, mistimed_count: int) -> str:
    """Return the warning for a deployment with `mistimed_count` images in a jump, or "" for 0."""
    if not mistimed_count:
        return ""
    return (
        f"The clock at {station} jumped, which leaves {format_count(mistimed_count, 'photo')} out "
        "of events and trap nights until it is corrected."
    )


def format_survey_jump_warning(mistimed_counts: Mapping[str, int]) -> str:
    """Return one warning for all the stations in `mistimed_counts`, or "" if it is empty."""
    names = [*mistimed_counts]
    subject = names[0] if len(names) == 1 else format_count(len(names), "station")
    return format_jump_warning(subject, sum(mistimed_counts.values()))


def format_range_row(clock_range: ClockRange) -> tuple[str, ...]:
    start, end = map(from_epoch_seconds, clock_range.camera_interval)
    return (
        clock_range.files[0].path,
        clock_range.files[-1].path,
        f"{len(clock_range.files):,}",
        f"{start} to {end}" if start != end else str(start),
        _format_state(clock_range.offset, clock_range.is_mistimed),
    )


def format_range_title(clock_range: ClockRange) -> str:
    state = _format_state(clock_range.offset, clock_range.is_mistimed)
    has_state = clock_range.offset or clock_range.is_mistimed
    return f"{format_file_range(clock_range.files)} ({state if has_state else 'not corrected'})"


def format_timed_file_row(item: TimedFile) -> tuple[str, str, str]:
    if item.file.camera_seconds is None:
        return "no date" if item.file.image_id else "failed", "", item.file.path
    return (
        str(from_epoch_seconds(item.file.camera_seconds)),
        _format_state(timedelta(seconds=item.offset or 0), item.is_mistimed),
        item.file.path,
    )


def _format_state(offset: timedelta, is_mistimed: bool) -> str:
    if not is_mistimed:
        return format_clock_offset(offset)
    return f"{format_clock_offset(offset)}; {_JUMP_TEXT}" if offset else _JUMP_TEXT


def format_file_range(files: Sequence[CameraFile]) -> str:
    if len(files) == 1:
        return files[0].path
    return f"{len(files):,} photos from {files[0].path} to {files[-1].path}"


def format_correction(summary: CorrectionSummary) -> str:
    offset, station = format_clock_offset(summary.offset), summary.station
    files = format_file_range(summary.files)
    if summary.is_whole_deployment and summary.offset:
        text = f"The camera's times at {station} are corrected by {offset}."
    elif summary.is_whole_deployment:
        text = f"{station} has its camera's own times."
    elif summary.offset:
        text = f"Corrected {files} by {offset}. The other times at {station} are unchanged."
    else:
        text = f"Restored the camera's own times for {files}."
    return f"{text} {format_jump_warning(station, summary.remaining_mistimed_count)}".strip()


def format_assignment_row(assignment: TimeAssignment) -> tuple[str, str]:
    absent_text = "no match" if assignment.is_from_name else "no date"
    return str(assignment.timestamp or absent_text), assignment.file.path


def format_match_count(assignments: Sequence[TimeAssignment]) -> str:
    match_count = sum(item.timestamp is not None for item in assignments)
    return f"This gives a time to {match_count:,} of {format_count(len(assignments), 'photo')}."


def format_assigned_times(assignments: Sequence[TimeAssignment], changed_count: int) -> str:
    photos = format_count(changed_count, "photo")
    if not any(item.timestamp for item in assignments):
        return f"Removed the time of {photos}."
    unmatched_count = len(assignments) - changed_count
    remainder = f" The pattern did not match {format_count(unmatched_count, 'name')}."
    return f"Gave a time to {photos}.{remainder if unmatched_count else ''}"
