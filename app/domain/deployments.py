"""Deployments, and the results of assigning them to stations."""

from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from app.domain.clocks.corrections import ClockStatus


@dataclass(frozen=True)
class DeploymentSite:
    """The station of a deployment, and the camera name derived from its directory."""

    station: str
    camera: str
    serial_number: str = ""
    root_path: str = field(default="", compare=False)  # of the scan that created it


@dataclass(frozen=True)
class DeploymentSummary:
    """A deployment with its image statistics. The timestamps are corrected."""

    id: int
    station: str
    directory: Path
    clock_offset: timedelta
    image_count: int = 0
    undated_count: int = 0
    first_timestamp: datetime | None = None
    last_timestamp: datetime | None = None
    camera: str = ""
    serial_number: str = ""
    directories: tuple[Path, ...] = ()  # all the directories that it takes files from
    clock: ClockStatus = field(default_factory=ClockStatus)


@dataclass(frozen=True, kw_only=True)
class DeploymentRow:
    """A deployment joined with one field sheet row. Either of the two may be absent."""

    key: str  # "3" for deployment 3, "3.2" for its second season, "r5" for record 5 alone
    deployment_id: int | None = None
    record_id: int | None = None
    station: str
    camera: str = ""
    serial_number: str = ""
    coordinates: tuple[float, float] | None = None
    dates: tuple[date, date] | None = None
    downtime: tuple[tuple[date, date], ...] = ()
    covariates: frozendict[str, str] = frozendict()
    directories: tuple[Path, ...] = ()
    image_count: int = 0
    undated_count: int = 0
    failed_count: int = 0
    first_timestamp: datetime | None = None
    last_timestamp: datetime | None = None
    summary: DeploymentSummary | None = None  # the whole deployment


class DeploymentFile(NamedTuple):
    location_id: int
    image_id: int  # 0 for a failed file
    path: str  # relative to its scan root
    timestamp: datetime | None  # corrected
    is_mistimed: bool = False  # it is in a clock jump


class QuestionReason(StrEnum):
    """Why a scan kept two deployments apart. The catalogue stores the member names."""

    SERIAL_NUMBERS = "they were read from one folder, but their serial numbers differ"
    OVERLAP = "their folders agree, but their times overlap"
    SAME_PATH = "they were read from one folder, and nothing shows that they are one camera"
    SAME_NAME = "their folders have the same name, in different places"
    SAME_SERIAL_NUMBER = "they have the same serial number, but were read from different folders"


@dataclass(frozen=True)
class DeploymentQuestion:
    """Whether the new `deployment_id` is the same as the older `other_deployment_id`."""

    id: int
    deployment_id: int
    station: str
    other_deployment_id: int
    other_station: str
    reason: QuestionReason


@dataclass(frozen=True)
class StationAssignment:
    station: str
    deployment_count: int
