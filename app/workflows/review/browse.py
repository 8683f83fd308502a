"""Listing and loading survey results. A result id is the id of a file location."""

from dataclasses import dataclass
from datetime import date

from app.catalogue.index import filtering
from app.catalogue.queries import provenance, results
from app.domain import filters
from app.workflows.project.lifecycle import Project, wrap_query

get_results = wrap_query(results.get_results)
get_image_results = wrap_query(results.get_image_results)
list_scanned_directories = wrap_query(results.list_roots_with_results)


@dataclass(frozen=True)
class ResultOverview:
    counts: filtering.ImageCounts
    stations: list[str]
    date_range: tuple[date, date] | None
    threshold: float  # the score threshold of the newest model


def list_result_ids(project: Project, result_filter: filters.ResultFilter) -> filters.IntArray:
    return filtering.list_location_ids(project.snapshot_cache.get_snapshot(), result_filter)


def compute_overview(project: Project, result_filter: filters.ResultFilter) -> ResultOverview:
    snapshot = project.snapshot_cache.get_snapshot()
    return ResultOverview(
        counts=filtering.count_images(snapshot, result_filter),
        stations=list(snapshot.station_deployments),
        date_range=filtering.get_date_range(snapshot),
        threshold=project.run_query(provenance.get_latest_threshold),
    )


def get_result_id(project: Project, image_id: int) -> int:
    """Return the result id of `image_id`, or 0 if the image is not part of the survey."""
    location_ids = project.snapshot_cache.get_snapshot().images["location_id"]
    return int(location_ids[image_id]) if image_id < len(location_ids) else 0
