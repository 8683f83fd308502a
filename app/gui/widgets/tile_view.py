"""The model, view and delegate for long lists of captioned thumbnails, loaded on demand."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from PySide6.QtCore import (
    QAbstractListModel,
    QItemSelectionModel,
    QModelIndex,
    QPersistentModelIndex,
    QRect,
    QSize,
    Qt,
    Signal,
)
from PySide6.QtGui import QColor, QFont, QFontMetrics, QPainter, QPalette, QPen
from PySide6.QtWidgets import (
    QApplication,
    QListView,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
)

from app.domain.filters import IntArray
from app.domain.records import ANIMAL, ResultBox
from app.errors import EXPECTED_ERRORS
from app.gui.common.theme import IMAGE_BACKGROUND_COLOR, WARNING_COLOR, create_icon
from app.gui.widgets.thumbnails import ThumbnailLoader, ThumbnailSource
from app.reporting.labels import format_label

type ModelIndex = QModelIndex | QPersistentModelIndex

ROOT_INDEX = QModelIndex()
ROWS_PER_PAGE = 40  # items loaded by one query
ROWS_PER_FETCH = 1000  # rows exposed to the view by one `fetchMore`
MAX_SELECT_ALL_ROWS = 5000
ROW_THUMBNAIL_SIZE = QSize(84, 60)
PADDING = 4
BADGE_SIZE = 18
MIN_CAPTION_SCALE = 0.75


@dataclass(frozen=True)
class Tile:
    title: str
    detail: str = ""  # may have several lines
    thumbnail: ThumbnailSource | None = None
    is_checked: bool = False
    is_dimmed: bool = False
    is_title_muted: bool = False
    icon_names: tuple[str, ...] = ()  # badges in the thumbnail's top left corner
    corner_texts: tuple[str, str] = ("", "")  # in the thumbnail's bottom left and right corners


def create_crop_tile(result_box: ResultBox | None) -> Tile:
    """Return the tile of `result_box`. None stands for a box that no longer exists."""
    if result_box is None:
        return Tile("replaced", is_dimmed=True)
    source = (result_box.image_id, result_box.box)
    if result_box.is_overridden:
        return Tile("dismissed", thumbnail=source, is_dimmed=True)
    return Tile(
        format_label(result_box.label),
        thumbnail=source,
        is_checked=result_box.is_confirmed,
        # Most crops have this label, and the species names must stand out among them.
        is_title_muted=result_box.label == ANIMAL,
    )


def fit_caption_font(font: QFont, text: str, width: int) -> QFont:
    """Return `font`, reduced as needed to fit `text` in `width` pixels, to `MIN_CAPTION_SCALE`."""
    fitted_font = QFont(font)
    while (
        QFontMetrics(fitted_font).horizontalAdvance(text) >= width
        and fitted_font.pointSizeF() > MIN_CAPTION_SCALE * font.pointSizeF()
    ):
        fitted_font.setPointSizeF(fitted_font.pointSizeF() - 0.25)
    return fitted_font


class TileListModel[Item](QAbstractListModel):
    """A list of integer keys. `load_items` loads their items, one page at a time."""

    def __init__(
        self, load_items: Callable[[list[int]], Sequence[Item]], create_tile: Callable[[Item], Tile]
    ) -> None:
        super().__init__()
        self._load_items = load_items
        self.create_tile = create_tile
        self.keys: IntArray = np.zeros(0, np.int64)
        self._fetched_count = 0
        self._pages: dict[int, Sequence[Item]] = {}

    def set_keys(self, keys: IntArray | Sequence[int]) -> None:
        self.beginResetModel()
        self.keys = np.asarray(keys, np.int64)
        self.invalidate_items()
        self._fetched_count = min(len(self.keys), ROWS_PER_FETCH)
        self.endResetModel()

    def append_keys(self, keys: IntArray) -> None:
        """Append `keys` without resetting the model, which preserves the selection."""
        was_fully_fetched = self._fetched_count == len(self.keys)
        self.keys = np.concatenate([self.keys, keys])
        self.invalidate_items()
        if was_fully_fetched:
            self.fetch_through_row(self._fetched_count)

    def invalidate_items(self) -> None:
        self._pages = {}

    def get_item(self, row: int) -> Item:
        page, offset = divmod(row, ROWS_PER_PAGE)
        if page not in self._pages:
            self._pages[page] = self._load_items(self.get_page_keys(page))
        return self._pages[page][offset]

    def get_page_keys(self, page: int) -> list[int]:
        return [int(key) for key in self.keys[page * ROWS_PER_PAGE :][:ROWS_PER_PAGE]]

    def has_page(self, page: int) -> bool:
        return page in self._pages

    def store_page(self, page: int, keys: list[int], items: Sequence[Item]) -> None:
        """Store the `items` that a worker has loaded for `keys`, if those are still on `page`."""
        if keys == self.get_page_keys(page):
            self._pages[page] = items

    def find_row(self, key: int) -> int | None:
        rows = np.flatnonzero(self.keys == key)
        return int(rows[0]) if len(rows) else None

    def fetch_through_row(self, row: int) -> None:
        """Expose `row` and the batch after it to the view, unless `row` is already exposed."""
        row_count = min(len(self.keys), row + ROWS_PER_FETCH)
        if self._fetched_count <= row < row_count:
            self.beginInsertRows(ROOT_INDEX, self._fetched_count, row_count - 1)
            self._fetched_count = row_count
            self.endInsertRows()

    def rowCount(self, parent: ModelIndex = ROOT_INDEX) -> int:
        return 0 if parent.isValid() else self._fetched_count

    def canFetchMore(self, parent: ModelIndex) -> bool:
        return self._fetched_count < len(self.keys)

    def fetchMore(self, parent: ModelIndex) -> None:
        self.fetch_through_row(self._fetched_count)

    def data(self, index: ModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> str | None:
        if role != Qt.ItemDataRole.AccessibleTextRole:
            return None
        tile = self.create_tile(self.get_item(index.row()))
        return f"{tile.title} {tile.detail}"


class TileView[Item](QListView):
    """Shows one tile per row or, given `grid_size`, a grid of square thumbnails of that size."""

    current_changed = Signal()

    def __init__(
        self,
        tile_model: TileListModel[Item],
        thumbnails: ThumbnailLoader,
        grid_size: int | None = None,
        multi_select: bool = False,
        caption_line_count: int = 1,
    ) -> None:
        super().__init__(  # type: ignore[call-arg]  # The stubs omit inherited properties.
            uniformItemSizes=True,
            horizontalScrollBarPolicy=Qt.ScrollBarPolicy.ScrollBarAlwaysOff,
            verticalScrollMode=QListView.ScrollMode.ScrollPerPixel,
            selectionMode=QListView.SelectionMode.ExtendedSelection
            if multi_select
            else QListView.SelectionMode.SingleSelection,
        )
        self.tile_model = tile_model
        self.caption_line_count = caption_line_count
        self.displayed_keys: set[int] = set()  # of the tiles painted since the last model reset
        self.setModel(tile_model)
        tile_model.modelReset.connect(self.displayed_keys.clear)
        self.setItemDelegate(_TileDelegate(self, thumbnails, grid_size))
        if grid_size:
            self.setFlow(QListView.Flow.LeftToRight)
            self.setWrapping(True)
            self.setResizeMode(QListView.ResizeMode.Adjust)
        self.selectionModel().currentChanged.connect(lambda: self.current_changed.emit())
        self._thumbnails = thumbnails
        # The rows that were painted without their thumbnail, by its source.
        self.waiting_rows: dict[ThumbnailSource, set[int]] = {}
        thumbnails.loaded.connect(self._repaint_missing_thumbnails)

    def get_current_item(self) -> Item | None:
        index = self.currentIndex()
        return self.tile_model.get_item(index.row()) if index.isValid() else None

    def get_current_key(self) -> int | None:
        index = self.currentIndex()
        return int(self.tile_model.keys[index.row()]) if index.isValid() else None

    def get_selected_rows(self) -> list[int]:
        rows = {index.row() for index in self.selectionModel().selectedIndexes()}
        return sorted(rows or {self.currentIndex().row()} - {-1})

    def get_selected_items(self) -> list[Item]:
        return [self.tile_model.get_item(row) for row in self.get_selected_rows()]

    def get_selected_keys(self) -> list[int]:
        return [int(key) for key in self.tile_model.keys[self.get_selected_rows()]]

    def get_displayed_selection(self) -> tuple[list[Item], int]:
        """Return the selected items that have been on screen, and the number of the others."""
        self.viewport().repaint()
        rows = self.get_selected_rows()
        items = [
            self.tile_model.get_item(row)
            for row in rows
            if self.tile_model.keys[row] in self.displayed_keys
        ]
        return items, len(rows) - len(items)

    def select_row(self, row: int) -> None:
        if 0 <= row < len(self.tile_model.keys):
            self.tile_model.fetch_through_row(row)
            self.selectionModel().setCurrentIndex(
                self.tile_model.index(row), QItemSelectionModel.SelectionFlag.ClearAndSelect
            )

    def move_selection(self, offset: int) -> bool:
        """Move the current row by `offset`, and return whether it changed."""
        row = self.currentIndex().row()
        if row >= 0:
            self.select_row(row + offset)
        return self.currentIndex().row() != row

    def select_next_row(self) -> None:
        self.select_row(max(self.get_selected_rows(), default=-1) + 1)

    def reload_items(self) -> None:
        self.tile_model.invalidate_items()
        self.viewport().update()

    def selectAll(self) -> None:
        while self.tile_model.rowCount() < min(len(self.tile_model.keys), MAX_SELECT_ALL_ROWS):
            self.tile_model.fetchMore(self.rootIndex())
        super().selectAll()

    def keyboardSearch(self, search: str) -> None:
        """Disable type-ahead search: letter keys are shortcuts, and a search loads every row."""

    def _repaint_missing_thumbnails(self, source: ThumbnailSource) -> None:
        for row in self.waiting_rows.pop(source, ()):
            self.update(self.tile_model.index(row))
        if self.waiting_rows and not self._thumbnails.is_busy:
            # The loader dropped these requests. Painting renews those that are still on screen.
            self.waiting_rows.clear()
            self.viewport().update()


class _TileDelegate[Item](QStyledItemDelegate):
    def __init__(
        self, view: TileView[Item], thumbnails: ThumbnailLoader, grid_size: int | None
    ) -> None:
        super().__init__(view)
        self._view = view
        self._thumbnails = thumbnails
        self._is_grid = bool(grid_size)
        self._thumbnail_size = QSize(grid_size, grid_size) if grid_size else ROW_THUMBNAIL_SIZE

    def sizeHint(self, option: QStyleOptionViewItem, index: ModelIndex) -> QSize:
        line_height = self._view.fontMetrics().height() + 1
        caption_height = line_height * self._view.caption_line_count + 1 if self._is_grid else 0
        return self._thumbnail_size + QSize(2 * PADDING, 2 * PADDING + caption_height)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: ModelIndex) -> None:
        model = self._view.tile_model
        self._view.displayed_keys.add(int(model.keys[index.row()]))
        try:
            tile = model.create_tile(model.get_item(index.row()))
        except EXPECTED_ERRORS:
            # A message box would reopen on every repaint.
            tile = Tile("cannot be read")
        palette = QApplication.palette()
        painter.save()
        painter.setRenderHints(
            QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform
        )
        if option.state & QStyle.StateFlag.State_Selected:
            painter.setPen(QPen(palette.highlight(), 2))
            painter.setBrush(palette.alternateBase())
            painter.drawRoundedRect(option.rect.adjusted(1, 1, -1, -1), 5, 5)
        content_rect = option.rect.adjusted(PADDING, PADDING, -PADDING, -PADDING)
        self._paint_thumbnail(
            painter, tile, index.row(), QRect(content_rect.topLeft(), self._thumbnail_size), palette
        )
        self._paint_text(painter, tile, content_rect, palette)
        painter.restore()

    def _paint_thumbnail(
        self, painter: QPainter, tile: Tile, row: int, rect: QRect, palette: QPalette
    ) -> None:
        painter.setOpacity(0.35 if tile.is_dimmed else 1)
        painter.fillRect(rect, IMAGE_BACKGROUND_COLOR)
        device_width = round(rect.width() * self._view.devicePixelRatioF())
        pixmap = tile.thumbnail and self._thumbnails.get_pixmap(tile.thumbnail, device_width)
        if pixmap is not None and not pixmap.isNull():
            size = pixmap.size().scaled(rect.size(), Qt.AspectRatioMode.KeepAspectRatio)
            margin = (rect.size() - size) / 2
            painter.drawPixmap(QRect(rect.topLeft(), size).translated(*margin.toTuple()), pixmap)
        elif pixmap is not None or tile.thumbnail is None:
            icon_rect = QRect(0, 0, 28, 28)
            icon_rect.moveCenter(rect.center())
            create_icon("image-off-outline").paint(painter, icon_rect)
        else:
            self._view.waiting_rows.setdefault(tile.thumbnail, set()).add(row)
        painter.setOpacity(1)
        _paint_corner_texts(painter, rect, *tile.corner_texts)
        badge_rect = QRect(rect.left() + 2, rect.top() + 2, BADGE_SIZE, BADGE_SIZE)
        for icon_name in tile.icon_names:
            _paint_badge(painter, badge_rect, icon_name, QColor(WARNING_COLOR), palette)
            badge_rect.translate(BADGE_SIZE + 2, 0)
        if tile.is_checked:
            badge_rect.moveRight(rect.right() - 2)
            _paint_badge(painter, badge_rect, "check-bold", palette.highlight().color(), palette)

    def _paint_text(self, painter: QPainter, tile: Tile, rect: QRect, palette: QPalette) -> None:
        metrics = painter.fontMetrics()
        if self._is_grid:
            line_rect = QRect(
                rect.left(),
                rect.top() + self._thumbnail_size.height() + 1,
                rect.width(),
                metrics.height(),
            )
        else:
            left = rect.left() + self._thumbnail_size.width() + 7
            line_rect = QRect(
                left, rect.center().y() - metrics.height(), rect.right() - left, metrics.height()
            )
        alignment = Qt.AlignmentFlag.AlignCenter if self._is_grid else Qt.AlignmentFlag.AlignLeft
        font = painter.font()
        for number, text in enumerate([tile.title, *tile.detail.splitlines()]):
            is_muted = number > 0 or tile.is_title_muted
            painter.setPen((palette.placeholderText() if is_muted else palette.text()).color())
            # A row's title may be a file name, whose end distinguishes it from the others.
            is_label = self._is_grid and number == 0
            painter.setFont(fit_caption_font(font, text, line_rect.width()) if is_label else font)
            elide_mode = Qt.TextElideMode.ElideRight if is_label else Qt.TextElideMode.ElideMiddle
            painter.drawText(
                line_rect,
                alignment,
                painter.fontMetrics().elidedText(text, elide_mode, line_rect.width()),
            )
            line_rect.translate(0, line_rect.height() + 1)


def _paint_corner_texts(painter: QPainter, rect: QRect, left_text: str, right_text: str) -> None:
    metrics = painter.fontMetrics()
    for text, move_corner, corner in (
        (left_text, QRect.moveBottomLeft, rect.bottomLeft()),
        (right_text, QRect.moveBottomRight, rect.bottomRight()),
    ):
        if text:
            text_rect = QRect(0, 0, metrics.horizontalAdvance(text) + 8, metrics.height() + 1)
            move_corner(text_rect, corner)
            painter.fillRect(text_rect, QColor(0, 0, 0, 170))
            painter.setPen(QColor("white"))
            painter.drawText(text_rect, Qt.AlignmentFlag.AlignCenter, text)


def _paint_badge(
    painter: QPainter, rect: QRect, icon_name: str, color: QColor, palette: QPalette
) -> None:
    painter.setPen(palette.base().color())
    painter.setBrush(color)
    painter.drawEllipse(rect)
    create_icon(icon_name, palette.highlightedText().color().name()).paint(
        painter, rect.adjusted(2, 2, -2, -2)
    )
