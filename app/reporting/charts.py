"""Renders bar charts and the station map as SVG, for both the window and the HTML report."""

import html
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from app.domain.filters import IntArray
from app.domain.records import Box

# Lengths are in pixels.
FONT_SIZE, CHARACTER_WIDTH = 11, 6.4  # the width is an average
MARGIN_LEFT, MARGIN_RIGHT, MARGIN_TOP, MARGIN_BOTTOM = 56, 14, 10, 22
MAX_MARKER_RADIUS = 15
# Without a minimum extent, the scale of a map with one station would be undefined.
MIN_EXTENT_DEGREES = 0.004
MAX_LABEL_LENGTH = 22
METERS_PER_DEGREE = 111_195  # of latitude, on a sphere
MAP_LEGEND = "Area is proportional to events. A ring is a station with none, and a cross is NA."


@dataclass(frozen=True)
class ChartPalette:
    text: str = "#59655d"
    grid: str = "#e0e5e1"
    unconfirmed: str = "#9ccbb0"
    confirmed: str = "#226b47"


@dataclass(frozen=True, eq=False)
class Bar:
    """The events of one bar or map marker. `title` and `detail` form its tooltip."""

    tick_label: str
    title: str
    detail: str
    event_count: int
    confirmed_count: int
    event_indices: IntArray


@dataclass(frozen=True)
class StationMarker:
    latitude: float
    longitude: float
    bar: Bar
    is_unknown: bool = False  # it has no event, but no absence is established either


@dataclass
class Chart:
    width: int
    height: int
    palette: ChartPalette
    hit_regions: list[tuple[Box, Bar]] = field(default_factory=list)  # in back-to-front order
    _elements: list[str] = field(default_factory=list)

    @property
    def svg(self) -> str:
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {self.width} {self.height}" '
            f'font-family="sans-serif" font-size="{FONT_SIZE}">{"".join(self._elements)}</svg>'
        )

    def find_bar(self, x: float, y: float) -> Bar | None:
        point = Box(x, y, 0.1, 0.1)
        return next((bar for box, bar in self.hit_regions[::-1] if box.compute_iou(point)), None)

    def add_element(
        self, tag: str, bar: Bar | None = None, text: str = "", **attributes: object
    ) -> None:
        attribute_text = "".join(
            f' {name.replace("_", "-")}="{f"{value:.1f}" if isinstance(value, float) else value}"'
            for name, value in attributes.items()
        )
        tooltip = f"<title>{html.escape(f'{bar.title}: {bar.detail}')}</title>" if bar else ""
        self._elements.append(f"<{tag}{attribute_text}>{tooltip}{html.escape(text)}</{tag}>")

    def add_text(self, text: str, x: float, y: float, anchor: str = "middle") -> None:
        self.add_element("text", text=text, x=x, y=y, text_anchor=anchor, fill=self.palette.text)

    def add_grid_line(self, label: str, x: float | None = None, y: float | None = None) -> None:
        """Add a grid line with the tick `label`: vertical at `x`, or horizontal at `y`."""
        right, bottom = self.width - MARGIN_RIGHT, self.height - MARGIN_BOTTOM
        if x is not None:
            self.add_element("line", x1=x, x2=x, y1=MARGIN_TOP, y2=bottom, stroke=self.palette.grid)
            if x + CHARACTER_WIDTH * len(label) / 2 < self.width:
                self.add_text(label, x, bottom + FONT_SIZE + 4)
        elif y is not None:
            self.add_element("line", x1=MARGIN_LEFT, x2=right, y1=y, y2=y, stroke=self.palette.grid)
            self.add_text(label, MARGIN_LEFT - 5, y + 4, "end")


