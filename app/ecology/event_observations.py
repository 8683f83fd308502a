"""Assigns the user's observations to the independent events of an `Analysis`."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from app.domain.records import Observation
from app.ecology.analysis import Analysis


def group_by_event(
    analysis: Analysis, observations: Sequence[Observation]
) -> dict[int, list[Observation]]:
    """Return `observations` by event index.

    A positive one belongs to the event of its label. Any other belongs to every event of its burst
    if it has flags or notes, and else to none.
    """
    events, burst_ids = analysis.events, analysis.snapshot.bursts.ids
    by_burst = defaultdict(list)
    for item in observations:
        if (item.is_present or item.details.has_remarks) and item.image_id < len(burst_ids):
            by_burst[int(burst_ids[item.image_id])].append(item)
    rows = np.flatnonzero(np.isin(burst_ids[events.record_image_ids], list(by_burst)))
    by_event: dict[int, dict[int, Observation]] = defaultdict(dict)
    for image_id, index in zip(
        events.record_image_ids[rows].tolist(),
        events.record_event_indices[rows].tolist(),
        strict=True,
    ):
        label = analysis.labels[events.label_codes[index]]
        for item in by_burst[int(burst_ids[image_id])]:
            is_record = (item.image_id, item.label) == (image_id, label)
            if not item.is_present or (
                is_record and analysis.result_filter.matches_observation(item)
            ):
                by_event[index][item.id] = item
    return {index: list(items.values()) for index, items in by_event.items()}


def select_peak_observations(observations: Sequence[Observation]) -> list[Observation]:
    """Return those of one event's `observations` that describe its largest stated group.

    They are on one frame, so they are different animals. Other bursts may show the same ones again.
    """
    by_image = defaultdict(list)
    for item in observations:
        if item.is_present:
            by_image[item.image_id].append(item)
    return max(
        by_image.values(),
        key=lambda items: (
            sum(item.details.count or 0 for item in items),
            sum(bool(item.details.sex) + bool(item.details.life_stage) for item in items),
        ),
        default=[],
    )
