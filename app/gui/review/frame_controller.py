"""The decisions on one frame of a burst, and on its boxes."""

from collections.abc import Callable, Sequence
from functools import partial

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QMenu, QWidget

from app.domain.filters import ResultFilter
from app.domain.records import ANIMAL, PERSON, VEHICLE, Box, ImageResult, ResultBox, Status
from app.domain.text import format_count
from app.gui.review.burst_list import BurstList
from app.gui.review.tiles import format_missing_image
from app.gui.species import add_species_actions
from app.gui.widgets.image_panel import ImagePanel
from app.gui.widgets.tile_view import TileView
from app.gui.workspace import Workspace
from app.reporting.labels import format_label
from app.workflows.annotation.boxes import add_box, update_box
from app.workflows.annotation.decisions import (
    clear_review,
    confirm_boxes,
    mark_blank,
    reject_boxes,
    relabel_boxes,
    set_privacy,
)
from app.workflows.verification.burst_labels import add_burst_label


class FrameController(QObject):
    """Tracks the displayed frame and the selected box, and applies decisions to them.

    An annotated box is an example and adds to a confirmed count, so a decision reaches only boxes
    that are on screen: the selected one, or else those of the displayed frame that match the
    filter. The editor's overlay keys are indices into `current_boxes`.
    """

    result_changed = Signal()

    def __init__(
        self,
        workspace: Workspace,
        burst_list: BurstList,
        frame_list: TileView[ImageResult | None],
        image_panel: ImagePanel,
        view: QWidget,
    ) -> None:
        super().__init__(view)
        self._workspace = workspace
        self._burst_list = burst_list
        self._frame_list = frame_list
        self._image_panel = image_panel
        self._view = view
        self.current_result: ImageResult | None = None
        frame_list.current_changed.connect(self._show_current_frame)
        image_panel.editor.box_drawn.connect(self._add_box)
        image_panel.editor.box_edited.connect(self._update_box)

    @property
    def current_boxes(self) -> Sequence[ResultBox]:
        return self.current_result.boxes if self.current_result else ()

    def get_selected_box(self) -> ResultBox | None:
        key = self._image_panel.editor.selected_key
        return self.current_result.boxes[key] if self.current_result and key is not None else None

    @property
    def _result_filter(self) -> ResultFilter:
        listing = self._burst_list.listing
        return listing.result_filter if listing else ResultFilter()

    def get_target_boxes(self) -> list[ResultBox]:
        """Return the unconfirmed boxes on screen that match the filter's label and score.

        If there are none, return the confirmed matches, so that a decision can be revised.
        """
        if self._image_panel.image is None:
            return []
        matches = [
            box
            for box in self.current_boxes
            if self._result_filter.matches_label_and_score(box)
            and self._image_panel.editor.is_box_in_view(box.box)
        ]
        return [box for box in matches if not box.is_confirmed] or matches

    def get_primary_box(self) -> ResultBox | None:
        """Return the box to explain or search by: the selected one, a target box or any other."""
        candidates = self.get_target_boxes() or self.current_boxes
        return self.get_selected_box() or next(iter(candidates), None)

    def select_box(self, index: int | None) -> None:
        if self._image_panel.image is not None:
            self._image_panel.editor.select_box(index)

    def select_next_box(self) -> None:
        editor = self._image_panel.editor
        index = 0 if editor.selected_key is None else editor.selected_key + 1
        self.select_box(index if index in editor.overlays else None)

    def show_current_burst(self) -> None:
        """List the frames of the grid's current burst, unless they are listed already."""
        burst = self._burst_list.view.get_current_item()
        frame_ids = list(burst.frame_ids) if burst else []
        if frame_ids and frame_ids == self._frame_list.tile_model.keys.tolist():
            self.refresh_results()
            return
        self._frame_list.tile_model.set_keys(frame_ids)
        self._image_panel.editor.set_zoom(1)
        if burst and frame_ids:
            self.select_frame(burst.result.image_id)
        else:
            self._show_result(burst.result if burst else None)

    def select_frame(self, image_id: int) -> None:
        self._frame_list.select_row(self._frame_list.tile_model.find_row(image_id) or 0)

    def refresh_results(self) -> None:
        """Reread the displayed results after an edit, keeping the selection and the zoom."""
        self._frame_list.reload_items()
        if self._frame_list.get_current_key() is not None:
            self._show_current_frame()

    def find_similar_crops(self) -> None:
        if box := self.get_primary_box():
            self._workspace.similar_search_requested.emit(box)

    def confirm_selection(self) -> None:
        result = self._get_displayed_result()
        if result is not None and result.status == Status.BLANK:
            self.mark_blank()
        else:
            self._apply_decision(
                lambda boxes: self._workspace.apply_edit(confirm_boxes, boxes),
                lambda counts: f"Confirmed {counts}.",
            )

    def reject_selection(self) -> None:
        self._apply_decision(
            lambda boxes: self._workspace.apply_edit(reject_boxes, boxes),
            lambda counts: f"Dismissed {counts}.",
        )

    def relabel_selection(self, label: str) -> None:
        """Label the boxes to decide on or, on a frame that has no box, the burst."""
        listing, burst = self._burst_list.listing, self._burst_list.view.get_current_item()
        if self._get_displayed_result() and not self.current_boxes and listing and burst:
            self._workspace.apply_edit(add_burst_label, listing, [burst], label, confirms=False)
            self._workspace.job_runner.show_status(
                f"Labelled the burst as {format_label(label)}. Draw a box to make an example."
            )
            return
        self._apply_decision(
            lambda boxes: self._workspace.apply_edit(relabel_boxes, boxes, label),
            lambda counts: f"Labelled {counts} as {format_label(label)}.",
            prefer_animals=True,
        )

    def assign_species_by_index(self, species_index: int) -> None:
        if species_index < len(self._workspace.species_names):
            self.relabel_selection(self._workspace.species_names[species_index])

    def mark_blank(self) -> None:
        if result := self._get_displayed_result():
            self._workspace.apply_edit(mark_blank, [result.image_id])
            self._workspace.job_runner.show_status("Marked the photo as blank.")
            self._advance_selection()

    def clear_review(self) -> None:
        if result := self._get_displayed_result():
            self._workspace.apply_edit(clear_review, [result.image_id])
            self._workspace.job_runner.show_status(
                "Cleared the review. Boxes that you drew stay until you delete them."
            )

    def toggle_privacy(self) -> None:
        if result := self._get_displayed_result():
            is_private = not result.may_hold_person
            self._workspace.apply_edit(set_privacy, [result.image_id], is_private)
            state = "private" if is_private else "not private, whatever a scan finds"
            self._workspace.job_runner.show_status(f"Marked the photo as {state}.")

    def populate_label_menu(self, menu: QMenu) -> None:
        add_species_actions(menu, self._workspace, self._view, self.relabel_selection)
        menu.addSeparator()
        menu.addAction(f"{format_label(ANIMAL)}\t0", partial(self.relabel_selection, ANIMAL))
        for category in (PERSON, VEHICLE):
            menu.addAction(f"A {category}", partial(self.relabel_selection, category))
        menu.addSeparator()
        menu.addAction("Clear review\tU", self.clear_review)

    def _get_displayed_result(self) -> ImageResult | None:
        """Return `current_result`, unless its image is still loading or cannot be read."""
        return self.current_result if self._image_panel.image is not None else None

    def _apply_decision(
        self,
        save_decision: Callable[[list[ResultBox]], object],
        format_status: Callable[[str], str],
        *,
        prefer_animals: bool = False,
    ) -> None:
        """Call `save_decision` with the boxes to decide on, then select the next box or frame.

        Args:
            save_decision: Stores the decision.
            format_status: Builds the status message from a phrase such as "2 boxes".
            prefer_animals: Skip people and vehicles, unless there are no other boxes.
        """
        selected_box = self.get_selected_box()
        boxes = [selected_box] if selected_box else self.get_target_boxes()
        if prefer_animals:
            boxes = [box for box in boxes if box.label not in (PERSON, VEHICLE)] or boxes
        if not boxes:
            self._workspace.job_runner.show_status(
                "No box on screen is waiting for that. Click one, or draw one."
            )
            return
        save_decision(boxes)
        counts = format_count(len(boxes), "box", "boxes")
        self._workspace.job_runner.show_status(format_status(counts))
        pending_boxes = [box for box in self.get_target_boxes() if not box.is_confirmed]
        if selected_box and pending_boxes:
            self.select_box(self._find_box_index(pending_boxes[0]))
        else:
            self._advance_selection()

    def _advance_selection(self) -> None:
        """Step to the burst's next frame or, after its last, to the next burst's first."""
        self.select_box(None)
        if not self._frame_list.move_selection(1) and self._burst_list.view.move_selection(1):
            self._frame_list.select_row(0)

    def _show_current_frame(self) -> None:
        self._show_result(self._frame_list.get_current_item())

    def _show_result(self, result: ImageResult | None) -> None:
        is_same_frame = (
            result and self.current_result and result.image_id == self.current_result.image_id
        )
        selected_box = self.get_selected_box() if is_same_frame else None
        self.current_result = result
        if result is None or result.failure is not None:
            self._image_panel.show_message(format_missing_image(result))
        else:
            overlays = dict(enumerate(map(self._workspace.create_overlay, result.boxes)))
            selected_key = self._find_box_index(selected_box) if selected_box else None
            self._image_panel.show_image(result.image_id, overlays, selected_key, keep_zoom=True)
        self.result_changed.emit()

    def _find_box_index(self, target: ResultBox) -> int | None:
        """Match `target` by IoU: reclassification may change its label, a rescan its position."""
        return target.box.find_same_object([box.box for box in self.current_boxes])

    def _add_box(self, box: Box) -> None:
        if self.current_result is not None:
            label = self._result_filter.label or ANIMAL
            self._select_decision(
                self._workspace.apply_edit(add_box, self.current_result.image_id, label, box)
            )
            self._workspace.job_runner.show_status(
                f"Added a box as {format_label(label)}. A number key gives it a species."
            )

    def _update_box(self, index: int, box: Box) -> None:
        if self.current_result is not None:
            self._select_decision(
                self._workspace.apply_edit(update_box, self.current_boxes[index], box)
            )

    def _select_decision(self, decision_id: int) -> None:
        if self.current_result is not None:
            self.select_box([box.decision_id for box in self.current_boxes].index(decision_id))
