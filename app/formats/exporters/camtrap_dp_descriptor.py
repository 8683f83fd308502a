"""The parts of Camtrap DP's `datapackage.json` that describe its tables and their coverage."""

from collections.abc import Sequence
from datetime import UTC, datetime

from app.domain.survey import PUBLIC_PRECISION_DEGREES, from_epoch_seconds

STANDARD_URL = "https://raw.githubusercontent.com/tdwg/camtrap-dp/1.0.2"
# The standard fixes the order of the columns.
_COLUMN_NAMES = {
    "deployments": """
        deploymentID locationID locationName latitude longitude coordinateUncertainty
        deploymentStart deploymentEnd setupBy cameraID cameraModel cameraDelay cameraHeight
        cameraDepth cameraTilt cameraHeading detectionDistance timestampIssues baitUse
        featureType habitat deploymentGroups deploymentTags deploymentComments
    """,
    "media": """
        mediaID deploymentID captureMethod timestamp filePath filePublic fileName fileMediatype
        exifData favorite mediaComments
    """,
    "observations": """
        observationID deploymentID mediaID eventID eventStart eventEnd observationLevel
        observationType cameraSetupType scientificName count lifeStage sex behavior individualID
        individualPositionRadius individualPositionAngle individualSpeed bboxX bboxY bboxWidth
        bboxHeight classificationMethod classifiedBy classificationTimestamp
        classificationProbability observationTags observationComments
    """,
}
COLUMNS = {table: names.split() for table, names in _COLUMN_NAMES.items()}


def describe_resources() -> dict[str, object]:
    return {
        "resources": [
            {
                "name": table,
                "path": f"{table}.csv",
                "profile": "tabular-data-resource",
                "format": "csv",
                "mediatype": "text/csv",
                "encoding": "utf-8",
                "schema": f"{STANDARD_URL}/{table}-table-schema.json",
            }
            for table in COLUMNS
        ],
        "profile": f"{STANDARD_URL}/camtrap-dp-profile.json",
        "created": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
    }


def describe_spatial_coverage(
    coordinates: Sequence[tuple[float, float]], is_exact: bool
) -> dict[str, object]:
    latitudes, longitudes = zip(*coordinates, strict=True)
    south, north, west, east = min(latitudes), max(latitudes), min(longitudes), max(longitudes)
    return {
        **({} if is_exact else {"coordinatePrecision": PUBLIC_PRECISION_DEGREES}),
        "spatial": {
            "type": "Polygon",
            "bbox": [west, south, east, north],
            "coordinates": [
                [[west, south], [east, south], [east, north], [west, north], [west, south]]
            ],
        },
    }


def describe_temporal_coverage(start_seconds: int, end_seconds: int) -> dict[str, object]:
    start, end = (from_epoch_seconds(seconds).date() for seconds in (start_seconds, end_seconds))
    return {"temporal": {"start": str(start), "end": str(end)}}
