"""A zoomable image with labeled boxes and a heatmap drawn over it.

Scene coordinates are the pixels of the full-resolution image, which is also the unit of `Box`.
Outlines and captions are painted in viewport coordinates, so zooming does not scale them.
"""

from dataclasses import dataclass

from PySide6.QtCore import QPoint, QPointF, QRect, QRectF, QSize, Qt, Signal
from PySide6.QtGui import (
    QColor,
    QImage,
    QPainter,
    QPen,
    QResizeEvent,
    QTransform,
    QWheelEvent,
)
from PySide6.QtWidgets import (
    QGraphicsRectItem,
    QGraphicsScene,
    QGraphicsView,
    QStyleOptionGraphicsItem,
    QWidget,
)

from app.domain.records import Box
from app.gui.common.theme import IMAGE_BACKGROUND_COLOR, IMAGE_TEXT_COLOR, get_contrasting_color

MARGIN = 8  # viewport pixels around the image
MAX_ZOOM = 24
ZOOM_STEP = 1.3
# Below this scale, QPainter's bilinear filter aliases visibly.
PRESCALE_THRESHOLD = 0.6


@dataclass(frozen=True)
class BoxOverlay:
    box: Box
    caption: str
    color: QColor
    is_prediction: bool = False  # A predicted box is dashed, and a manual one solid.


class BoxItem(QGraphicsRectItem):
    def __init__(self, key: int | None, overlay: BoxOverlay) -> None:
        super().__init__(*overlay.box.xywh)
        self.setPen(Qt.PenStyle.NoPen)
        self.key = key
        self.overlay = overlay
        self.is_selected = False

    def paint(
        self, painter: QPainter, option: QStyleOptionGraphicsItem, widget: QWidget | None = None
    ) -> None:
        outline = painter.worldTransform().mapRect(self.rect())
        painter.resetTransform()
        painter.setBrush(Qt.BrushStyle.NoBrush)
        line_width = 3 if self.is_selected else 1.6
        halo_color = get_contrasting_color(self.overlay.color)
        halo_color.setAlpha(120)
        style = Qt.PenStyle.DashLine if self.overlay.is_prediction else Qt.PenStyle.SolidLine
        # The halo keeps a light box visible against the sky, and a dark one at night.
        for pen in (QPen(halo_color, line_width + 2), QPen(self.overlay.color, line_width, style)):
            painter.setPen(pen)
            painter.drawRect(outline)
        if self.overlay.caption and widget is not None:
            self._paint_caption(painter, outline, widget)

    def _paint_caption(self, painter: QPainter, outline: QRectF, viewport: QWidget) -> None:
        metrics = painter.fontMetrics()
        rect = QRectF(
            0, 0, metrics.horizontalAdvance(self.overlay.caption) + 10, metrics.height() + 2
        )
        # The caption sits above the box, shifted as needed to stay inside the viewport.
        left = max(min(outline.left() - 1, viewport.width() - rect.width()), 0)
        rect.moveBottomLeft(QPointF(left, max(outline.top(), rect.height())))
        painter.fillRect(rect, self.overlay.color)
        painter.setPen(get_contrasting_color(self.overlay.color))
        painter.drawText(rect, Qt.AlignmentFlag.AlignCenter, self.overlay.caption)


