"""Survey metadata (deployments, event independence, export options) and time conversions."""

import re
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from enum import StrEnum

from app.errors import UserError

EPOCH = datetime(1970, 1, 1)
SECONDS_PER_DAY = 86400
MAX_INTERVAL_MINUTES = 100_000
# Exports round station coordinates to this precision, unless exact ones are requested.
PUBLIC_PRECISION_DEGREES = 0.1
_SUFFIXES = {
    "csv": ".csv",
    "coco": ".json",
    "megadetector": ".json",
    "report": ".html",
    "geojson": ".geojson",
}
_UTC_OFFSET_PATTERN = re.compile(r"(?:UTC|GMT)? ?([-+]?)(\d\d?)(?::?(00|30|45))?|UTC|GMT|Z")


@dataclass(frozen=True)
class DeploymentRecord:
    """A field sheet row. A date is a `datetime` only if the field sheet gave the time of day."""

    station: str
    camera: str = ""
    coordinates: tuple[float, float] | None = None  # (latitude, longitude)
    dates: tuple[date, date] | None = None  # (setup, retrieval)
    downtime: tuple[tuple[date, date], ...] = ()
    # The other cells, by heading. Only an imported row has "", which clears a stored value.
    covariates: frozendict[str, str] = frozendict()


@dataclass(frozen=True)
class NamedSeason:
    """A date range that the user saved. Both days are included."""

    name: str
    first_day: date
    last_day: date

    @property
    def date_range(self) -> tuple[date, date]:
        return self.first_day, self.last_day


class IndependenceRule(StrEnum):
    """The record from which the independence interval is measured."""

    LAST_RECORD = "last-record"
    LAST_INDEPENDENT = "last-independent"

    @property
    def description(self) -> str:
        return f"the last {'' if self is IndependenceRule.LAST_RECORD else 'independent '}record"


@dataclass(frozen=True)
class IndependenceInterval:
    minutes: int = 30
    rule: IndependenceRule = IndependenceRule.LAST_RECORD

    def __str__(self) -> str:
        # The Camtrap DP and camtrapR exports contain this sentence.
        return (
            f"A new event starts {self.minutes:,} minutes or more after {self.rule.description} "
            "of that label at that station."
        )


class DateOrder(StrEnum):
    DAY_FIRST = "dmy"
    MONTH_FIRST = "mdy"
    YEAR_FIRST = "ymd"

    @property
    def description(self) -> str:
        return ", ".join({"d": "day", "m": "month", "y": "year"}[code] for code in self.value)


class SamplingDesign(StrEnum):
    """The values of Camtrap DP's `samplingDesign` field."""

    SIMPLE_RANDOM = "simpleRandom"
    SYSTEMATIC_RANDOM = "systematicRandom"
    CLUSTERED_RANDOM = "clusteredRandom"
    EXPERIMENTAL = "experimental"
    TARGETED = "targeted"
    OPPORTUNISTIC = "opportunistic"


class ExportFormat(StrEnum):
    CSV = "csv"
    COCO = "coco"
    MEGADETECTOR = "megadetector"
    CAMTRAP_DP = "camtrap-dp"
    CAMTRAPR = "camtrapr"
    COPIES = "copies"
    REPORT = "report"
    GEOJSON = "geojson"

    @property
    def has_rounded_coordinates(self) -> bool:
        """Whether the output has coordinates, which are rounded unless exact ones are requested."""
        return self in (ExportFormat.CAMTRAP_DP, ExportFormat.REPORT, ExportFormat.GEOJSON)

    @property
    def suffix(self) -> str:
        """The output file's suffix, or "" if the format's output is a directory."""
        return _SUFFIXES.get(self, "")


@dataclass(frozen=True)
class ExportOptions:
    independence: IndependenceInterval = IndependenceInterval()
    exact_coordinates: bool = False
    occasion_days: int = 1
    # Camtrap DP requires the remaining fields. The report prints `contact` too.
    utc_offset: str = ""
    contact: str = ""
    design: SamplingDesign | None = None
    is_time_lapse: bool = False
    includes_notes: bool = False  # publishes free text although the coordinates are rounded

    def parse_utc_offset(self) -> str:
        """Normalize `utc_offset` (such as `+7`, `UTC-3` or `+05:30`) to the form `+05:30`."""
        text = self.utc_offset.strip().upper().replace("\u2212", "-")
        match = _UTC_OFFSET_PATTERN.fullmatch(text)
        if not match or int(match[2] or 0) > 14:
            raise UserError(
                f"Camtrap DP needs the time zone of the cameras' clocks, and “{text}” is not a "
                "valid UTC offset. Give one such as +07:00."
            )
        return f"{match[1] or '+'}{int(match[2] or 0):02}:{match[3] or '00'}"

    def validate_camtrap_dp_options(self) -> None:
        self.parse_utc_offset()
        if not self.contact.strip() or self.design is None:
            raise UserError(
                "Camtrap DP needs a contact's name and a sampling design, and the "
                f"{'design' if self.contact.strip() else 'contact'} is empty. Give both."
            )


def to_epoch_seconds(value: date, default_hour: int = 0) -> int:
    """Return the seconds from `EPOCH` to `value`. A date without a time is at `default_hour`."""
    if not isinstance(value, datetime):
        return SECONDS_PER_DAY * (value - EPOCH.date()).days + 3600 * default_hour
    return (value - EPOCH) // timedelta(seconds=1)


def to_epoch_interval(start: date, end: date) -> tuple[int, int]:
    """Return [`start`, `end`) in epoch seconds. An `end` without a time includes its whole day."""
    return to_epoch_seconds(start), to_epoch_seconds(end, default_hour=24)


def from_epoch_seconds(seconds: int) -> datetime:
    return EPOCH + timedelta(seconds=int(seconds))


def parse_iso_date(text: str) -> date:
    return (datetime if "T" in text else date).fromisoformat(text)


def obscure_coordinates(coordinates: tuple[float, float], is_exact: bool) -> tuple[float, float]:
    """Round `coordinates` to `PUBLIC_PRECISION_DEGREES`, unless `is_exact` is true."""
    latitude, longitude = coordinates
    # Adding 0.0 turns -0.0, whose sign would reveal the hemisphere, into 0.0.
    return coordinates if is_exact else (round(latitude, 1) + 0.0, round(longitude, 1) + 0.0)
