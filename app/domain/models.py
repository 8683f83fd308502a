"""Values that describe models, and the results of training, activating and inspecting them."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from app.domain.records import Box, ResultBox, SpeciesReport
from app.domain.review.completeness import Completeness
from detector.config.inference import Precision


class ModelIdentity(NamedTuple):
    """The columns under which a model is registered. `digest` is the unique key."""

    digest: str
    name: str
    architecture: str
    threshold: float
    file: str | None = None  # None for a base model or an external detector


class OutputSpecies(NamedTuple):
    name: str
    key: str
    id: int
    scientific_name: str


class SupportBox(NamedTuple):
    """The labeled box that a support of a species classifier was computed from."""

    image_id: int
    box: Box


@dataclass(frozen=True, kw_only=True)
class ReclassificationSummary:
    image_count: int = 0
    is_cancelled: bool = False
    has_scan_roots: bool = True


@dataclass(frozen=True)
class ModelImportSummary:
    species_count: int
    reclassification: ReclassificationSummary


@dataclass(frozen=True, kw_only=True)
class CropEmbeddingSummary:
    """The outcome of the stage that embeds each burst's crops. The counts are of bursts."""

    embedded_count: int = 0
    failed_count: int = 0  # their files could not be read, or `network_error` occurred
    network_error: str = ""  # why the embedder's weights could not be downloaded
    disconnected_root: Path | None = None  # a scan root that became unreadable meanwhile
    has_outdated_model: bool = False  # the current model has never been fitted to a survey
    has_outgrown_fit: bool = False  # earlier cards keep names from a fit to a small survey


class UpgradeOffer(NamedTuple):
    burst_count: int  # of the bursts that have no crop embedding
    has_outdated_model: bool


class LookalikeGroup(NamedTuple):
    """Similar unnamed animals, each from another burst, that a model nearly takes for `species`."""

    species: str
    boxes: list[ResultBox]
    paths: list[Path]  # of each box's image


@dataclass(frozen=True)
class SurveyStatus:
    """What the training report says about the survey as it now is."""

    completeness: dict[str, Completeness] = field(default_factory=dict)  # by species name
    lookalikes: list[LookalikeGroup] = field(default_factory=list)
    upgrade_offer: UpgradeOffer | None = None


class NameChanges(NamedTuple):
    """How many bursts have a species' name after training, and how many gained and lost it."""

    burst_count: int
    gained_count: int
    lost_count: int


@dataclass(frozen=True)
class TrainingSummary:
    box_count: int
    species_count: int
    reports: list[SpeciesReport]
    reclassification: ReclassificationSummary
    # Why the examples could not be given to the larger network, if its download failed.
    network_error: str = ""


@dataclass(frozen=True)
class UpgradeSummary:
    crops: CropEmbeddingSummary
    training: TrainingSummary | None  # None if the project has no species to name yet
    remaining_count: int  # of the bursts that still have no crop embedding


@dataclass(frozen=True, kw_only=True)
class SpeciesAssessment:
    name: str
    box_count: int
    burst_count: int
    evaluated_count: int  # 0 if there were too few bursts to cross-validate
    correct_count: int
    confused_species: tuple[str, ...]  # most frequent first
    is_often_unidentified: bool
    is_often_missed: bool
    needs_more_bursts: bool
    is_day_only: bool
    is_night_only: bool


@dataclass(frozen=True)
class ExplanationSummary:
    label: str
    score: float
    is_below_threshold: bool


@dataclass(frozen=True, kw_only=True)
class Diagnostics:
    base_model_error: str | None
    missing_weight_sizes: list[int]  # in bytes, of each network that is not on this computer
    device: str
    precision: Precision
    cpu_reason: str  # empty on a GPU
    platform: str
    core_count: int
    versions: dict[str, str | None]  # of rarecam, python, torch and cuda
    library_versions: dict[str, str | None]  # None for a library that is not installed
    log_path: Path

    @property
    def is_backbone_downloaded(self) -> bool:
        return not self.missing_weight_sizes