def draw_bar_chart(bars: Sequence[Bar], width: int, height: int, palette: ChartPalette) -> Chart:
    chart = Chart(width, height, palette)
    bottom = height - MARGIN_BOTTOM
    max_count = max([1, *(bar.event_count for bar in bars)])
    tick_step = max(round(_round_up_step(max_count / max((bottom - MARGIN_TOP) // 36, 1))), 1)
    axis_max = tick_step * math.ceil(max_count / tick_step)
    scale = (bottom - MARGIN_TOP) / axis_max
    for value in range(0, axis_max + 1, tick_step):
        chart.add_grid_line(f"{value:,}", y=bottom - value * scale)
    slot_width = (width - MARGIN_LEFT - MARGIN_RIGHT) / max(len(bars), 1)
    bar_width = min(0.82 * slot_width, 48.0)
    label_width = CHARACTER_WIDTH * max((len(bar.tick_label) for bar in bars), default=0) + 14
    for index, bar in enumerate(bars):
        left = MARGIN_LEFT + index * slot_width
        center = left + slot_width / 2
        for count, color in (
            (bar.event_count, palette.unconfirmed),
            (bar.confirmed_count, palette.confirmed),
        ):
            if count:
                bar_height = max(count * scale, 1.5)  # keeps a single event visible
                chart.add_element(
                    "rect",
                    bar,
                    x=center - bar_width / 2,
                    y=bottom - bar_height,
                    width=bar_width,
                    height=bar_height,
                    fill=color,
                )
        label_stride = math.ceil(label_width / slot_width)
        if index % label_stride == 0 and center + label_width / 2 - 7 <= width:
            chart.add_text(bar.tick_label, center, bottom + FONT_SIZE + 4)
        chart.hit_regions.append((Box(left, MARGIN_TOP, slot_width, bottom - MARGIN_TOP), bar))
    return chart


def draw_station_map(
    markers: Sequence[StationMarker],
    width: int,
    height: int,
    palette: ChartPalette,
    min_tick_step: float = 0,
) -> Chart:
    """Plot `markers` at one distance scale on both axes, with area proportional to event count.

    `min_tick_step` is the minimum spacing of the grid lines, in degrees.
    """
    chart = Chart(width, height, palette)
    if not markers:
        chart.add_text(
            "A field sheet with coordinates puts the stations here.", width / 2, height / 2
        )
        return chart
    latitudes, longitudes = np.array([(marker.latitude, marker.longitude) for marker in markers]).T
    if np.ptp(longitudes) > 180:  # the survey crosses the antimeridian
        longitudes %= 360
    center_latitude = (latitudes.min() + latitudes.max()) / 2
    center_longitude = (longitudes.min() + longitudes.max()) / 2
    # The length of a degree of longitude, relative to a degree of latitude.
    aspect = max(math.cos(math.radians(center_latitude)), 0.01)
    plot_width = max(width - MARGIN_LEFT - MARGIN_RIGHT, 90)
    plot_height = max(height - MARGIN_TOP - MARGIN_BOTTOM, 86)
    min_extent = max(MIN_EXTENT_DEGREES, 2 * min_tick_step)
    scale = min(
        (plot_width - 80) / max(float(np.ptp(longitudes)) * aspect, min_extent),
        (plot_height - 76) / max(float(np.ptp(latitudes)), min_extent),
    )

    # Leave room for the scale bar below the southernmost label.
    center_latitude -= 12 / scale

    def project_longitude(longitude: float) -> float:
        return float(MARGIN_LEFT + plot_width / 2 + (longitude - center_longitude) * aspect * scale)

    def project_latitude(latitude: float) -> float:
        return float(MARGIN_TOP + plot_height / 2 - (latitude - center_latitude) * scale)

    for tick in _compute_ticks(
        center_longitude, plot_width / (aspect * scale), plot_width / 80, min_tick_step
    ):
        chart.add_grid_line(f"{round((tick + 180) % 360 - 180, 4):g}°", x=project_longitude(tick))
    for tick in _compute_ticks(
        center_latitude, plot_height / scale, plot_height / 50, min_tick_step
    ):
        chart.add_grid_line(f"{tick:g}°", y=project_latitude(tick))
    max_count = max(1, *(marker.bar.event_count for marker in markers))
    for index in sorted(range(len(markers)), key=lambda index: -markers[index].bar.event_count):
        x, y = project_longitude(longitudes[index]), project_latitude(latitudes[index])
        _draw_marker(chart, markers[index], x, y, max_count)
    _draw_marker_labels(chart)
    _draw_scale_bar(chart, scale / METERS_PER_DEGREE, plot_width / 4)
    return chart


def _draw_scale_bar(chart: Chart, pixels_per_meter: float, max_length: float) -> None:
    """Draw a bar of a round distance, at most `max_length` pixels long, below the markers."""
    meters = _round_up_step(max_length / pixels_per_meter / 2.5)
    left, y = MARGIN_LEFT + 6, chart.height - MARGIN_BOTTOM - 4
    right = left + meters * pixels_per_meter
    chart.add_element(
        "polyline",
        points=f"{left},{y - 5} {left},{y} {right:.1f},{y} {right:.1f},{y - 5}",
        fill="none",
        stroke=chart.palette.text,
        stroke_width=2,
    )
    chart.add_text(
        f"{meters / 1000:,g} km" if meters >= 1000 else f"{meters:g} m", right + 6, y + 1, "start"
    )


def _draw_marker(chart: Chart, marker: StationMarker, x: float, y: float, max_count: int) -> None:
    bar = marker.bar
    radius = max(MAX_MARKER_RADIUS * math.sqrt(bar.event_count / max_count), 4.0)
    if marker.is_unknown:
        cross = f"M{x - 4:.1f} {y - 4:.1f}l8 8m0 -8l-8 8"
        chart.add_element("path", bar, d=cross, stroke=chart.palette.text, stroke_width=1.5)
    else:
        fill = chart.palette.unconfirmed if bar.event_count else "none"
        chart.add_element("circle", bar, cx=x, cy=y, r=radius, fill=fill, stroke=chart.palette.text)
    if bar.confirmed_count:
        chart.add_element(
            "circle",
            bar,
            cx=x,
            cy=y,
            r=radius * math.sqrt(bar.confirmed_count / bar.event_count),
            fill=chart.palette.confirmed,
        )
    chart.hit_regions.append((Box(x - radius, y - radius, 2 * radius, 2 * radius), bar))


def _draw_marker_labels(chart: Chart) -> None:
    occupied_boxes = [box for box, _ in chart.hit_regions]
    for marker_box, bar in chart.hit_regions:
        text = shorten_label(bar.tick_label, MAX_LABEL_LENGTH)
        center = marker_box.x + marker_box.width / 2
        text_width = CHARACTER_WIDTH * len(text)
        text_box = Box(
            center - text_width / 2, marker_box.y + marker_box.height + 1, text_width, FONT_SIZE + 2
        )
        # Omit a label that would overlap a marker or another label.
        if not any(map(text_box.compute_iou, occupied_boxes)):
            occupied_boxes.append(text_box)
            chart.add_text(text, center, text_box.y + FONT_SIZE)


def shorten_label(label: str, max_length: int) -> str:
    """Keep the end of `label`, where the names of stations and seasons usually differ."""
    return label if len(label) <= max_length else f"…{label[1 - max_length :]}"


def _round_up_step(min_step: float) -> float:
    """Round `min_step` up to 1, 2 or 5 times a power of ten."""
    power = 10 ** math.floor(math.log10(min_step))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= min_step)


def _compute_ticks(center: float, extent: float, max_count: float, min_step: float) -> list[float]:
    step = max(_round_up_step(extent / max_count), min_step)
    first, last = math.ceil((center - extent / 2) / step), math.floor((center + extent / 2) / step)
    return [round(multiple * step, 4) for multiple in range(first, last + 1)]
