"""Return values of the project, annotation and export workflows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from app.domain.survey import ExportFormat


@dataclass(frozen=True)
class Edit:
    """A step of the undo history."""

    id: int
    title: str
    made_at: datetime
    image_count: int
    affects_species: bool
    affects_deployments: bool  # it changed stations, deployments or their files
    affects_answers: bool  # it changed the answers for bursts
    affects_model: bool  # it changed which model is current
    image_ids: Sequence[int] = ()  # loaded only when the edit is undone or redone


class RootMove(NamedTuple):
    old_path: str
    new_path: str


@dataclass(frozen=True)
class RelinkSummary:
    directory: Path
    moves: list[RootMove]  # empty if the images in `directory` were linked already


@dataclass(frozen=True)
class RestoreSummary:
    backup_date: str  # ISO 8601
    backup_directory: Path  # also receives the damaged catalogue


@dataclass(frozen=True)
class ImageImportSummary:
    image_ids: list[int]  # one per readable input file, so duplicates repeat an id
    errors: list[str]  # one message per unreadable input file


@dataclass(frozen=True)
class LabelImportSummary:
    added_count: int
    duplicate_count: int
    skipped_count: int  # crowd annotations, entries without a box, and model predictions
    private_count: int = 0  # images in which the file names a person


@dataclass(frozen=True)
class NegativeLabelSummary:
    image_count: int
    species: str | None  # None for the blank label
    is_removal: bool = False


@dataclass(frozen=True)
class ModelProvenance:
    detector_thresholds: dict[str, float]  # model name -> score threshold applied to its boxes
    classifier_names: list[str]
    titles: Mapping[str, str] = frozendict()  # model name -> its name in the window, if it has one


@dataclass(frozen=True)
class AnnotationExportSummary:
    output_path: Path
    box_count: int


@dataclass(kw_only=True)
class ExportSummary:
    """What a results export wrote and omitted. Fields that do not apply keep their defaults."""

    file_format: ExportFormat
    output_path: Path
    threshold: float | None  # overrides each model's score threshold
    exact_coordinates: bool
    item_count: int = 0  # events for camtrapR, stations for GeoJSON, images for the other formats
    # Images that the format cannot hold: undated or failed (Camtrap DP), undated (camtrapR),
    # replaced by a later file at the same path (MegaDetector), or unreadable (copies, report).
    skipped_count: int = 0
    private_count: int = 0  # copies: images omitted because they may contain a person
    base_directory: str = ""  # MegaDetector: what the exported paths are relative to
    species_without_scientific_name: Sequence[str] = ()  # Camtrap DP
    redacted_count: int = 0  # Camtrap DP: observations with withheld text
    withheld_covariates: Sequence[str] = ()  # those that could defeat the rounding of coordinates
