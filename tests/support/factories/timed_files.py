"""Cards of named files, for tests of clocks and effort."""

from datetime import datetime

from sqlalchemy import update

from app.catalogue.tables.files import FileLocation
from app.domain.filters import UNDATED, ResultFilter
from app.domain.survey import IndependenceInterval, to_epoch_seconds
from app.workflows.review.browse import get_results
from app.workflows.survey.results import analyze_survey
from tests.support.factories.small_survey import OKAPI


def add_card(survey_builder, times, station="ridge", names=None):
    """Add an okapi at each ISO time (None: undated) as IMG_0000.JPG and on, or under `names`."""
    for index, time in enumerate(times):
        name = names[index] if names else f"IMG_{index:04}.JPG"
        timestamp = time and datetime.fromisoformat(time)
        image_id = survey_builder.add_image(OKAPI, station=station, time=timestamp)
        directory = survey_builder.directory / station
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / f"{survey_builder.image_count}.jpg").rename(directory / name)
        with survey_builder.project.catalogue.begin_write() as session:
            statement = update(FileLocation).filter_by(image_id=image_id)
            session.execute(statement.values(path=f"{station}/{name}"))


def analyze_project(project):
    return analyze_survey(project, ResultFilter(), IndependenceInterval())


def list_times(project):
    """Return each image's time to the minute, and assert that the index and the queries agree."""
    images = project.snapshot_cache.get_snapshot().images
    scanned_mask = images["location_id"] > 0
    results = get_results(project, images["location_id"][scanned_mask].tolist())
    for result, seconds in zip(results, images["timestamp"][scanned_mask], strict=True):
        assert seconds == (to_epoch_seconds(result.timestamp) if result.timestamp else UNDATED)
    return [
        result.timestamp and result.timestamp.isoformat(timespec="minutes") for result in results
    ]
