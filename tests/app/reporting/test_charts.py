import re

import numpy as np
import pytest

from app.reporting.charts import Bar, ChartPalette, StationMarker, draw_station_map


@pytest.mark.parametrize(("west", "east"), [(20.0, 20.2), (179.9, -179.9)])
def test_station_map_has_equal_axis_scales_even_across_antimeridian(west, east):
    bar = Bar("a", "", "", 0, 0, np.zeros(0, int))
    markers = [
        StationMarker(latitude, longitude, bar)
        for latitude, longitude in ((59.95, west), (59.95, east), (60.05, west))
    ]
    chart = draw_station_map(markers, 600, 300, ChartPalette())
    origin, eastern, northern = (box for box, _ in chart.hit_regions)
    assert eastern.x - origin.x == pytest.approx(origin.y - northern.y)
    assert eastern.x > origin.x


@pytest.mark.parametrize("span_degrees", [0.005, 0.3, 8])
def test_station_map_scale_bar_matches_distance_between_markers(span_degrees):
    bar = Bar("a", "", "", 0, 0, np.zeros(0, int))
    markers = [StationMarker(latitude, 20, bar) for latitude in (-30, span_degrees - 30)]
    chart = draw_station_map(markers, 600, 300, ChartPalette())
    southern, northern = (box for box, _ in chart.hit_regions)
    points, number, unit = re.search(r'points="(.*?)".*>([\d.]+) (k?m)<', chart.svg).groups()
    left, *_, right = (float(point.split(",")[0]) for point in points.split())
    kilometers = float(number) / (1 if unit == "km" else 1000)
    expected = 111.2 * span_degrees / (southern.y - northern.y)
    assert kilometers / (right - left) == pytest.approx(expected, rel=0.01)
