"""A parsed field sheet and its import. Row numbers are 1-based, as a spreadsheet displays them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date

from app.domain.deployments import DeploymentSite
from app.domain.survey import SECONDS_PER_DAY, DateOrder, DeploymentRecord, to_epoch_seconds
from app.domain.text import make_fuzzy_key


@dataclass(frozen=True)
class DateCell:
    """The text of a date cell, and its value under every order in which it is valid."""

    row_number: int
    text: str
    date_candidates: dict[DateOrder, date]


@dataclass
class FieldSheet:
    rows: dict[int, DeploymentRecord] = field(default_factory=dict)
    errors: dict[int, str] = field(default_factory=dict)
    ambiguous_date: DateCell | None = None  # set if the user must choose the date order
    # Rows with a set-up date but no retrieval date.
    unretrieved_row_numbers: set[int] = field(default_factory=set)
    totals_row_numbers: list[int] = field(default_factory=list)  # left out of `rows`
    # Also left out: rows with only covariates, for a station that the project does not have.
    unmatched_row_numbers: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class StationUpdate:
    """The effect of an import on the stored rows of one station."""

    records: list[DeploymentRecord]  # all its rows after the import
    replaced_records: list[DeploymentRecord]
    added_records: list[DeploymentRecord]

    @property
    def has_changes(self) -> bool:
        return bool(self.replaced_records or self.added_records)


@dataclass(frozen=True)
class FieldSheetPreview:
    """The changes that importing `field_sheet` would make. Stations use the project's spelling."""

    field_sheet: FieldSheet
    station_assignments: dict[int, str]  # deployment id -> the station it would move to
    sites: Mapping[int, DeploymentSite]  # by deployment id, before the import
    updates: Mapping[str, StationUpdate]  # by station, for every station of `field_sheet`
    moved_stations: Sequence[str]  # stations with a new row far from a retained one
    covariate_names: Sequence[str]
    location_covariate_names: Sequence[str]  # those that outputs with rounded coordinates withhold

    @property
    def is_importable(self) -> bool:
        return not self.field_sheet.ambiguous_date and not self.field_sheet.errors

    @property
    def replaced_stations(self) -> list[str]:
        return [name for name, update in self.updates.items() if update.replaced_records]


@dataclass(frozen=True)
class FieldSheetImportSummary:
    row_count: int
    station_count: int
    replaced_count: int
    has_changes: bool


def records_overlap(first: DeploymentRecord, second: DeploymentRecord) -> bool:
    """Return whether `first` and `second` give one camera at one station overlapping dates."""
    return (
        first.station == second.station
        and make_fuzzy_key(first.camera) == make_fuzzy_key(second.camera)
        and first.dates is not None
        and second.dates is not None
        and periods_overlap(first.dates, second.dates)
    )


def periods_overlap(*periods: tuple[date, date]) -> bool:
    """Return whether two (set-up, retrieval) `periods` share more than a changeover day."""
    (first_setup, first_retrieval), (second_setup, _) = sorted(
        periods, key=lambda dates: to_epoch_seconds(dates[0])
    )
    first_start, second_start = to_epoch_seconds(first_setup), to_epoch_seconds(second_setup)
    first_end = to_epoch_seconds(first_retrieval)
    if first_start // SECONDS_PER_DAY == second_start // SECONDS_PER_DAY:
        return first_start == second_start or second_start < first_end
    # One row often ends on the day the next begins, whatever times were noted for that visit.
    return second_start // SECONDS_PER_DAY < first_end // SECONDS_PER_DAY
