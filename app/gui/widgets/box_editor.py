"""An image view in which boxes are drawn, selected, moved and resized with the mouse."""

from dataclasses import dataclass
from typing import NamedTuple

from PySide6.QtCore import QEvent, QLineF, QPoint, QPointF, QRect, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QKeyEvent, QMouseEvent, QPainter, QPen

from app.domain.records import Box
from app.gui.widgets.image_view import BoxItem, BoxOverlay, ImageView

# In viewport pixels.
HIT_TOLERANCE = 6
MIN_DRAG_DISTANCE = 4
HANDLE_SIZE = 8


class DragHandle(NamedTuple):
    """The edge that a drag moves on each axis: -1 is left or top, 1 right or bottom, 0 neither."""

    x: int
    y: int


MOVE_HANDLE = DragHandle(0, 0)
RESIZE_HANDLES = [DragHandle(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1) if x or y]
_CURSOR_SHAPES: dict[DragHandle | None, Qt.CursorShape] = {
    None: Qt.CursorShape.CrossCursor,
    MOVE_HANDLE: Qt.CursorShape.SizeAllCursor,
    **{DragHandle(sign, 0): Qt.CursorShape.SizeHorCursor for sign in (-1, 1)},
    **{DragHandle(0, sign): Qt.CursorShape.SizeVerCursor for sign in (-1, 1)},
    **{DragHandle(sign, sign): Qt.CursorShape.SizeFDiagCursor for sign in (-1, 1)},
    **{DragHandle(sign, -sign): Qt.CursorShape.SizeBDiagCursor for sign in (-1, 1)},
}


def find_handle(rect: QRectF, point: QPointF, tolerance: float) -> DragHandle | None:
    """Return the handle of `rect` within `tolerance` of `point`, all in image pixels."""
    x = _find_edge(rect.x(), rect.width(), point.x(), tolerance)
    y = _find_edge(rect.y(), rect.height(), point.y(), tolerance)
    return None if x is None or y is None else DragHandle(x, y)


def _find_edge(start: float, length: float, position: float, tolerance: float) -> int | None:
    if not start - tolerance <= position <= start + length + tolerance:
        return None
    # Even a small box keeps an interior by which it can be moved.
    inner_tolerance = min(tolerance, length / 4)
    if position <= start + inner_tolerance:
        return -1
    return 1 if position >= start + length - inner_tolerance else 0


def drag_box(
    box: Box, handle: DragHandle, dx: float, dy: float, image_size: tuple[int, int]
) -> Box:
    image_width, image_height = image_size
    if handle == MOVE_HANDLE:
        x = max(min(box.x + dx, image_width - box.width), 0)
        y = max(min(box.y + dy, image_height - box.height), 0)
        return Box(x, y, box.width, box.height)
    left, top, right, bottom = box.corners
    return Box.from_corners(
        left + dx if handle.x < 0 else left,
        top + dy if handle.y < 0 else top,
        right + dx if handle.x > 0 else right,
        bottom + dy if handle.y > 0 else bottom,
    ).clip_to_size(image_width, image_height)


@dataclass
class _DragState:
    key: int | None  # None while a new box is being drawn
    handle: DragHandle
    origin: QPointF
    original_box: Box
    dragged_box: Box | None = None  # None until the pointer has moved `MIN_DRAG_DISTANCE`


