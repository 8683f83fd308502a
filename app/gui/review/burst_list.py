"""Loads the Review page's list of bursts, and its counts."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QObject, Signal

from app.domain.filters import ResultFilter, SortOrder
from app.domain.records import BLANK
from app.domain.text import format_count
from app.gui.common.workers import LatestTaskRunner
from app.gui.review.burst_grid import BurstGrid, Pages, load_pages
from app.gui.review.filter_bar import FilterBar, FilterRequest
from app.gui.widgets.tile_view import ROWS_PER_FETCH
from app.gui.workspace import Workspace
from app.workflows.annotation.observations import restrict_filter
from app.workflows.project.lifecycle import Project
from app.workflows.review import burst_listing
from app.workflows.review.browse import ResultOverview, compute_overview
from app.workflows.review.burst_listing import BurstCounts, BurstListing

# Restoring a later row needs a layout of all rows before it, which would block the GUI thread.
MAX_RESTORED_ROW = 20 * ROWS_PER_FETCH


class _ListUpdate(NamedTuple):
    overview: ResultOverview
    counts: BurstCounts
    listing: BurstListing
    caption: str


class BurstList(QObject):
    """Loads the bursts that match the filter into `view`.

    A burst that stops matching because of a label stays listed until the list is reloaded, so that
    tiles do not move during a review.
    """

    list_loaded = Signal()
    count_changed = Signal(str)

    def __init__(self, workspace: Workspace, filter_bar: FilterBar, parent: QObject) -> None:
        super().__init__(parent)
        self._workspace = workspace
        self._filter_bar = filter_bar
        self.overview: ResultOverview | None = None
        self._request: FilterRequest | None = None  # of `listing`
        self._is_append_pending = False
        self._list_runner = LatestTaskRunner(self)
        self._count_runner = LatestTaskRunner(self, is_deferred=True)
        self.view = BurstGrid(workspace)

    @property
    def listing(self) -> BurstListing | None:
        return self.view.listing

    @property
    def is_loading(self) -> bool:
        return self._list_runner.is_busy

    def load_list(self, keep_current: bool = False) -> None:
        """List the bursts of the filter. `keep_current` retains the current one regardless."""
        try:
            self._workspace.flush_edits()
        finally:
            # The list must match the filter bar even if a queued edit has failed.
            self._count_runner.cancel()
            self._list_runner.submit(
                partial(_load_listing, self._workspace.project, self._filter_bar.get_request()),
                lambda loaded: self._show_listing(*loaded, keep_current),
            )

    def reload_list(self) -> None:
        """Reload, keeping the current burst, which the next key press applies to."""
        if self._request and self._request.is_sample and not self.is_loading:
            self.update_counts()
        else:
            self.load_list(keep_current=not self.is_loading)

    def update_counts(self, append_new_bursts: bool = False) -> None:
        self._is_append_pending |= append_new_bursts
        if self.is_loading or self.listing is None or self._request is None:
            return
        if self._is_append_pending and self._filter_bar.is_default and not len(self.listing.keys):
            self.load_list()
        else:
            project, appends = self._workspace.project, self._is_append_pending
            self._count_runner.submit(
                partial(_load_update, project, self._request, self.listing, appends),
                self._apply_update,
            )

    def select_image(self, image_id: int) -> bool:
        """Select the burst of `image_id`, and return whether it is listed."""
        row = self.listing.find_row(image_id) if self.listing else None
        if row is None or row >= max(MAX_RESTORED_ROW, self.view.tile_model.rowCount()):
            return False
        self.view.select_row(row)
        return True

    def _show_listing(
        self, request: FilterRequest, listing: BurstListing, pages: Pages, keep_current: bool
    ) -> None:
        row = None
        if request.is_default:
            self._filter_bar.show_default_filter(request.result_filter)
        # The current burst is restored if at most the threshold has changed.
        if (key := self.view.get_current_key()) and request.has_same_conditions(self._request):
            row = listing.find_row(key)
            # New scores can move it down, past unreviewed bursts that would then be skipped.
            is_reranked = keep_current and _is_ranked_by_score(listing.result_filter)
            if row is not None and (is_reranked or row >= MAX_RESTORED_ROW):
                listing, row = replace(listing, keys=np.delete(listing.keys, row)), None
            if row is None and keep_current and listing.get_frame_ids(key):
                listing = replace(listing, keys=np.append(key, listing.keys))
        self._request = request
        self._is_append_pending = False
        self.view.show_listing(listing, pages)
        self.view.select_row(row or 0)
        self.count_changed.emit(format_count(len(listing.keys), "burst"))
        self.list_loaded.emit()
        self.update_counts()

    def _apply_update(self, update: _ListUpdate) -> None:
        assert self._request is not None
        model = self.view.tile_model
        self.overview, self.view.listing = update.overview, update.listing
        self._is_append_pending = False
        self._filter_bar.show_overview(update.overview, update.counts)
        if len(new_keys := update.listing.keys[len(model.keys) :]):
            model.append_keys(new_keys)
            if self.view.get_current_key() is None:
                self.view.select_row(0)
        self.count_changed.emit(update.caption)
        # The labels differ if the filter's species has been renamed, merged or deleted.
        if self._filter_bar.get_filter().label != self._request.result_filter.label:
            self.load_list()


def _is_ranked_by_score(result_filter: ResultFilter) -> bool:
    """Return whether `result_filter` lists unreviewed bursts in an order that a refit changes."""
    is_score_order = result_filter.order in (SortOrder.SCORE, SortOrder.UNCERTAINTY)
    return is_score_order and result_filter.is_reviewed is False


def _load_listing(
    project: Project, request: FilterRequest
) -> tuple[FilterRequest, BurstListing, Pages]:
    """Return `request` with the default label if it left that open, its listing and first page."""
    if request.is_default:
        listing = burst_listing.list_default_bursts(
            project, request.result_filter, request.preferred_labels
        )
        request = replace(request, result_filter=listing.result_filter)
    elif request.is_sample:
        listing = burst_listing.sample_unreviewed_blanks(
            project, _get_restricted_filter(project, request)
        )
    else:
        listing = burst_listing.list_bursts(project, _get_restricted_filter(project, request))
    return request, listing, load_pages(project, listing, {0})


def _get_restricted_filter(project: Project, request: FilterRequest) -> ResultFilter:
    return restrict_filter(project, request.result_filter, request.observation_filter)


def _load_update(
    project: Project, request: FilterRequest, listing: BurstListing, appends: bool
) -> _ListUpdate:
    result_filter = _get_restricted_filter(project, request)
    counts = burst_listing.count_bursts(project, result_filter)
    if request.is_sample:
        summaries = burst_listing.load_burst_summaries(project, listing, listing.keys.tolist())
        labels = [burst.label for burst in summaries if burst and burst.is_reviewed]
        missed_count = len(labels) - labels.count(BLANK)
        caption = f"Checked {len(labels)} of {len(summaries)}: {missed_count} not blank"
    else:
        if appends:
            listing = listing.append_new_bursts(burst_listing.list_bursts(project, result_filter))
        caption = format_count(len(listing.keys), "burst")
        if result_filter.is_reviewed is False:
            caption += f", {counts.get_matching_count(result_filter):,} left to review"
    return _ListUpdate(compute_overview(project, request.result_filter), counts, listing, caption)
