"""Boxes, results and other records passed between the catalogue, file formats and front ends."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from pathlib import Path

from detector.config.model import AR_FSOD, CATEGORIES, OREFSDET

ANIMAL, PERSON, VEHICLE = CATEGORIES
BLANK = "blank"  # the label of a burst that shows nothing
UNLABELED = ""  # the label of an observation that only holds flags or notes, and answers nothing
DETECTOR_TITLES = {AR_FSOD: "Accurate", OREFSDET: "Fast"}
SAME_OBJECT_IOU_THRESHOLD = 0.5


class Status(StrEnum):
    DETECTED = "detected"
    BLANK = "blank"
    FAILED = "failed"


class SkipReason(StrEnum):
    """Why a scan skipped a path, by decreasing severity. The catalogue stores the member names."""

    UNLISTED = "the folder could not be listed"
    FORMAT = "photos in this format are not read"
    VIDEO = "videos are not scanned"
    NO_PHOTO = "it is not a photo"
    PROJECT = "it is a RareCam project"
    EXPORT = "it is an export from RareCam"
    LOOP = "it is a link to a folder that was scanned"
    LITTER = "it is hidden, or belongs to the system"


@dataclass(frozen=True)
class Box:
    """A bounding box in pixels of the EXIF-oriented image, with the origin at the top left."""

    x: float
    y: float
    width: float
    height: float

    @classmethod
    def from_corners(cls, x1: float, y1: float, x2: float, y2: float) -> Box:
        return cls(min(x1, x2), min(y1, y2), abs(x2 - x1), abs(y2 - y1))

    @property
    def xywh(self) -> tuple[float, float, float, float]:
        return self.x, self.y, self.width, self.height

    @property
    def corners(self) -> tuple[float, float, float, float]:
        return self.x, self.y, self.x + self.width, self.y + self.height

    def compute_iou(self, other: Box) -> float:
        translated = Box(self.x - other.x, self.y - other.y, self.width, self.height)
        intersection = translated.clip_to_size(other.width, other.height)
        area = intersection.width * intersection.height
        return area / (self.width * self.height + other.width * other.height - area)

    def is_same_object(self, other: Box) -> bool:
        return self.compute_iou(other) >= SAME_OBJECT_IOU_THRESHOLD

    def find_same_object(self, candidates: Sequence[Box]) -> int | None:
        """Return the index of the highest-IoU box of `candidates` on the same object, or None."""
        indices = (index for index, box in enumerate(candidates) if box.is_same_object(self))
        return max(indices, key=lambda index: candidates[index].compute_iou(self), default=None)

    def scale_coordinates(self, x_factor: float, y_factor: float) -> Box:
        return Box(
            self.x * x_factor, self.y * y_factor, self.width * x_factor, self.height * y_factor
        )

    def add_margin(self, fraction: float) -> Box:
        """Return the box expanded on every side by `fraction` of its width or height."""
        dx, dy = fraction * self.width, fraction * self.height
        return Box(self.x - dx, self.y - dy, self.width + 2 * dx, self.height + 2 * dy)

    def clip_to_size(self, width: float, height: float) -> Box:
        edges = zip(self.corners, (width, height, width, height), strict=True)
        return Box.from_corners(*(min(max(edge, 0), limit) for edge, limit in edges))


@dataclass(frozen=True)
class NegativeLabels:
    """The user's labels that an image is blank, or does not contain the given species."""

    is_blank: bool = False
    species: tuple[str, ...] = ()


@dataclass(frozen=True)
class ObservationDetails:
    """The optional fields of an answer. Text is kept as the user wrote it."""

    count: int | None = None
    sex: str = ""
    life_stage: str = ""
    behaviour: str = ""
    individual: str = ""
    notes: str = ""
    reviewer: str = ""
    is_starred: bool = False
    needs_second_opinion: bool = False
    field_values: frozendict[str, str] = frozendict()  # by the name of a project-defined field

    @property
    def has_remarks(self) -> bool:
        """Whether there is a flag or a note, which must outlive the observation's label."""
        return self.is_starred or self.needs_second_opinion or bool(self.notes)


