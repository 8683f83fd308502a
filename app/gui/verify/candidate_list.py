"""The grid of a species' candidates, and its re-ranking in the background."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from PySide6.QtCore import QObject, Signal

from app.domain.filters import IntArray
from app.domain.review.candidates import Candidate
from app.gui.common.runtime_loader import load_runtime
from app.gui.common.workers import LatestTaskRunner
from app.gui.widgets.tile_view import ROOT_INDEX, Tile, TileListModel, TileView
from app.gui.workspace import Workspace
from app.reporting import review
from app.workflows.project.lifecycle import Project
from app.workflows.verification.answers import has_trained_model
from app.workflows.verification.candidates import Ranking, load_candidates, rank_candidates

TILE_SIZE = 152


class _CandidateModel(TileListModel[Candidate | None]):
    def replace_tail(self, first_row: int, keys: IntArray) -> None:
        """Replace the keys from `first_row` on, keeping the selection and the scroll position."""
        keys = np.concatenate([self.keys[:first_row], keys])
        if len(keys) < self._fetched_count:
            self.beginRemoveRows(ROOT_INDEX, len(keys), self._fetched_count - 1)
            self._fetched_count = len(keys)
            self.endRemoveRows()
        self.keys = keys
        self.invalidate_items()
        self.fetch_through_row(first_row)


class CandidateList(QObject):
    """Lists bursts by their index in `ranking`.

    A tile that has been on screen keeps its position, crop and probability until the list is
    reloaded, also once it is answered. Re-ranking replaces only the tiles below those.
    """

    ranking_changed = Signal()

    def __init__(self, workspace: Workspace, parent: QObject) -> None:
        super().__init__(parent)
        self._project = workspace.project
        self.ranking: Ranking | None = None
        self._task_runner = LatestTaskRunner(self)
        self._model = _CandidateModel(self._load_candidates, self._create_tile)
        self._seen_count = 0
        self.view = TileView(
            self._model, workspace.thumbnails, TILE_SIZE, multi_select=True, caption_line_count=2
        )
        self.view.setAccessibleName("Bursts to check")
        self.view.verticalScrollBar().valueChanged.connect(self._update_seen_count)

    @property
    def is_loading(self) -> bool:
        return self._task_runner.is_busy

    def load_list(self, species: str | None) -> None:
        """Empty the grid, and fill it with the candidates for `species`."""
        self._task_runner.cancel()
        self.ranking, self._seen_count = None, 0
        self._model.set_keys([])
        if species is not None:
            self.update_ranking(species)
        self.ranking_changed.emit()

    def update_ranking(self, species: str) -> None:
        self.view.reload_items()
        self._task_runner.submit(partial(_rank_bursts, self._project, species), self._show_ranking)

    def select_image(self, image_id: int) -> None:
        """Select the burst of `image_id`, if its tile has been on screen."""
        self._update_seen_count()
        if self.ranking is not None and image_id < len(self.ranking.bursts.ids):
            row = self._model.find_row(int(self.ranking.bursts.ids[image_id]) - 1)
            if row is not None and row < self._seen_count:
                self.view.select_row(row)

    def _show_ranking(self, ranking: Ranking) -> None:
        previous = self.ranking
        # A scan or an edit of clocks renumbers the bursts, so the tiles cannot be kept.
        if previous is None or not np.array_equal(previous.bursts.ids, ranking.bursts.ids):
            image_ids = [item.result.image_id for item in self.view.get_selected_items() if item]
            self.ranking, self._seen_count = ranking, 0
            self._model.set_keys(ranking.order)
            self.view.select_row(0)
            for image_id in image_ids[:1]:
                self.select_image(image_id)
        else:
            self._update_seen_count()
            seen_keys = self._model.keys[: self._seen_count]
            self.ranking = ranking.keep_bursts(previous, seen_keys)
            self._model.replace_tail(
                len(seen_keys), ranking.order[~np.isin(ranking.order, seen_keys, kind="table")]
            )
            if self.view.get_current_key() is None:
                self.view.select_row(0)
        self.view.viewport().update()
        self.ranking_changed.emit()

    def _update_seen_count(self) -> None:
        view = self.view
        self._seen_count = max(self._seen_count, max(view.get_selected_rows(), default=-1) + 1)
        bottom = view.viewport().height()
        while (
            self._seen_count < self._model.rowCount()
            and view.visualRect(self._model.index(self._seen_count)).top() < bottom
        ):
            self._seen_count += 1

    def _load_candidates(self, burst_indices: list[int]) -> Sequence[Candidate | None]:
        assert self.ranking is not None
        return load_candidates(self._project, self.ranking, burst_indices)

    def _create_tile(self, candidate: Candidate | None) -> Tile:
        if candidate is None or self.ranking is None:
            return Tile("removed", is_dimmed=True)
        result, species = candidate.result, self.ranking.species
        present_labels = [item.label for item in candidate.answers if item.is_present]
        answer_text = review.format_burst_answer(candidate.answers, species)
        return Tile(
            answer_text or review.format_candidate_probability(candidate),
            f"{result.station}  {result.timestamp:%Y-%m-%d %H:%M}"
            if result.timestamp
            else result.station,
            (result.image_id, candidate.box),
            is_checked=species in present_labels,
            is_dimmed=bool(answer_text) and species not in present_labels,
        )


def _rank_bursts(project: Project, species: str) -> Ranking:
    if has_trained_model(project):
        load_runtime()
    return rank_candidates(project, species)
