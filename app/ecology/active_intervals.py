"""Splits deployment periods at their downtime and unscanned time, as Camtrap DP needs."""

from dataclasses import dataclass

import numpy as np

from app.ecology.analysis import Analysis
from app.ecology.effort import DeploymentPeriod, find_nearest_intervals


@dataclass(frozen=True)
class ActiveInterval:
    """A part of `period` without downtime: one deployment, as Camtrap DP has no downtime."""

    period: DeploymentPeriod
    coordinates: tuple[float, float] | None
    start: int  # epoch seconds
    end: int
    has_timestamp_issues: bool  # it has images outside its dates, or its camera's clock jumped


def split_at_downtime(analysis: Analysis) -> tuple[list[ActiveInterval], list[int]]:
    """Split the deployment periods of `analysis` at their downtime.

    Returns:
        The intervals, and by image id the index of the image's nearest interval in time among
        those of its camera (-1 if the image has no usable time or is filtered out).
    """
    effort = analysis.effort
    timestamps = analysis.snapshot.images["timestamp"]
    stations = {station.name: station for station in analysis.stations}
    period_indices = np.where(analysis.scope_mask, effort.period_indices, -1)
    deployment_ids = analysis.snapshot.images["deployment_id"]
    jumped_ids = np.unique(deployment_ids[analysis.timeline.mistimed_mask])
    interval_indices = np.full(len(timestamps), -1)
    active_intervals: list[ActiveInterval] = []
    for period_index, period in enumerate(map(analysis.clip_to_date_range, effort.periods)):
        image_ids = np.flatnonzero(period_indices == period_index)
        if period.station not in stations or not (period.active_intervals or len(image_ids)):
            continue
        # A camera that was never active still needs a row if it has images.
        intervals = period.active_intervals or ((period.interval[0], period.interval[0]),)
        nearest_indices, _ = find_nearest_intervals(
            [[interval] for interval in intervals], timestamps[image_ids]
        )
        interval_indices[image_ids] = len(active_intervals) + nearest_indices
        has_jump = bool(np.isin(deployment_ids[image_ids], jumped_ids).any())
        for index, (start, end) in enumerate(intervals):
            interval_image_ids = image_ids[nearest_indices == index]
            outside_mask = effort.outside_dates_mask[interval_image_ids]
            # An unknown set-up or retrieval time defaults to noon. Extend the interval to
            # the images that were taken earlier or later on that day.
            inside_timestamps = timestamps[interval_image_ids[~outside_mask]]
            active_intervals.append(
                ActiveInterval(
                    period=period,
                    coordinates=period.coordinates or stations[period.station].coordinates,
                    start=int(inside_timestamps.min(initial=start)),
                    end=int(inside_timestamps.max(initial=end)),
                    has_timestamp_issues=has_jump or bool(outside_mask.any()),
                )
            )
    return active_intervals, interval_indices.tolist()
