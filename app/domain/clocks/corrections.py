"""Ranges of files that share a clock, and the state of a deployment's clock."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from app.domain.clocks.file_order import CameraFile


class TimedFile(NamedTuple):
    file: CameraFile
    seconds: int | None  # corrected; None if it is undated or failed
    is_mistimed: bool  # it is in a clock jump

    @property
    def offset(self) -> int | None:
        """The correction in seconds, or None if the file has no camera time."""
        camera_seconds = self.file.camera_seconds
        return (
            None
            if camera_seconds is None or self.seconds is None
            else self.seconds - camera_seconds
        )


@dataclass(frozen=True, eq=False)
class ClockRange:
    """Consecutive files whose clock ran without a jump, and which have one correction."""

    files: tuple[CameraFile, ...]
    start_index: int  # of the first file, among all the deployment's files
    stop_index: int  # after the last
    camera_interval: tuple[int, int]  # the earliest and latest uncorrected time
    offset: timedelta
    is_mistimed: bool


@dataclass(frozen=True)
class ClockStatus:
    offsets: tuple[timedelta, ...] = ()  # the distinct corrections of the files, 0 included
    mistimed_count: int = 0


@dataclass(frozen=True)
class CorrectionSummary:
    station: str
    offset: timedelta
    files: tuple[CameraFile, ...]
    is_whole_deployment: bool
    remaining_mistimed_count: int


class TimeAssignment(NamedTuple):
    """The time that an undated image would get. None means that it would have none."""

    deployment_id: int
    file: CameraFile
    timestamp: datetime | None
    is_from_name: bool
