from datetime import datetime
from types import SimpleNamespace

import numpy as np
import pytest

from app.catalogue.index.bursts import group_bursts
from app.domain.clocks.file_order import CameraFile
from app.domain.survey import to_epoch_seconds
from app.ecology.clock_jumps import CardFile, build_timeline

MARCH = "2026-03-02T10:00", "2026-03-07T10:00"
RESET = "2000-01-01T00:00:05"


def parse_seconds(text):
    return to_epoch_seconds(datetime.fromisoformat(text))


def analyze_cards(times, *other_cards, sheet=(), paths=None):
    """Return the mistimed indices into `times`, and the season count of that deployment."""
    rows = [
        (deployment_id, parse_seconds(time))
        for deployment_id, card in enumerate((times, *other_cards), start=1)
        for time in card
    ]
    deployment_ids, timestamps = np.array([(0, 0), *rows]).T
    image_ids = np.arange(len(timestamps))
    images = {"location_id": image_ids, "deployment_id": deployment_ids, "timestamp": timestamps}
    snapshot = SimpleNamespace(
        images=images, bursts=group_bursts(images), find_dated_images=lambda: image_ids[1:]
    )

    def load_files(ids):
        return {
            key: CardFile(CameraFile("/", path, location_id=key), tuple(path.split("/")[:-1][:1]))
            for key in ids
            for path in [paths[key - 1] if paths else f"IMG_{key:04}.JPG"]
        }

    intervals = {1: [tuple(map(parse_seconds, dates)) for dates in sheet]}
    timeline = build_timeline(snapshot, intervals, load_files)
    mistimed_indices = np.flatnonzero(timeline.mistimed_mask[1 : len(times) + 1]).tolist()
    return mistimed_indices, sum(season.deployment_id == 1 for season in timeline.seasons)


@pytest.mark.parametrize(
    ("times", "expected_indices"),
    [
        ((*MARCH, RESET), [2]),
        ((RESET, *MARCH), [0]),
        ((MARCH[0], RESET, MARCH[1]), [1]),
        ((MARCH[0], RESET, "2000-01-20", "2000-06-01", "2000-06-02"), [1, 2, 3, 4]),
        ((MARCH[0], RESET, MARCH[1], "2020-01-01T00:05"), [1, 3]),
        ((*MARCH, "1969-12-31T23:00"), [2]),
        ((*MARCH, "2026-01-01T07:00"), [2]),
        (("2026-01-01T00:00:05", *MARCH), [0]),
        (("2025-01-01T12:00:30", *MARCH), [0]),
        ((*MARCH, "2024-06-15T09:00", "2024-06-16T09:00", "2024-06-17T09:00"), [2, 3, 4]),
        (("2017-06-15T09:00", *MARCH), [0]),
        ((*MARCH, "2099-05-05", "2099-05-06", "2099-05-07"), [2, 3, 4]),
        (("2099-05-05", *MARCH), [0]),
        (("2024-03-02", "2025-03-04", "2024-03-07"), [1]),
    ],
)
def test_jump_is_found_anywhere_on_a_card(times, expected_indices):
    assert analyze_cards(times) == (expected_indices, 1)


@pytest.mark.parametrize(
    ("times", "expected_season_count"),
    [
        ((*MARCH, "2026-04-20"), 1),
        ((*MARCH, "2026-07-02", "2026-07-09"), 2),
        (("2024-03-02", "2025-03-02", *MARCH), 3),
        (("2025-12-01", "2026-01-01T00:00:05", "2026-02-10"), 1),
        (("2025-01-02T09:00", "2025-01-09", *MARCH), 2),
        ((RESET, "2000-01-09"), 1),
    ],
)
def test_quiet_month_and_second_season_are_not_jumps(times, expected_season_count):
    assert analyze_cards(times) == ([], expected_season_count)


def test_seasons_out_of_name_order_are_not_a_jump():
    times = "2025-03-02", "2026-03-02"
    for paths in (["spring/IMG_0009.JPG", "autumn/IMG_0001.JPG"], ["IMG_9999.JPG", "IMG_0001.JPG"]):
        assert analyze_cards(times, paths=paths) == ([], 2)


def test_camera_that_was_never_set_is_found_from_the_rest_of_the_survey():
    times = RESET, "2000-02-09"
    assert analyze_cards(times, MARCH) == ([0, 1], 0)
    assert analyze_cards(times, times, MARCH) == ([0, 1], 0)
    assert analyze_cards(times, sheet=[MARCH]) == ([0, 1], 0)


def test_field_sheet_and_other_cameras_decide_which_dates_are_true():
    times = "2026-03-02", "2025-03-04"
    dates = "2025-03-01", "2025-03-31"
    assert analyze_cards(times) == ([1], 1)
    assert analyze_cards(times, sheet=[dates]) == ([0], 1)
    assert analyze_cards(times, ["2025-03-05"]) == ([0], 1)
    assert analyze_cards(times, sheet=[dates, ("2026-03-01", "2026-03-31")]) == ([], 2)