class ImageView(QGraphicsView):
    zoom_changed = Signal()

    def __init__(self) -> None:
        super().__init__(  # type: ignore[call-overload]  # The stubs omit inherited properties.
            acceptDrops=False,  # The main window handles dropped files.
            frameShape=QGraphicsView.Shape.NoFrame,
            focusPolicy=Qt.FocusPolicy.NoFocus,
            horizontalScrollBarPolicy=Qt.ScrollBarPolicy.ScrollBarAlwaysOff,
            verticalScrollBarPolicy=Qt.ScrollBarPolicy.ScrollBarAlwaysOff,
            minimumSize=QSize(200, 150),
            interactive=False,
            # Outlines and captions extend beyond the bounding rectangles of their items.
            viewportUpdateMode=QGraphicsView.ViewportUpdateMode.FullViewportUpdate,
            renderHints=QPainter.RenderHint.Antialiasing
            | QPainter.RenderHint.SmoothPixmapTransform,
        )
        self.setScene(QGraphicsScene(self, itemIndexMethod=QGraphicsScene.ItemIndexMethod.NoIndex))
        self.image: QImage | None = None
        self.image_size = (1, 1)
        self.message = ""
        self.heatmap: QImage | None = None
        self.heatmap_opacity = 1.0
        self.zoom = 1.0  # relative to the scale at which the whole image fits
        self._box_items: dict[int, BoxItem] = {}
        self._prescaled_image = QImage()

    @property
    def overlays(self) -> dict[int, BoxOverlay]:
        return {key: item.overlay for key, item in self._box_items.items()}

    @property
    def selected_key(self) -> int | None:
        return next((key for key, item in self._box_items.items() if item.is_selected), None)

    @selected_key.setter
    def selected_key(self, key: int | None) -> None:
        for item in self._box_items.values():
            item.is_selected = item.key == key
            item.setZValue(item.is_selected)
        self.viewport().update()

    def show_image(self, image: QImage, full_size: tuple[int, int]) -> None:
        """Show `image`, which may be a downscaled copy of an image of `full_size` pixels."""
        self.image = image
        self._prescaled_image = QImage()
        if full_size != self.image_size:
            center = self.map_to_image(QRectF(self.rect()).center())
            (old_width, old_height), (width, height) = self.image_size, full_size
            self.image_size = full_size
            self._update_transform()
            self.centerOn(center.x() * width / old_width, center.y() * height / old_height)
        self.viewport().update()

    def show_message(self, message: str) -> None:
        self.image = None
        self.message = message
        self.show_overlays({})

    def show_overlays(
        self, overlays: dict[int, BoxOverlay], selected_key: int | None = None
    ) -> None:
        for item in self._box_items.values():
            self.scene().removeItem(item)
        self._box_items = {key: BoxItem(key, overlay) for key, overlay in overlays.items()}
        for item in self._box_items.values():
            self.scene().addItem(item)
        self.selected_key = selected_key

    def show_heatmap(self, heatmap: QImage | None, opacity: float) -> None:
        self.heatmap = heatmap
        self.heatmap_opacity = opacity
        self.viewport().update()

    def map_to_image(self, position: QPointF) -> QPointF:
        """Map the viewport `position` to image pixels. Unlike `mapToScene`, it does not round."""
        return self.viewportTransform().inverted()[0].map(position)

    def is_box_in_view(self, box: Box) -> bool:
        """Return whether the center of `box` is on screen, which zooming in can prevent."""
        center = self.viewportTransform().map(QRectF(*box.xywh).center())
        return self.image is not None and self.viewport().rect().contains(center.toPoint())

    def set_zoom(self, zoom: float, anchor: QPointF | None = None) -> None:
        """Zoom about the viewport position `anchor`, which defaults to the center."""
        anchor = QRectF(self.rect()).center() if anchor is None else anchor
        image_point = self.map_to_image(anchor)
        self.zoom = min(max(zoom, 1), MAX_ZOOM)
        self._update_transform()
        self.pan_view((anchor - self.viewportTransform().map(image_point)).toPoint())
        self.zoom_changed.emit()

    def pan_view(self, offset: QPoint) -> None:
        self.horizontalScrollBar().setValue(self.horizontalScrollBar().value() - offset.x())
        self.verticalScrollBar().setValue(self.verticalScrollBar().value() - offset.y())

    def sizeHint(self) -> QSize:
        # The default depends on the zoom, which would change the page layout.
        return self.minimumSize()

    def resizeEvent(self, event: QResizeEvent) -> None:
        center = self.map_to_image(QRectF(QPointF(), event.oldSize()).center())
        super().resizeEvent(event)
        self._update_transform()
        self.centerOn(center)

    def wheelEvent(self, event: QWheelEvent) -> None:
        self.set_zoom(self.zoom * ZOOM_STEP ** (event.angleDelta().y() / 120), event.position())

    def drawBackground(self, painter: QPainter, rect: QRectF | QRect) -> None:
        image_rect = painter.worldTransform().mapRect(QRectF(0, 0, *self.image_size))
        painter.save()
        painter.resetTransform()
        painter.fillRect(self.rect(), QColor(IMAGE_BACKGROUND_COLOR))
        if self.image is None:
            painter.setPen(QColor(IMAGE_TEXT_COLOR))
            painter.drawText(
                self.rect().adjusted(24, 0, -24, 0),
                Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap,
                self.message,
            )
        else:
            painter.drawImage(image_rect, self._prescale_image(self.image, image_rect))
            if self.heatmap is not None:
                painter.setOpacity(self.heatmap_opacity)
                painter.drawImage(image_rect, self.heatmap)
        painter.restore()

    def _update_transform(self) -> None:
        width, height = self.image_size
        scale = self.zoom * min(
            (self.width() - 2 * MARGIN) / width, (self.height() - 2 * MARGIN) / height
        )
        # One pixel less than the margin, so that rounding cannot make a fitted image scrollable.
        padding = (MARGIN - 1) / scale
        self.setSceneRect(-padding, -padding, width + 2 * padding, height + 2 * padding)
        self.setTransform(QTransform.fromScale(scale, scale))

    def _prescale_image(self, image: QImage, target_rect: QRectF) -> QImage:
        size = (target_rect.size() * self.devicePixelRatioF()).toSize()
        if size.width() > PRESCALE_THRESHOLD * image.width():
            return image
        if self._prescaled_image.size() != size:
            self._prescaled_image = image.scaled(
                size, mode=Qt.TransformationMode.SmoothTransformation
            )
        return self._prescaled_image
