"""Splitting and joining the dates and downtime of field sheet rows."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import date, datetime

from app.domain.survey import (
    DeploymentRecord,
    from_epoch_seconds,
    to_epoch_interval,
    to_epoch_seconds,
)
from app.ecology.intervals import subtract_intervals
from app.workflows.survey.deployment_table import get_interval
from app.workflows.survey.record_merging import merge_covariates


def holds_time(record: DeploymentRecord, time: datetime) -> bool:
    if not record.dates:
        return False
    start, end = get_interval(record)
    return start < to_epoch_seconds(time) < end


def split_record(
    record: DeploymentRecord, time: datetime
) -> tuple[DeploymentRecord, DeploymentRecord]:
    """Return the parts of `record` before and from `time`, which it must hold."""
    assert record.dates, f"the record of {record.station} has no dates"
    setup, retrieval = record.dates
    seconds = to_epoch_seconds(time)
    before, after = (to_epoch_seconds(date.min), seconds), (seconds, to_epoch_seconds(date.max))
    return (
        replace(record, dates=(setup, time), downtime=_subtract_from_downtime(record, [after])),
        replace(
            record, dates=(time, retrieval), downtime=_subtract_from_downtime(record, [before])
        ),
    )


def join_records(records: Sequence[DeploymentRecord], bridge_gaps: bool) -> list[DeploymentRecord]:
    """Join the `records` that overlap or touch. With `bridge_gaps`, a gap becomes downtime.

    Where joined records differ in coordinates or a covariate, the earliest in `records` is used.
    """
    groups: list[list[DeploymentRecord]] = []
    for record in sorted((record for record in records if record.dates), key=get_interval):
        if groups and (
            bridge_gaps
            or get_interval(record)[0] <= max(get_interval(other)[1] for other in groups[-1])
        ):
            groups[-1].append(record)
        else:
            groups.append([record])
    joined = []
    for group in groups or [[]]:
        members = [record for record in records if record in group or not record.dates]
        coordinates = next((record.coordinates for record in members if record.coordinates), None)
        joined.append(
            replace(
                _join_dates(group) if group else records[0],
                coordinates=coordinates,
                covariates=merge_covariates(members[::-1]),
            )
        )
    return joined


def _join_dates(records: Sequence[DeploymentRecord]) -> DeploymentRecord:
    """Join `records`, sorted by set-up. The result is down wherever none of them was working."""
    first, last = records[0], max(records, key=lambda record: get_interval(record)[1])
    assert first.dates, f"the first record of {first.station} has no dates"
    assert last.dates, f"the last record of {last.station} has no dates"
    working = [
        interval
        for record in records
        for interval in subtract_intervals(
            [get_interval(record)], [to_epoch_interval(*period) for period in record.downtime]
        )
    ]
    whole = get_interval(first)[0], get_interval(last)[1]
    downtime = {
        *(period for record in records for period in _subtract_from_downtime(record, working)),
        *_to_periods(subtract_intervals([whole], map(get_interval, records))),
    }
    return replace(
        first,
        dates=(first.dates[0], last.dates[1]),
        downtime=tuple(sorted(downtime, key=lambda period: to_epoch_interval(*period))),
    )


def _subtract_from_downtime(
    record: DeploymentRecord, intervals: Sequence[tuple[int, int]]
) -> tuple[tuple[date, date], ...]:
    """Return the downtime of `record` outside `intervals`. An untouched period keeps its form."""
    periods: list[tuple[date, date]] = []
    for period in record.downtime:
        interval = to_epoch_interval(*period)
        remainder = subtract_intervals([interval], intervals)
        periods += [period] if remainder == (interval,) else _to_periods(remainder)
    return tuple(periods)


def _to_periods(intervals: Iterable[tuple[int, int]]) -> list[tuple[date, date]]:
    return [(from_epoch_seconds(start), from_epoch_seconds(end)) for start, end in intervals]
