"""The group size of a burst: as its observations state it, and as the model suggests it."""

from collections import Counter
from collections.abc import Iterable

from app.domain.records import ANIMAL, ImageResult, Observation


def sum_counts(observations: Iterable[Observation], label: str) -> int | None:
    """Return the group size of `label` that one burst's `observations` state, or None.

    As in the index, counts add up within a frame, and the highest frame decides.
    """
    counts: Counter[int] = Counter()
    for item in observations:
        if item.is_present and item.label == label:
            counts[item.image_id] += item.details.count or 0
    return max(counts.values(), default=0) or None


def suggest_count(results: Iterable[ImageResult], label: str) -> int | None:
    """Return the most boxes of `label` in one of a burst's `results`, or None if there is none."""
    counts = (sum(box.label == label for box in result.boxes) for result in results)
    return max(counts, default=0) or None


def suggest_label(results: Iterable[ImageResult], preferred_label: str | None) -> str | None:
    """Return `preferred_label` if a box of `results` has it, or else the best box's label.

    A named box is better than an unidentified animal. Without a box, return None.
    """
    box = max(
        (box for result in results for box in result.boxes),
        key=lambda box: (box.label == preferred_label, box.label != ANIMAL, box.score),
        default=None,
    )
    return box.label if box else None
