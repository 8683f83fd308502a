"""The widget that displays a chart."""

from collections.abc import Callable

from PySide6.QtCore import QEvent, QRectF, QSize, Qt, Signal
from PySide6.QtGui import QMouseEvent, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtSvg import QSvgRenderer
from PySide6.QtWidgets import (
    QToolTip,
    QWidget,
)

from app.gui.common.factories import (
    format_tooltip,
    paint_panel_background,
)
from app.gui.common.theme import get_chart_palette
from app.reporting.charts import Bar, Chart, ChartPalette

# Draws a chart for a width and height in pixels and a palette.
type ChartFactory = Callable[[int, int, ChartPalette], Chart]


class ChartView(QWidget):
    """Displays an SVG chart whose bars and markers have tooltips and can be clicked."""

    clicked = Signal(Bar)

    def __init__(self, accessible_name: str) -> None:
        super().__init__(
            accessibleName=accessible_name, minimumSize=QSize(240, 120), mouseTracking=True
        )
        self._chart_factory: ChartFactory | None = None
        self.chart: Chart | None = None
        self._renderer = QSvgRenderer(self)

    def set_chart_factory(self, factory: ChartFactory | None) -> None:
        self._chart_factory = factory
        self.chart = factory(self.width(), self.height(), get_chart_palette()) if factory else None
        if self.chart is not None:
            self._renderer.load(self.chart.svg.encode())
        self.update()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.set_chart_factory(self._chart_factory)

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.PaletteChange:
            self.set_chart_factory(self._chart_factory)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            paint_panel_background(painter, self.rect(), self.palette())
            if self.chart is not None:
                self._renderer.render(painter, QRectF(self.rect()))

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        bar = self._find_bar(event)
        self.setCursor(
            Qt.CursorShape.PointingHandCursor
            if bar and bar.event_count
            else Qt.CursorShape.ArrowCursor
        )
        tooltip = format_tooltip(f"{bar.title}: {bar.detail}" if bar else "")
        QToolTip.showText(event.globalPosition().toPoint(), tooltip, self)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        bar = self._find_bar(event)
        if bar and bar.event_count and event.button() == Qt.MouseButton.LeftButton:
            self.clicked.emit(bar)

    def _find_bar(self, event: QMouseEvent) -> Bar | None:
        return (
            self.chart.find_bar(event.position().x(), event.position().y()) if self.chart else None
        )
