"""Compares the interval arithmetic with a direct evaluation of every half day."""

import random
from collections import Counter
from dataclasses import replace
from datetime import date, datetime, time, timedelta

from app.domain.filters import ResultFilter
from app.domain.survey import DeploymentRecord, IndependenceInterval, from_epoch_seconds
from app.workflows.survey.results import analyze_survey

STATIONS = "a", "b", "c"  # the last has no images
# The dates straddle the epoch, because a reset camera clock can give negative timestamps.
FIRST_DAY = date(1969, 12, 30)


def create_random_record(rng):
    days = [FIRST_DAY + timedelta(offset) for offset in sorted(rng.choices(range(9), k=4))]
    downtime = ((days[1], days[2]),) * rng.randint(0, 1)
    return DeploymentRecord(rng.choice(STATIONS), dates=(days[0], days[3]), downtime=downtime)


def is_in_downtime(record, timestamp):
    return any(start <= timestamp.date() <= end for start, end in record.downtime)


def is_active(record, timestamp):
    setup, retrieval = (datetime.combine(day, time(12)) for day in record.dates)
    return setup <= timestamp < retrieval and not is_in_downtime(record, timestamp)


def is_covered(record, timestamp):
    setup, retrieval = record.dates
    return setup <= timestamp.date() <= retrieval and not is_in_downtime(record, timestamp)


def test_effort_and_outside_dates_match_reference_implementation(survey_builder):
    midnight = datetime.combine(FIRST_DAY, time())
    timestamps = [midnight + timedelta(hours=12 * index) for index in range(18)]
    for timestamp in timestamps:
        survey_builder.add_image(station="a", time=timestamp)
    for timestamp in timestamps[::2]:
        survey_builder.add_image(station="b", time=timestamp)
    base_analysis = analyze_survey(survey_builder.project, ResultFilter(), IndependenceInterval())
    for seed in range(100):
        rng = random.Random(seed)
        records = [create_random_record(rng) for _ in range(6)]
        records_by_station = {
            name: [record for record in records if record.station == name] for name in STATIONS
        }
        records_by_station["c"] = []
        if not records_by_station["a"] or not records_by_station["b"]:
            continue
        analysis = replace(base_analysis, deployment_records=records)
        edges, effort = analysis.compute_occasions(1)
        for station, daily_effort in zip(analysis.stations, effort, strict=True):
            active_days = [
                timestamp.date()
                for timestamp in timestamps
                if any(is_active(record, timestamp) for record in records_by_station[station.name])
            ]
            half_days_by_date = {
                from_epoch_seconds(edge).date(): 2 * trap_nights
                for edge, trap_nights in zip(edges, daily_effort, strict=False)
            }
            assert station.trap_nights == len(active_days) / 2
            assert +Counter(half_days_by_date) == Counter(active_days)
        outside_ids = analysis.outside_dates_image_ids
        assert outside_ids[outside_ids <= len(timestamps)].tolist() == [
            image_id
            for image_id, timestamp in enumerate(timestamps, start=1)
            if not any(is_covered(record, timestamp) for record in records_by_station["a"])
        ]
