"""The preview of a field sheet import, and the message for its result."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from app.domain.field_sheet import FieldSheetImportSummary, FieldSheetPreview, StationUpdate
from app.domain.survey import DeploymentRecord
from app.domain.text import format_count, make_name_key

FIELD_SHEET_COLUMNS = (
    "Row",
    "Station",
    "Camera",
    "Coordinates",
    "Set up",
    "Retrieved",
    "Downtime",
    "Note",
)
_MAX_LISTED_NAMES = 12


def format_field_sheet_import(summary: FieldSheetImportSummary) -> str:
    if not summary.has_changes:
        return "The project has these rows already."
    replaced = format_count(summary.replaced_count, "earlier row")
    return (
        f"Imported {format_count(summary.row_count, 'row')} for "
        f"{format_count(summary.station_count, 'station')}"
        f"{f', replacing {replaced}' if summary.replaced_count else ''}."
    )


def format_preview_rows(preview: FieldSheetPreview) -> Iterator[tuple[str, ...]]:
    for row_number, error in sorted(preview.field_sheet.errors.items()):
        yield str(row_number), *[""] * (len(FIELD_SHEET_COLUMNS) - 2), f"Wrong: {error}"
    image_notes = _format_image_notes(preview)
    # A station's update is described once, on its first row.
    update_notes = {name: _format_update(update) for name, update in preview.updates.items()}
    for row_number, record in preview.field_sheet.rows.items():
        setup_date, retrieval_date = record.dates or ("", "")
        notes = (
            update_notes.pop(record.station, ""),
            image_notes.get(record.station, "No photos have this station: check its spelling"),
        )
        yield (
            str(row_number),
            record.station,
            record.camera,
            _format_coordinates(record),
            str(setup_date),
            str(retrieval_date),
            "; ".join(f"{start} to {end}" for start, end in record.downtime),
            ". ".join(filter(None, notes)),
        )


def format_preview_notes(preview: FieldSheetPreview) -> list[str]:
    field_sheet = preview.field_sheet
    names_by_title: dict[str, Iterable[str]] = {
        "Kept as covariates": preview.covariate_names,
        "May give a person or location away, so left out wherever coordinates are rounded": (
            preview.location_covariate_names
        ),
        "Left out, with no photos, coordinates or dates": (
            f"row {number}" for number in field_sheet.unmatched_row_numbers
        ),
        "Left out as totals": (f"row {number}" for number in field_sheet.totals_row_numbers),
        "Stations with no row": (
            site.station
            for deployment_id, site in preview.sites.items()
            if deployment_id not in preview.station_assignments
            and site.station not in preview.updates
        ),
        "No retrieval date, so effort is estimated from the photos": (
            record.station
            for row_number, record in field_sheet.rows.items()
            if row_number in field_sheet.unretrieved_row_numbers
        ),
        "Over 1 km from an earlier row of the same station, so check the name": (
            preview.moved_stations
        ),
        "Replaces earlier rows of": preview.replaced_stations,
    }
    return [
        f"{title}: {text}."
        for title, names in names_by_title.items()
        if preview.updates and (text := _join_names(names))
    ]


def _join_names(names: Iterable[str]) -> str:
    unique_names = list(dict.fromkeys(names))
    omitted_count = len(unique_names) - _MAX_LISTED_NAMES
    suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
    return ", ".join(unique_names[:_MAX_LISTED_NAMES]) + suffix


def _format_coordinates(record: DeploymentRecord) -> str:
    return ", ".join(f"{degrees:.5f}" for degrees in record.coordinates or ())


def _format_update(update: StationUpdate) -> str:
    if not update.has_changes:
        return "Already imported"
    notes = []
    if update.replaced_records:
        descriptions = (_describe_record(record, update) for record in update.replaced_records)
        notes.append(f"Replaces {'; '.join(descriptions)}")
    if retained_count := len(update.records) - len(update.added_records):
        notes.append(f"Keeps {format_count(retained_count, 'earlier row')}")
    return ". ".join(notes)


def _describe_record(record: DeploymentRecord, update: StationUpdate) -> str:
    """Describe the replaced `record` by its dates, and by whatever else `update` drops."""
    parts = [" to ".join(map(str, record.dates or ())) or "a row without dates"]
    if record.camera:
        parts.append(f"of {record.camera}")
    if record.coordinates not in [None, *(added.coordinates for added in update.added_records)]:
        parts.append(f"at {_format_coordinates(record)}")
    if record.downtime not in [(), *(added.downtime for added in update.added_records)]:
        parts.append("and its downtime")
    remaining_values = {
        (make_name_key(name), value)
        for other in update.records
        for name, value in other.covariates.items()
    }
    if lost_values := [
        f"{name} “{value}”"
        for name, value in record.covariates.items()
        if (make_name_key(name), value) not in remaining_values
    ]:
        parts.append(f"with {', '.join(lost_values)}")
    return " ".join(parts)


def _format_image_notes(preview: FieldSheetPreview) -> dict[str, str]:
    """Return a note, possibly empty, for every station that has images or would receive some."""
    source_stations = defaultdict(list)
    for deployment_id, station in preview.station_assignments.items():
        source_stations[station].append(preview.sites[deployment_id].station)
    return {site.station: "" for site in preview.sites.values()} | {
        station: f"Takes in the photos of {', '.join(dict.fromkeys(sources))}"
        for station, sources in source_stations.items()
    }
