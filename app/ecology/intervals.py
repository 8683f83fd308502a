"""Arithmetic on half-open intervals [start, end) of epoch seconds."""

from bisect import bisect_right
from collections.abc import Iterable
from operator import itemgetter

from app.domain.survey import SECONDS_PER_DAY

type Interval = tuple[int, int]


def merge_intervals(intervals: Iterable[Interval]) -> tuple[Interval, ...]:
    """Return the union of `intervals` as sorted, disjoint, non-empty intervals."""
    merged: list[Interval] = []
    for start, end in sorted(intervals):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        elif start < end:
            merged.append((start, end))
    return tuple(merged)


def subtract_intervals(
    intervals: Iterable[Interval], gaps: Iterable[Interval]
) -> tuple[Interval, ...]:
    """Return the non-empty parts of `intervals` that lie outside all `gaps`."""
    gaps = merge_intervals(gaps)
    parts = []
    for start, end in intervals:
        index = bisect_right(gaps, start, key=itemgetter(1))
        while index < len(gaps) and gaps[index][0] < end:
            parts.append((start, gaps[index][0]))
            start = gaps[index][1]
            index += 1
        parts.append((start, end))
    return tuple((start, end) for start, end in parts if start < end)


def count_days(intervals: Iterable[Interval]) -> float:
    """Return the length of the union of `intervals`, in days."""
    return sum(end - start for start, end in merge_intervals(intervals)) / SECONDS_PER_DAY
