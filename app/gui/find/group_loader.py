"""Loading the groups of the Find page in the background, first without clusters if need be."""

from contextlib import suppress
from threading import Event

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from app.domain.crop_groups import CropGroup
from app.errors import Cancelled
from app.gui.common.runtime_loader import load_runtime
from app.gui.common.workers import LatestTaskRunner
from app.workflows.models.crop_clusters import compute_crop_clusters, load_crop_clusters
from app.workflows.project.lifecycle import Project
from app.workflows.review.groups import build_crop_groups


class GroupLoader(LatestTaskRunner):
    """Clustering loads torch and reads every embedding, so it starts only if `page` is visible."""

    groups_ready = Signal(list)
    clustering_changed = Signal(bool)

    def __init__(self, project: Project, page: QWidget) -> None:
        super().__init__(page)
        self._project = project
        self._page = page
        self._needs_clusters = False
        self._cancel_event = Event()

    @property
    def is_reloading(self) -> bool:
        return self.is_busy and not self._needs_clusters

    def reload_groups(self) -> None:
        def load_groups() -> tuple[list[CropGroup], bool]:
            clusters = load_crop_clusters(self._project)
            return build_crop_groups(self._project, clusters), clusters is None

        self._needs_clusters = False
        self.submit(load_groups, lambda result: self._receive_groups(*result))

    def start_pending_clustering(self) -> None:
        if not self._needs_clusters or self.is_busy or not self._page.isVisible():
            return
        cancel_event = Event()

        def raise_if_cancelled(*_: object) -> None:
            if cancel_event.is_set():
                raise Cancelled

        def compute_groups() -> list[CropGroup]:
            load_runtime()
            with suppress(Cancelled):
                clusters = compute_crop_clusters(self._project, raise_if_cancelled)
                return build_crop_groups(self._project, clusters)
            return []

        self.submit(compute_groups, self._receive_groups, self._handle_error)
        self._cancel_event = cancel_event
        self.clustering_changed.emit(True)

    def cancel(self) -> None:
        super().cancel()
        self._cancel_event.set()
        self.clustering_changed.emit(False)

    def _receive_groups(self, groups: list[CropGroup], needs_clusters: bool = False) -> None:
        self._needs_clusters = needs_clusters
        self.clustering_changed.emit(False)
        self.groups_ready.emit(groups)
        self.start_pending_clustering()

    def _handle_error(self, error: BaseException) -> None:
        self._needs_clusters = False
        self.clustering_changed.emit(False)
        raise error
