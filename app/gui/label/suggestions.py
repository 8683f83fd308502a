"""Box suggestions for example images, from a stored scan or from background inference."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import QObject, Signal

from app.domain.records import ExampleImage, ResultBox
from app.errors import format_error
from app.gui.common.runtime_loader import load_runtime
from app.gui.common.workers import LatestTaskRunner
from app.gui.workspace import Workspace
from app.workflows.annotation.boxes import list_detected_animals
lazy from app.workflows.inference.suggest import suggest_boxes


class SuggestionProvider(QObject):
    suggestions_loaded = Signal()

    def __init__(self, workspace: Workspace, parent: QObject) -> None:
        super().__init__(parent)
        self._workspace = workspace
        self._detections_by_image: dict[int, list[ResultBox]] = {}
        self._declined_boxes: list[ResultBox] = []
        self._requested_image_id: int | None = None
        self._task_runner = LatestTaskRunner(self)

    def get_suggestions(
        self, image: ExampleImage, manual_boxes: Sequence[ResultBox]
    ) -> list[ResultBox]:
        """Return the detections in `image` that match neither `manual_boxes` nor a declined box.

        For an unscanned image, this starts inference, and `suggestions_loaded` is emitted later.
        """
        image_id = image.image_id
        detections = list_detected_animals(self._workspace.project, image_id)
        if detections is None:
            detections = self._detections_by_image.get(image_id)
        if detections is None and image_id != self._requested_image_id:
            self._requested_image_id = image_id
            self._task_runner.submit(
                partial(self._detect_animals, image_id),
                partial(self._cache_detections, image_id),
                lambda error: self._workspace.job_runner.show_status(
                    f"No boxes can be suggested. {format_error(error)}"
                ),
            )
        excluded_boxes = [
            *manual_boxes,
            *(box for box in self._declined_boxes if box.image_id == image_id),
        ]
        return [
            detection
            for detection in detections or []
            if not image.negative_labels.is_blank
            and not any(detection.box.is_same_object(other.box) for other in excluded_boxes)
        ]

    def decline_suggestions(self, boxes: Sequence[ResultBox]) -> None:
        """Hide the suggestions among `boxes` until the project closes, without rejecting them."""
        self._declined_boxes += [box for box in boxes if not box.is_reviewed]

    def _detect_animals(self, image_id: int) -> list[ResultBox]:
        runtime = load_runtime()
        return suggest_boxes(self._workspace.predictor_cache, image_id, runtime)

    def _cache_detections(self, image_id: int, detections: list[ResultBox]) -> None:
        self._detections_by_image[image_id] = detections
        self.suggestions_loaded.emit()
