"""Helpers that build bursts, answer them, and read the resulting labels."""

from datetime import datetime, timedelta

from app.domain.filters import ResultFilter
from app.domain.records import BLANK, ObservationDetails
from app.domain.review.answers import Answer
from app.domain.survey import IndependenceInterval
from app.reporting.review import format_observation
from app.workflows.annotation.observations import list_burst_observations
from app.workflows.survey.results import analyze_survey
from app.workflows.verification.answers import record_answers
from tests.support.factories.examples import list_results

START_TIME = datetime(2026, 5, 1, 12)
SECOND_BBOX = (180, 20, 100, 100)


def add_burst(survey_builder, *frames, station="ridge"):
    """Add a burst of `frames`, lists of detections, hours after the last. Return their ids."""
    start_time = START_TIME + timedelta(hours=2 * survey_builder.image_count)
    return [
        survey_builder.add_image(
            *detections, station=station, time=start_time + timedelta(seconds=index)
        )
        for index, detections in enumerate(frames)
    ]


def answer_burst(project, image_id, *labels, **details):
    answers = [
        Answer(
            image_id,
            label.removeprefix("not "),
            is_present=label != BLANK and not label.startswith("not "),
            details=ObservationDetails(**details),
        )
        for label in labels
    ]
    return record_answers(project, answers, "Answer")


def list_labels(project):
    """Return a string per image: its boxes' labels, then its observations' in upper case."""
    return [
        " ".join(
            [box.label for box in result.boxes]
            + [item.label.upper() for item in result.observations]
        )
        or ("BLANK" if result.is_confirmed_blank else "blank")
        for result in list_results(project)
    ]


def describe_observations(project, image_ids):
    return list(map(format_observation, list_burst_observations(project, image_ids)))


def analyze_project(project, **conditions):
    return analyze_survey(project, ResultFilter(**conditions), IndependenceInterval())


def count_events(project, **conditions):
    """Return (events, confirmed events, maximum group size) by label, for labels with events."""
    return {
        item.label: (item.event_count, item.confirmed_count, item.max_group_size)
        for item in analyze_project(project, **conditions).compute_overall_abundance()
        if item.event_count
    }
