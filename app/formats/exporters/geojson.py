"""GeoJSON (RFC 7946) exporter: a point per station, with its effort, results and covariates."""

import json
from pathlib import Path

from app.domain.survey import PUBLIC_PRECISION_DEGREES, obscure_coordinates
from app.ecology.abundance import Abundance
from app.ecology.analysis import Analysis, StationEffort
from app.errors import UserError
from app.formats.exporters.covariates import CovariateColumns
from app.reporting.survey.stations import find_active_dates
from app.reporting.tables import format_station_note, list_reported_totals


def write_geojson(
    analysis: Analysis, title: str, description: str, is_exact: bool, output_path: Path
) -> None:
    """Write the stations of `analysis`. Coordinates are rounded unless `is_exact`.

    Properties are flat, so that a GIS can style by them. An unknown value is null.
    """
    stations = analysis.stations
    if not any(station.coordinates for station in stations):
        raise UserError("A map needs coordinates, and no station has any. Import a field sheet.")
    rows = [_build_station_properties(station, is_exact) for station in stations]
    for total in list_reported_totals(analysis):
        for row, abundance in zip(
            rows, analysis.compute_station_abundance(total.label), strict=True
        ):
            row |= _build_label_properties(abundance)
    covariates = CovariateColumns(analysis, rows[0], is_exact)
    features = []
    for row, station in zip(rows, stations, strict=True):
        row |= zip(covariates.headings, covariates.parse_values(station.covariates), strict=True)
        geometry = station.coordinates and {
            "type": "Point",
            "coordinates": obscure_coordinates(station.coordinates, is_exact)[::-1],
        }
        features.append({"type": "Feature", "geometry": geometry, "properties": row})
    collection = {
        "type": "FeatureCollection",
        "name": title,
        "description": f"{description} {analysis.independence}",
        "features": features,
    }
    output_path.write_text(json.dumps(collection, indent=1), encoding="ascii")


def _build_station_properties(station: StationEffort, is_exact: bool) -> dict[str, object]:
    dates = find_active_dates([station])
    return {
        "station": station.name,
        "coordinate_precision": None if is_exact else PUBLIC_PRECISION_DEGREES,
        "first_day": dates and str(dates[0]),
        "last_day": dates and str(dates[1]),
        "trap_nights": round(station.trap_nights, 5) or None,
        "trap_nights_estimated": station.is_estimate,
        "note": format_station_note(station) or None,
    }


def _build_label_properties(abundance: Abundance) -> dict[str, object]:
    rai = abundance.relative_abundance_index
    values = {
        "events": abundance.event_count,
        "confirmed": abundance.confirmed_count,
        "rai": rai and round(rai, 4),
    }
    return {
        f"{name}:{abundance.label}": None if abundance.is_unknown else value
        for name, value in values.items()
    }
