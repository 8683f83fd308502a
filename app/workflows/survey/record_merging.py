"""Merging a field sheet's rows with the stored rows of the same station."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date

from app.domain.field_sheet import StationUpdate, periods_overlap
from app.domain.survey import DeploymentRecord, to_epoch_seconds
from app.domain.text import make_fuzzy_key, make_name_key


def merge_station_records(
    stored_records: Sequence[DeploymentRecord], imported_records: Sequence[DeploymentRecord]
) -> StationUpdate:
    """Return the rows that a station has after an import, and the stored rows that it loses.

    A dated row replaces the stored rows of its camera that it overlaps, and the undated ones. An
    undated row corrects the coordinates and covariates of the dated rows, and keeps their effort.
    A row takes the coordinates and covariates that it lacks from the rows that it replaces.
    """
    records: list[DeploymentRecord] = []
    superseded: list[DeploymentRecord] = []
    corrections = []  # each imported undated row, and its entry in `records`
    for record in imported_records:
        camera_records = _select_by_camera(record, imported_records)
        has_dated_row = any(other.dates for other in camera_records)
        has_undated_row = not all(other.dates for other in camera_records)
        matches = _select_by_camera(
            record,
            [
                stored
                for stored in stored_records
                if (
                    record.dates and periods_overlap(record.dates, stored.dates)
                    if stored.dates
                    else not record.dates or not has_undated_row
                )
            ],
        )
        superseded += matches
        positions = (match.coordinates for match in matches if match.coordinates)
        records.append(
            replace(
                record,
                coordinates=record.coordinates or next(positions, None),
                covariates=merge_covariates([*matches, record]),
            )
        )
        if not has_dated_row:
            corrections.append((record, records[-1]))
    retained = [stored for stored in stored_records if stored not in superseded]
    for record, merged_record in corrections:
        if targets := _select_by_camera(record, [stored for stored in retained if stored.dates]):
            records = [other for other in records if other != merged_record]
            retained = _apply_correction(retained, targets, merged_record, record)
    merged = retained + records
    return StationUpdate(
        records=merged,
        replaced_records=[stored for stored in stored_records if stored not in merged],
        added_records=[record for record in merged if record not in stored_records],
    )


def merge_covariates(records: Sequence[DeploymentRecord]) -> frozendict[str, str]:
    """Return the covariates of `records`. A later value overrides, and a later "" clears one."""
    items: dict[str, tuple[str, str]] = {}
    for record in records:
        for name, value in record.covariates.items():
            items[make_name_key(name)] = name, value
    return frozendict(item for item in items.values() if item[1])


def _apply_correction(
    records: list[DeploymentRecord],
    targets: list[DeploymentRecord],
    inherited: DeploymentRecord,
    source: DeploymentRecord,
) -> list[DeploymentRecord]:
    """Return `records`, with the values of the undated `source` in those among `targets`.

    `inherited` is `source` with the values of the undated rows that it replaces.
    If the camera moved between the `targets`, only the latest one's position is corrected.
    """
    latest = max(targets, key=lambda record: to_epoch_seconds((record.dates or [date.min])[0]))
    return [
        replace(
            record,
            coordinates=(
                source.coordinates or record.coordinates or inherited.coordinates
                if record.coordinates in (None, latest.coordinates)
                else record.coordinates
            ),
            covariates=merge_covariates([inherited, record, source]),
        )
        if record in targets
        else record
        for record in records
    ]


def _select_by_camera(
    record: DeploymentRecord, candidates: Sequence[DeploymentRecord]
) -> list[DeploymentRecord]:
    """Return the `candidates` of `record`'s camera. A row that names no camera matches any."""
    key = make_fuzzy_key(record.camera)
    exact_matches = [other for other in candidates if make_fuzzy_key(other.camera) == key]
    return exact_matches or [other for other in candidates if not key or not other.camera]