@dataclass(frozen=True)
class Observation:
    """The user's answer for a burst. `label` is a species, a category, `BLANK` or `UNLABELED`."""

    id: int
    label: str
    is_present: bool  # False for a blank, for `not LABEL` and for `UNLABELED`
    details: ObservationDetails
    image_id: int = 0  # the frame on which it is stored
    answered_at: datetime | None = None  # naive if the reviewer's offset from UTC is unknown


@dataclass(frozen=True)
class ResultBox:
    """A labelled box of an `ImageResult`: a detection, or the user's annotation if reviewed."""

    box: Box
    label: str
    score: float
    nearest_species: str | None
    species_score: float | None
    image_id: int = 0
    # An annotation has a `decision_id`, and also a `detection_id` if it came from a detection.
    decision_id: int | None = None
    detection_id: int | None = None
    classifier_model_id: int | None = None
    # An annotation (such as a rejection) or a blank label supersedes this detection.
    is_overridden: bool = False
    # The user confirmed the box only as an animal. `label` comes from a model or an observation.
    has_unverified_label: bool = False
    # The user has seen `label` in this burst, which does not confirm the box.
    is_answered: bool = False

    @property
    def is_reviewed(self) -> bool:
        """Whether the box is the user's annotation."""
        return self.decision_id is not None

    @property
    def is_confirmed(self) -> bool:
        """Whether both the box and its label are the user's."""
        return self.decision_id is not None and not self.has_unverified_label

    @property
    def is_unverified(self) -> bool:
        """Whether `label` is stated by nothing but a model."""
        return not (self.is_confirmed or self.is_answered)


@dataclass(frozen=True)
class ImageResult:
    location_id: int
    root_path: str
    relative_path: str
    station: str
    timestamp: datetime | None
    sha256: str | None
    width: int | None
    height: int | None
    failure: str | None
    model_name: str | None
    detector_model_id: int | None
    may_hold_person: bool
    boxes: tuple[ResultBox, ...]
    negative_labels: NegativeLabels = NegativeLabels()
    has_rejections: bool = False
    image_id: int = 0
    # The answers given on this frame of its burst: of what is present, and of what is not.
    observations: tuple[Observation, ...] = ()
    negative_observations: tuple[Observation, ...] = ()

    @property
    def path(self) -> Path:
        return Path(self.root_path, self.relative_path)

    @property
    def status(self) -> Status:
        if self.failure is not None:
            return Status.FAILED
        return Status.DETECTED if self.boxes or self.observations else Status.BLANK

    @property
    def is_confirmed_blank(self) -> bool:
        return self.status is Status.BLANK and (
            self.negative_labels.is_blank or self.has_rejections
        )

    def normalize_box(self, box: Box) -> list[float]:
        """Return `box` as [x, y, width, height] in fractions of the image, to five decimals."""
        x, y, width, height = (
            box.scale_coordinates(1 / (self.width or 1), 1 / (self.height or 1))
            .clip_to_size(1, 1)
            .xywh
        )
        return [round(float(value), 5) for value in (x, y, max(width, 1e-5), max(height, 1e-5))]


@dataclass(frozen=True)
class UnscannedFile:
    root_path: str
    relative_path: str
    has_failed: bool
    reason: str

    @property
    def path(self) -> str:
        return os.path.normpath(os.path.join(self.root_path, self.relative_path))


@dataclass(frozen=True)
class ExampleImage:
    image_id: int
    name: str
    path: Path
    width: int
    height: int
    taken_at: datetime | None
    box_count: int
    negative_labels: NegativeLabels


@dataclass(frozen=True)
class SpeciesCount:
    id: int
    name: str
    scientific_name: str
    box_count: int


@dataclass(frozen=True)
class SpeciesReport:
    name: str
    assessment: str
    advice: tuple[str, ...]


@dataclass(frozen=True)
class ModelInfo:
    id: int | None  # None for the base model
    name: str
    created_at: datetime | None
    species: tuple[str, ...]
    reports: tuple[SpeciesReport, ...]
    is_current: bool
