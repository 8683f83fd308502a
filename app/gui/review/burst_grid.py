"""The view of the listed bursts, whose items are loaded ahead on a worker thread."""

from functools import partial

from PySide6.QtCore import QPoint, Signal

from app.domain.review.burst_summary import BurstSummary
from app.gui.common.workers import LatestTaskRunner
from app.gui.review.tiles import create_burst_tile
from app.gui.widgets.tile_view import ROWS_PER_PAGE, Tile, TileListModel, TileView
from app.gui.workspace import Workspace
from app.workflows.project.lifecycle import Project
from app.workflows.review.burst_listing import BurstListing, load_burst_summaries

TILE_SIZE = 120

# By page number, its keys and their items.
type Pages = dict[int, tuple[list[int], list[BurstSummary | None]]]


class BurstGrid(TileView[BurstSummary | None]):
    items_refreshed = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(
            TileListModel(self._load_summaries, self._create_tile),
            workspace.thumbnails,
            TILE_SIZE,
            multi_select=True,
            caption_line_count=3,
        )
        self.setAccessibleName("Bursts")
        self._workspace = workspace
        self.listing: BurstListing | None = None
        # By image id, the titles for the edits that the items do not reflect yet: those that are
        # queued, and those that are stored. None keeps the item's title.
        self._queued_titles: dict[int, str | None] = {}
        self._stored_titles: dict[int, str | None] = {}
        self._is_outdated = False  # by an edit that was not queued
        self._page_runner = LatestTaskRunner(self)
        self.verticalScrollBar().valueChanged.connect(self._prefetch_next_page)

    def show_listing(self, listing: BurstListing, pages: Pages) -> None:
        self._page_runner.cancel()
        self.listing = listing
        self.tile_model.set_keys(listing.keys)
        self._store_pages(pages, replaces_all=True)
        self._prefetch_next_page()

    def set_queued_title(self, burst: BurstSummary, title: str | None) -> None:
        """Mark `burst` as having a queued edit, and show any `title` until it is read again."""
        self._queued_titles[burst.result.image_id] = title

    def update_selected_tiles(self) -> None:
        for index in self.selectedIndexes():
            self.update(index)

    def get_selected_bursts(self) -> list[BurstSummary]:
        """Return the selected bursts as all edits so far leave them, without unreadable files."""
        items = self.get_selected_items()
        image_ids = {item.result.image_id for item in items if item}
        has_edit = bool(image_ids & (self._queued_titles | self._stored_titles).keys())
        # A flush restarts the refresh that clears `_is_outdated`, so it is only for these bursts.
        if has_edit:
            self._workspace.flush_edits()
        if has_edit or self._is_outdated:
            items = self._load_summaries(self.get_selected_keys())
        return [item for item in items if item and item.frame_ids]

    def refresh_items(self) -> None:
        """Read the items on screen again after an edit, and then emit `items_refreshed`."""
        if not self._workspace.edit_queue.is_busy:
            self._stored_titles |= self._queued_titles
            self._queued_titles = {}
        if self.listing is None or not self.isVisible():
            self._page_runner.cancel()
            self._store_pages({}, replaces_all=True)
            return
        self._is_outdated |= not self._workspace.edit_queue.is_settling
        first_row, last_row = self._get_visible_rows()
        pages = {*range(first_row // ROWS_PER_PAGE, last_row // ROWS_PER_PAGE + 1)}
        pages.add(max(self.currentIndex().row(), 0) // ROWS_PER_PAGE)
        self._page_runner.submit(self._create_page_query(pages), self._show_refreshed_pages)

    def _get_visible_rows(self) -> tuple[int, int]:
        """Return the first row on screen, and an upper bound of the last."""
        cell_size, viewport = self.sizeHintForIndex(self.tile_model.index(0)), self.viewport()
        first_row = max(self.indexAt(QPoint(1, 1)).row(), 0)
        column_count = viewport.width() // max(cell_size.width(), TILE_SIZE)
        line_count = viewport.height() // max(cell_size.height(), TILE_SIZE) + 2
        return first_row, first_row + column_count * line_count

    def _prefetch_next_page(self) -> None:
        page = self._get_visible_rows()[1] // ROWS_PER_PAGE
        page += self.tile_model.has_page(page)
        is_needed = not self.tile_model.has_page(page) and self.tile_model.get_page_keys(page)
        if is_needed and not self._page_runner.is_busy:
            self._page_runner.submit(self._create_page_query({page}), self._store_pages)

    def _create_page_query(self, pages: set[int]) -> partial[Pages]:
        assert self.listing is not None
        return partial(load_pages, self._workspace.project, self.listing, pages)

    def _show_refreshed_pages(self, pages: Pages) -> None:
        self._store_pages(pages, replaces_all=True)
        self.viewport().update()
        self.items_refreshed.emit()
        self._prefetch_next_page()

    def _store_pages(self, pages: Pages, replaces_all: bool = False) -> None:
        if replaces_all:
            self._is_outdated = False
            self._stored_titles.clear()
            self.tile_model.invalidate_items()
        for page, (keys, items) in pages.items():
            self.tile_model.store_page(page, keys, items)

    def _load_summaries(self, keys: list[int]) -> list[BurstSummary | None]:
        assert self.listing is not None
        return load_burst_summaries(self._workspace.project, self.listing, keys)

    def _create_tile(self, burst: BurstSummary | None) -> Tile:
        if burst is None:
            return Tile("removed", is_dimmed=True)
        image_id = burst.result.image_id
        return create_burst_tile(
            burst, self._queued_titles.get(image_id) or self._stored_titles.get(image_id)
        )


def load_pages(project: Project, listing: BurstListing, pages: set[int]) -> Pages:
    key_lists = {
        page: listing.keys[page * ROWS_PER_PAGE :][:ROWS_PER_PAGE].tolist() for page in pages
    }
    return {
        page: (keys, load_burst_summaries(project, listing, keys))
        for page, keys in key_lists.items()
        if keys
    }