class BoxEditor(ImageView):
    """A click selects a box, a drag on the selected box edits it, and any other drag draws one.

    A box can therefore be drawn inside another, and no box is moved by accident. The editor only
    emits signals: the page saves the change and passes the saved boxes to `show_overlays`.
    """

    box_drawn = Signal(Box)
    box_edited = Signal(int, Box)  # overlay key, new box
    selection_changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.viewport().setMouseTracking(True)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.is_locked = False
        self._drag: _DragState | None = None
        self._pan_position: QPoint | None = None
        self._pointer_position: QPointF | None = None
        self._new_box_item = BoxItem(None, BoxOverlay(Box(0, 0, 0, 0), "", QColor("white")))
        self._new_box_item.setZValue(2)
        self.scene().addItem(self._new_box_item)
        self._set_drag(None)

    def show_overlays(
        self, overlays: dict[int, BoxOverlay], selected_key: int | None = None
    ) -> None:
        # Late suggestions and finished jobs must not interrupt a drag whose box is unchanged.
        drag = self._drag
        if drag is not None and drag.key is not None:
            if drag.key in overlays and overlays[drag.key].box == drag.original_box:
                selected_key = drag.key
            else:
                drag = None
        super().show_overlays(overlays, selected_key)
        self._set_drag(drag)

    def lock_editing(self) -> None:
        """Keep the current image visible but read-only, while the next one loads."""
        self.is_locked = True
        self.selected_key = None
        self._set_drag(None)

    def select_box(self, key: int | None) -> None:
        self.selected_key = key
        self.selection_changed.emit()

    def select_box_at(self, position: QPointF) -> int | None:
        """Select the box at the viewport `position`, and return its key.

        The smallest box wins, so that a box inside another can be selected.
        """
        hit_rect = QRect(position.toPoint(), position.toPoint()).adjusted(
            -HIT_TOLERANCE, -HIT_TOLERANCE, HIT_TOLERANCE, HIT_TOLERANCE
        )
        hit_items = self.items(hit_rect, Qt.ItemSelectionMode.IntersectsItemBoundingRect)
        areas = {
            key: item.rect().width() * item.rect().height()
            for key, item in self._box_items.items()
            if item in hit_items and not self.is_locked
        }
        self.select_box(min(areas, key=areas.__getitem__, default=None))
        return self.selected_key

    def mousePressEvent(self, event: QMouseEvent) -> None:
        is_left = event.button() == Qt.MouseButton.LeftButton
        has_control = event.modifiers() & Qt.KeyboardModifier.ControlModifier
        if event.button() == Qt.MouseButton.MiddleButton or (is_left and has_control):
            self._pan_position = event.position().toPoint()
            self.viewport().setCursor(Qt.CursorShape.ClosedHandCursor)
        elif is_left and self.image is not None and not self.is_locked:
            point = self.map_to_image(event.position())
            key, handle = self.selected_key, self._find_selected_handle(event.position())
            if key is not None and handle is not None:
                self._drag = _DragState(key, handle, point, self.overlays[key].box)
            else:
                self._drag = _DragState(
                    None, DragHandle(1, 1), point, Box(point.x(), point.y(), 0, 0)
                )

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        # A drag can start right after a click.
        self.mousePressEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._pointer_position = position = event.position()
        self.viewport().update()
        if self._pan_position is not None:
            self.pan_view(position.toPoint() - self._pan_position)
            self._pan_position = position.toPoint()
        elif (drag := self._drag) is not None:
            offset = self.map_to_image(position) - drag.origin
            if drag.dragged_box or offset.manhattanLength() >= self._to_image_length(
                MIN_DRAG_DISTANCE
            ):
                drag.dragged_box = drag_box(
                    drag.original_box, drag.handle, offset.x(), offset.y(), self.image_size
                )
                self._set_drag(drag)
        else:
            shape = _CURSOR_SHAPES[self._find_selected_handle(position)]
            self.viewport().setCursor(Qt.CursorShape.ArrowCursor if self.image is None else shape)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._pan_position = None
        if (drag := self._drag) is None or event.button() != Qt.MouseButton.LeftButton:
            return
        self.mouseMoveEvent(event)
        self._set_drag(None)
        min_side = 0 if drag.handle == MOVE_HANDLE else self._to_image_length(MIN_DRAG_DISTANCE)
        if (box := drag.dragged_box) is None:
            self.select_box_at(event.position())
        elif min(box.width, box.height) < min_side:
            return
        elif drag.key is None:
            self.box_drawn.emit(box)
        else:
            self.box_edited.emit(drag.key, box)

    def leaveEvent(self, event: QEvent) -> None:
        self._pointer_position = None
        self.viewport().update()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape and (self._drag or self.selected_key is not None):
            self._set_drag(None)
            self.select_box(None)
        else:
            event.ignore()  # The base class would scroll on the arrow keys, which the page uses.

    def drawForeground(self, painter: QPainter, rect: QRectF | QRect) -> None:
        painter.resetTransform()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
        position = self._pointer_position
        if (
            position is not None
            and self.image is not None
            and self._find_selected_handle(position) is None
        ):
            self._paint_crosshair(painter, position)
        if self.selected_key is not None and not self._new_box_item.isVisible():
            self._paint_handles(
                painter, self.viewportTransform().mapRect(self._box_items[self.selected_key].rect())
            )

    def _paint_crosshair(self, painter: QPainter, position: QPointF) -> None:
        # These guide lines help to align a corner with the animal's extent.
        x, y = position.x(), position.y()
        for pen in (QPen(QColor(0, 0, 0, 130)), QPen(QColor("white"), 1, Qt.PenStyle.DotLine)):
            painter.setPen(pen)
            painter.drawLines([QLineF(0, y, self.width(), y), QLineF(x, 0, x, self.height())])

    def _paint_handles(self, painter: QPainter, outline: QRectF) -> None:
        painter.setPen(QColor("black"))
        painter.setBrush(QColor("white"))
        for handle in RESIZE_HANDLES:
            offset = QPointF(handle.x * outline.width(), handle.y * outline.height()) / 2
            painter.drawRect(
                QRectF(-HANDLE_SIZE / 2, -HANDLE_SIZE / 2, HANDLE_SIZE, HANDLE_SIZE).translated(
                    outline.center() + offset
                )
            )

    def _set_drag(self, drag: _DragState | None) -> None:
        """Make `drag` current and preview its box. All other items show their saved boxes."""
        self._drag = drag
        for item in (*self._box_items.values(), self._new_box_item):
            preview_box = drag.dragged_box if drag and drag.key == item.key else None
            item.setRect(*(preview_box or item.overlay.box).xywh)
            item.setVisible(item.key is not None or preview_box is not None)

    def _find_selected_handle(self, position: QPointF) -> DragHandle | None:
        if self.selected_key is None:
            return None
        return find_handle(
            self._box_items[self.selected_key].rect(),
            self.map_to_image(position),
            self._to_image_length(HIT_TOLERANCE),
        )

    def _to_image_length(self, viewport_length: float) -> float:
        return viewport_length / self.transform().m11()
