"""Daily activity: its table, and its chart on the 24-hour circle."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from app.domain.records import Box
from app.ecology.activity import MINUTES_PER_DAY, ActivityDensity
from app.reporting.charts import (
    CHARACTER_WIDTH,
    FONT_SIZE,
    Bar,
    Chart,
    ChartPalette,
    shorten_label,
)
from app.reporting.tables import NOT_AVAILABLE, Table

PEAK_HEADER = "Peak activity"
HOURS_PER_DAY = 24
_CURVE_STEP_MINUTES = 5
_LABEL_MARGIN, _LEGEND_ROW_HEIGHT = 20, 16  # pixels
# From the Okabe-Ito palette. Dash patterns keep the seasons apart in a gray print.
_SEASON_STYLES = (
    ("#d55e00", "none"),
    ("#3a96d2", "6 3"),
    ("#cc79a7", "2 2"),
    ("#009e73", "8 2 2 2"),
    ("#e69f00", "12 3"),
)


@dataclass
class ClockChart(Chart):
    """A circle with midnight at the top. Hours run clockwise."""

    center_y: float = 0
    radius: float = 0
    hour_bars: Sequence[Bar] = field(default_factory=list)

    def project_point(self, hour: float, fraction: float) -> tuple[float, float]:
        """Return the pixel at `hour` and at `fraction` of the radius."""
        angle = math.tau * hour / HOURS_PER_DAY
        distance = fraction * self.radius
        return self.width / 2 + distance * math.sin(angle), self.center_y - distance * math.cos(
            angle
        )

    def format_points(self, points: Iterable[tuple[float, float]]) -> str:
        """Return the (hour, fraction) `points` as the `points` attribute of an SVG polygon."""
        pixels = (self.project_point(*point) for point in points)
        return " ".join(f"{x:.1f},{y:.1f}" for x, y in pixels)

    def find_bar(self, x: float, y: float) -> Bar | None:
        dx, dy = x - self.width / 2, self.center_y - y
        if not self.hour_bars or math.hypot(dx, dy) > self.radius:
            return None
        return self.hour_bars[math.floor(math.atan2(dx, dy) / math.tau * HOURS_PER_DAY)]


def format_peak(density: ActivityDensity | None) -> str:
    if density is None or (minute := density.peak_minute) is None:
        return ""
    return f"{minute // 60:02}:{minute % 60:02}"


def tabulate_activity(densities: Mapping[str, ActivityDensity | None]) -> Table:
    """Return the density per hour of each column of `densities`, at each full hour."""
    return Table(
        ("Time", *densities),
        [
            (
                f"{hour:02}:00",
                *(
                    f"{density.values[60 * hour]:.4f}" if density else NOT_AVAILABLE
                    for density in densities.values()
                ),
            )
            for hour in range(HOURS_PER_DAY)
        ],
    )


def draw_activity(
    hour_bars: Sequence[Bar],
    density: ActivityDensity | None,
    width: int,
    height: int,
    palette: ChartPalette,
) -> Chart:
    """Draw a sector for the events of each hour, and `density` as a curve on the same scale."""
    chart = _create_clock(width, height, palette, legend_height=0)
    chart.hour_bars = hour_bars
    event_count = max(sum(bar.event_count for bar in hour_bars), 1)
    max_count = max(
        1,
        *(bar.event_count for bar in hour_bars),
        event_count * density.values.max() if density else 0,
    )
    for hour, bar in enumerate(hour_bars):
        for count, color in (
            (bar.event_count, palette.unconfirmed),
            (bar.confirmed_count, palette.confirmed),
        ):
            if count:
                arc = [(hour + offset, count / max_count) for offset in (0.04, 0.5, 0.96)]
                chart.add_element(
                    "polygon", bar, points=chart.format_points([(0, 0), *arc]), fill=color
                )
        x, y = chart.project_point(hour + 0.5, 0.8)
        chart.hit_regions.append((Box(x - 1, y - 1, 2, 2), bar))
    if density:
        _draw_curve(chart, density, event_count / max_count, *_SEASON_STYLES[0])
    return chart


def draw_season_activity(
    densities: Mapping[str, ActivityDensity | None], width: int, height: int, palette: ChartPalette
) -> Chart:
    """Draw a curve for each of `densities`, which are keyed by season name, with a legend."""
    curves = [(shorten_label(name, 16), density) for name, density in densities.items() if density]
    curves = curves[-len(_SEASON_STYLES) :]
    entry_width = max((CHARACTER_WIDTH * len(name) + 38 for name, _ in curves), default=width)
    column_count = max(min(int(width // entry_width), len(curves)), 1)
    legend_height = _LEGEND_ROW_HEIGHT * math.ceil(len(curves) / column_count)
    chart = _create_clock(width, height, palette, legend_height)
    max_value = max((density.values.max() for _, density in curves), default=1)
    for index, (name, density) in enumerate(curves):
        color, dashes = _SEASON_STYLES[index]
        _draw_curve(chart, density, 1 / max_value, color, dashes)
        row, column = divmod(index, column_count)
        x = width / 2 + entry_width * (column - column_count / 2) + 6
        y = height - legend_height + _LEGEND_ROW_HEIGHT * row + 6
        chart.add_element(
            "line",
            x1=x,
            x2=x + 20,
            y1=y,
            y2=y,
            stroke=color,
            stroke_width=2,
            stroke_dasharray=dashes,
        )
        chart.add_text(name, x + 25, y + 4, "start")
    return chart


def _create_clock(width: int, height: int, palette: ChartPalette, legend_height: int) -> ClockChart:
    center_y = (height - legend_height) / 2
    radius = max(min(width / 2 - 2 * _LABEL_MARGIN, center_y - _LABEL_MARGIN), 10)
    chart = ClockChart(width, height, palette, center_y=center_y, radius=radius)
    for fraction in (0.5, 1.0):
        chart.add_element(
            "circle",
            cx=width / 2,
            cy=center_y,
            r=fraction * radius,
            fill="none",
            stroke=palette.grid,
        )
    for hour in range(0, HOURS_PER_DAY, 3):
        chart.add_element(
            "polyline", points=chart.format_points([(hour, 0), (hour, 1)]), stroke=palette.grid
        )
        x, y = chart.project_point(hour, 1 + (9 if hour % 12 == 0 else 5) / radius)
        anchor = "middle" if hour % 12 == 0 else "start" if hour < 12 else "end"
        chart.add_text(f"{hour:02}:00", x, y + FONT_SIZE / 3, anchor)
    return chart


def _draw_curve(
    chart: ClockChart, density: ActivityDensity, scale: float, color: str, dashes: str
) -> None:
    points = (
        (minute / 60, scale * density.values[minute])
        for minute in range(0, MINUTES_PER_DAY, _CURVE_STEP_MINUTES)
    )
    chart.add_element(
        "polygon",
        points=chart.format_points(points),
        fill="none",
        stroke=color,
        stroke_width=2,
        stroke_dasharray=dashes,
    )
