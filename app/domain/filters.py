"""Criteria for filtering and sorting results. `catalogue.index.filtering` evaluates them."""

from dataclasses import dataclass
from datetime import date
from enum import StrEnum, auto

import numpy as np
from numpy.typing import NDArray

from app.domain.records import ANIMAL, ImageResult, Observation, ResultBox, Status

IntArray = NDArray[np.int64]
BoolArray = NDArray[np.bool_]

# The index omits the many unembedded boxes below this score. Only an export can request them.
MIN_SCORE_THRESHOLD = 0.05
# The sentinel timestamp of an image that has no capture time.
UNDATED = 2**40


class SortOrder(StrEnum):
    FILE = auto()
    SCORE = auto()
    UNCERTAINTY = auto()
    TIME = auto()


@dataclass(frozen=True, eq=False)
class ImageSubset:
    title: str
    image_ids: IntArray


@dataclass(frozen=True)
class ResultFilter:
    """Matches the images with a box that meets every condition, or with no box for blanks."""

    status: Status | None = None
    label: str | None = None
    threshold: float | None = None  # overrides the score threshold of each box's model
    min_score: float = 0.0
    station: str | None = None
    date_range: tuple[date, date] | None = None
    is_reviewed: bool | None = None
    order: SortOrder = SortOrder.FILE
    subset: ImageSubset | None = None

    @property
    def is_restrictive(self) -> bool:
        return self != ResultFilter(threshold=self.threshold, order=self.order)

    def matches_label_and_score(self, box: ResultBox) -> bool:
        """Test `box` against `label` and `min_score`, comparing in float32 as the index does."""
        return self.label in (None, box.label) and bool(
            np.float32(box.score) >= np.float32(self.min_score)
        )

    def matches_box(self, box: ResultBox) -> bool:
        """Test one `box` against the conditions that `filtering.match_boxes` tests on arrays."""
        if self.is_reviewed and box.has_unverified_label:
            return self.label in (None, ANIMAL)
        has_state = box.is_confirmed if self.is_reviewed else box.is_unverified
        return (self.is_reviewed is None or has_state) and self.matches_label_and_score(box)

    def matches_observation(self, observation: Observation) -> bool:
        return self.is_reviewed is not False and self.label in (None, observation.label)

    def get_box_label(self, box: ResultBox) -> str:
        """Return the label of `box`, or only its confirmed part if this filter asks for that."""
        return ANIMAL if self.is_reviewed and box.has_unverified_label else box.label

    def list_labels(self, result: ImageResult) -> list[str]:
        """Return the distinct labels of the boxes and observations of `result` that match."""
        labels = [self.get_box_label(box) for box in result.boxes if self.matches_box(box)]
        labels += [item.label for item in result.observations if self.matches_observation(item)]
        return list(dict.fromkeys(labels))

    def __str__(self) -> str:
        # Export markers store this text. If it changes, earlier exports cannot be overwritten.
        start_date, end_date = self.date_range or (date.min, date.max)
        clauses = (
            self.label or (self.status and f"{self.status} photos"),
            self.is_reviewed is True and "what a person checked",
            self.is_reviewed is False and "what nobody has checked",
            self.min_score and f"scores from {self.min_score:g}",
            self.station and f"station {self.station}",
            start_date != date.min and f"from {start_date}",
            end_date != date.max and f"to {end_date}",
            self.subset and f"“{self.subset.title}”",
        )
        return ", ".join(str(clause) for clause in clauses if clause)
