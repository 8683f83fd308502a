"""A person's answer for a burst, before it is stored as an observation."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum

from app.domain.records import BLANK, UNLABELED, ObservationDetails
from app.domain.text import make_name_key

MAX_COUNT = 2**16 - 1


class Flag(StrEnum):
    """The Boolean attributes of `ObservationDetails`."""

    STAR = "is_starred"
    SECOND_OPINION = "needs_second_opinion"


@dataclass(frozen=True)
class Answer:
    """States that `label` is, or is not, in the burst of `image_id`.

    `label` is a species name, a category, `BLANK` or `UNLABELED`. The last two have `is_present`
    False, and `UNLABELED` only adds its flags and notes to the burst.
    """

    image_id: int
    label: str
    is_present: bool = True
    details: ObservationDetails = field(default_factory=ObservationDetails)
    origin: str = ""  # such as "row 3 of answers.csv", for error messages
    model_probability: float | None = None  # see `BurstObservation`
    answered_at: datetime | None = None  # None for the current time

    def excludes(self, other: Answer) -> bool:
        """Return whether this answer denies what `other` states to be present."""
        return (
            not self.is_present
            and other.is_present
            and (self.label == BLANK or make_name_key(self.label) == make_name_key(other.label))
        )

    def format_origin(self) -> str:
        return f" ({self.origin})" if self.origin else ""

    def __str__(self) -> str:
        is_negation = not self.is_present and self.label not in (BLANK, UNLABELED)
        return f"not {self.label}" if is_negation else self.label


@dataclass(frozen=True)
class FileReference:
    """A file as a user's table names it. All but `path` may be empty."""

    path: str
    directory: str = ""
    station: str = ""
    sha256: str = ""
    root_name: str = ""  # the directory above `path`, as Timelapse names it
    # An interval [start, end) for each way to read the row's capture time. None if it has none.
    capture_intervals: tuple[tuple[datetime, datetime], ...] | None = None

    def matches_time(self, taken_at: datetime | None, tolerance: timedelta = timedelta()) -> bool:
        return taken_at is not None and any(
            start - tolerance <= taken_at < end + tolerance
            for start, end in self.capture_intervals or ()
        )


@dataclass(frozen=True)
class FileMatch:
    match_count: int
    image_id: int | None  # None unless there is one match, and it could be decoded
    rejected_time: datetime | None = None  # of an image that matches in all but its capture time


@dataclass
class AnswerSummary:
    """What a set of answers changed. The counts are of bursts, unless named otherwise."""

    burst_count: int = 0
    unchanged_count: int = 0  # already had these answers
    corrected_count: int = 0  # lost an earlier answer that a new one contradicts
    extended_count: int = 0  # gained a species beside an earlier one
    outranked_count: int = 0  # had a negative answer for one frame and a positive one for another
    empty_row_count: int = 0  # rows of a file that have no label
    video_row_count: int = 0  # rows of a file that answer for a video
    new_species: list[str] = field(default_factory=list)
    ignored_columns: list[str] = field(default_factory=list)  # of a file; they match no field
