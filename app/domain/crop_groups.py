"""Groups of detection crops that the user reviews together."""

from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto
from pathlib import Path

from app.domain.filters import IntArray
from app.domain.records import Box, ResultBox


class CropGroupKind(Enum):
    ALL = auto()
    OUTLIERS = auto()  # crops that belong to no cluster
    REPEAT = auto()
    CLUSTER = auto()
    SIMILAR = auto()  # the result of a similarity search


@dataclass(frozen=True)
class Crop:
    """A detection, or the annotation that overrides it, with the station and time of its image."""

    box: ResultBox
    station: str
    timestamp: datetime | None


@dataclass(frozen=True)
class CropClusters:
    """The N detections that belong to a cluster."""

    detection_ids: IntArray  # (N,)
    cluster_indices: IntArray  # (N,)


@dataclass(frozen=True)
class RepeatGroup:
    """Similar-looking detections that recur at the same image coordinates in one deployment."""

    station: str
    detection_ids: IntArray  # by descending score
    dismissed_count: int


@dataclass(frozen=True)
class RepeatSummary:
    """A repeat group with its 1-based `number` and the location of its top-scoring detection."""

    number: int
    group: RepeatGroup
    box: Box
    image_path: Path


@dataclass(frozen=True)
class CropGroup:
    kind: CropGroupKind
    detection_ids: IntArray
    cover_box: ResultBox | None = None  # shown as the group's thumbnail
    cluster_number: int = 0  # 1-based; set only for `CLUSTER`
    species: str = ""  # the label of most crops of a `CLUSTER`, if that is a species
    repeat: RepeatGroup | None = None  # set only for `REPEAT`
