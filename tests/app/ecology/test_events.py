"""Compares the vectorized event grouping with a loop that implements the definition directly."""

import random
from collections import Counter, defaultdict
from datetime import datetime, timedelta
from itertools import product

import pytest

from app.domain.filters import ResultFilter
from app.domain.survey import IndependenceInterval, IndependenceRule, from_epoch_seconds
from app.workflows.survey.results import analyze_survey
from tests.support.factories.surveys import FakeDetection

# The timestamps straddle the epoch, because a reset camera clock can give negative ones.
EPOCH_MIDNIGHT = datetime(1970, 1, 1)


def compute_reference_events(images, independence):
    """Return sorted (label, station, start, end, image count, maximum group size) tuples."""
    records_by_group = defaultdict(list)
    for station, timestamp, labels in images:
        for label, box_count in Counter(labels if timestamp else ()).items():
            records_by_group[label, station].append((timestamp, box_count))
    min_gap = timedelta(minutes=independence.minutes)
    events = []
    for group, records in records_by_group.items():
        start = previous = None
        for timestamp, box_count in sorted(records):
            reference = previous if independence.rule == IndependenceRule.LAST_RECORD else start
            if not reference or (timestamp > reference and timestamp - reference >= min_gap):
                start = timestamp
                events.append((*group, start, timestamp, 0, 0))
            image_count, group_size = events[-1][-2:]
            events[-1] = (*group, start, timestamp, image_count + 1, max(group_size, box_count))
            previous = timestamp
    return sorted(events)


@pytest.mark.parametrize("seed", range(3))
def test_find_events_matches_reference_implementation(survey_builder, seed):
    rng = random.Random(seed)
    images = []
    for _ in range(70):
        # A coarse grid makes equal timestamps, and gaps of exactly the interval, frequent.
        seconds = 600 * rng.randint(-15, 15) + rng.choice([0, 0, 1, -1])
        timestamp = EPOCH_MIDNIGHT + timedelta(seconds=seconds) if rng.random() < 0.9 else None
        labels = rng.choices(["okapi", "bongo", "animal"], k=rng.randint(0, 3))
        detections = [
            FakeDetection((100 * index, 0, 50, 50), species=None if label == "animal" else label)
            for index, label in enumerate(labels)
        ]
        station = rng.choice(["a", "b", "c"])
        images.append((station, timestamp, labels))
        survey_builder.add_image(*detections, station=station, time=timestamp)
    for minutes, rule in product((0, 10, 30, 100_000), IndependenceRule):
        independence = IndependenceInterval(minutes, rule)
        analysis = analyze_survey(survey_builder.project, ResultFilter(), independence)
        events = analysis.events
        rows = zip(
            [analysis.labels[code] for code in events.label_codes],
            [analysis.stations[index].name for index in events.station_indices],
            map(from_epoch_seconds, events.start_times),
            map(from_epoch_seconds, events.end_times),
            events.image_counts,
            events.max_group_sizes,
            strict=True,
        )
        assert sorted(rows) == compute_reference_events(images, independence)
