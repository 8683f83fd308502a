"""The state that the pages of an open project share. It owns no widget."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Concatenate

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QWidget

from app.domain.records import ANIMAL, ImageResult, ResultBox, SpeciesCount
from app.errors import UserError
from app.gui.common.edit_queue import EditQueue
from app.gui.common.theme import CATEGORY_COLORS, SPECIES_COLORS
from app.gui.common.workers import JobRunner, run_blocking_task
from app.gui.widgets.image_view import BoxOverlay
from app.gui.widgets.thumbnails import ThumbnailLoader
from app.reporting.labels import format_label
from app.workflows.annotation.species import list_species_counts
from app.workflows.inference.predictor_cache import PredictorCache
from app.workflows.project.lifecycle import Project
from app.workflows.project.settings import get_settings, update_settings
from app.workflows.review.browse import get_image_results


class Workspace(QObject):
    # The user edited the project, or a job ended.
    data_changed = Signal()
    active_species_changed = Signal()
    # A scan or a reclassification ended, so result lists must be queried again.
    results_replaced = Signal()
    # Requests to open a box on the Find page and on the Label page.
    similar_search_requested = Signal(ResultBox)
    labeling_requested = Signal(ResultBox)

    def __init__(self, project: Project, parent: QObject, read_only_reason: str = "") -> None:
        super().__init__(parent)
        self.project = project
        self.read_only_reason = read_only_reason
        self.job_runner = JobRunner(self, before_start=self.flush_edits)
        self.edit_queue = EditQueue(self)
        self.thumbnails = ThumbnailLoader(project, self)
        self.predictor_cache = PredictorCache(project)
        self.species: list[SpeciesCount] = list_species_counts(project)
        self.active_species_id: int | None = None
        # The user's score threshold, or None for each model's default.
        self.threshold = get_settings(project).threshold
        # True while the user reviews bursts in a fixed order, which a refit would disturb.
        self.is_refit_deferred = False
        self.edit_queue.settled.connect(self.reload_data)
        self.job_runner.busy_changed.connect(self._reload_when_idle)
        self.job_runner.results_changed.connect(self.results_replaced)

    @property
    def is_editable(self) -> bool:
        """Whether a job or an edit that excludes other jobs could start now."""
        return not self.read_only_reason and not self.job_runner.is_busy

    @property
    def species_names(self) -> list[str]:
        return [species.name for species in self.species]

    @property
    def active_species(self) -> SpeciesCount | None:
        """The species assigned to new boxes and examples. It defaults to the first one."""
        matches = [species for species in self.species if species.id == self.active_species_id]
        return next(iter(matches or self.species), None)

    def set_active_species(self, species_id: int) -> None:
        self.active_species_id = species_id
        self.active_species_changed.emit()

    def apply_edit[**Params, ResultT](
        self,
        edit: Callable[Concatenate[Project, Params], ResultT],
        *args: Params.args,
        **kwargs: Params.kwargs,
    ) -> ResultT:
        """Call `edit` with the project and reload the pages, even if `edit` raises."""
        self.flush_edits()
        try:
            return edit(self.project, *args, **kwargs)
        finally:
            self.reload_data()

    def queue_edit[**Params](
        self,
        image_id: int,
        edit: Callable[Concatenate[Project, Params], object],
        *args: Params.args,
        **kwargs: Params.kwargs,
    ) -> None:
        """Like `apply_edit`, on a worker thread. The pages reload once the edits pause."""
        self.edit_queue.add_edit(partial(edit, self.project, *args, **kwargs), image_id)

    def flush_edits(self) -> None:
        self.edit_queue.flush_edits()

    def run_blocking_edit[ResultT](
        self, parent: QWidget, text: str, edit: Callable[[], ResultT], replaces_results: bool
    ) -> ResultT:
        """Like `apply_edit`, for an `edit` that may be slow. `text` is displayed while it runs."""
        result = self.apply_edit(lambda _: run_blocking_task(parent, text, edit))
        if replaces_results:
            self.results_replaced.emit()
        return result

    def save_threshold(self) -> None:
        if not self.read_only_reason:
            update_settings(self.project, threshold=self.threshold)

    def reload_data(self) -> None:
        self.species = list_species_counts(self.project)
        self.data_changed.emit()

    def require_writable(self) -> None:
        if self.read_only_reason:
            raise UserError(self.read_only_reason)

    def require_editable(self) -> None:
        self.require_writable()
        self.job_runner.require_idle()

    def require_species_editable(self) -> None:
        if self.job_runner.is_busy:
            raise UserError(
                f"A running job ({self.job_runner.title}) may be using this species. "
                "Cancel it, or let it finish first."
            )

    def get_label_color(self, label: str) -> QColor:
        """Return the color of `label`. Colors repeat after six species, so show the name too."""
        if label in self.species_names:
            return QColor(SPECIES_COLORS[self.species_names.index(label) % len(SPECIES_COLORS)])
        return QColor(CATEGORY_COLORS.get(label, CATEGORY_COLORS[ANIMAL]))

    def load_frames(self, image_ids: Sequence[int]) -> list[ImageResult | None]:
        """Return the results of `image_ids` at the user's threshold."""
        return get_image_results(self.project, image_ids, self.threshold)

    def create_overlay(self, result_box: ResultBox) -> BoxOverlay:
        return BoxOverlay(
            box=result_box.box,
            caption=format_label(result_box.label),
            color=self.get_label_color(result_box.label),
            is_prediction=not result_box.is_confirmed,
        )

    def _reload_when_idle(self, is_busy: bool) -> None:
        if not is_busy:
            self.thumbnails.retry_failed_requests()
            self.reload_data()
