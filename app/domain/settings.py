"""The analysis settings that are saved with a project."""

from dataclasses import dataclass, field

from app.domain.survey import MAX_INTERVAL_MINUTES, IndependenceInterval
from app.errors import UserError


@dataclass(frozen=True)
class ProjectSettings:
    independence: IndependenceInterval = field(default_factory=IndependenceInterval)
    threshold: float | None = None  # overrides the score threshold of each model

    def __post_init__(self) -> None:
        if not 0 <= self.independence.minutes <= MAX_INTERVAL_MINUTES:
            raise UserError(
                f"The independence interval {self.independence.minutes} is out of range. Give 0 "
                f"to {MAX_INTERVAL_MINUTES:,} minutes."
            )
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise UserError(f"The threshold {self.threshold} is out of range. Give 0 to 1.")
