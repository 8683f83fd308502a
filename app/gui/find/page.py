"""The Find page: detected animals as groups of crops, with similarity search."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from app.domain.crop_groups import Crop, CropGroup, CropGroupKind
from app.domain.records import ANIMAL, ResultBox
from app.domain.text import format_count
from app.errors import format_error
from app.gui.common.actions import (
    ActionId,
    ActionMap,
    ActionSpec,
    add_actions,
    add_species_shortcuts,
    create_action_button,
)
from app.gui.common.dialogs import ask_image_paths
from app.gui.common.factories import (
    SIDEBAR_WIDTH,
    create_button,
    create_column,
    create_empty_state,
    create_label,
    create_row,
    create_stacked_layout,
    create_three_column_page,
)
from app.gui.common.runtime_loader import load_runtime
from app.gui.common.workers import LatestTaskRunner
from app.gui.find.group_loader import GroupLoader
from app.gui.species import SpeciesPanel, run_with_active_species
from app.gui.widgets.image_view import ImageView
from app.gui.widgets.thumbnails import to_qimage
from app.gui.widgets.tile_view import Tile, TileListModel, TileView, create_crop_tile
from app.gui.workspace import Workspace
from app.media.images import DecodedImage
from app.reporting.crop_groups import (
    format_crop_details,
    format_crop_time,
    format_group_hint,
    format_group_title,
)
from app.workflows.annotation.decisions import add_boxes_as_examples, reject_boxes
from app.workflows.project.images import load_image
from app.workflows.review.browse import list_scanned_directories
from app.workflows.review.groups import (
    build_similar_group,
    dismiss_repeats,
    load_crops,
    restore_repeats,
)
from app.workflows.review.similarity import SimilarityQuery, load_similarity_query
lazy from app.workflows.inference.suggest import build_box_query, build_image_query

CROP_TILE_SIZE = 122
# Adding an example copies its image, so a larger selection runs as a job with a progress bar.
MAX_SYNCHRONOUS_EXAMPLES = 2


class FindPage(QWidget):
    groups_loaded = Signal(int)  # the number of repeat detection groups

    def __init__(self, workspace: Workspace, project_actions: ActionMap) -> None:
        super().__init__()
        self._workspace = workspace
        self._is_stale = True
        self.groups: list[CropGroup] = []
        # The group in use at the last reload, which stays at the top of the list.
        self._retained_group: CropGroup | None = None
        self._group_loader = GroupLoader(workspace.project, self)
        self._search_runner = LatestTaskRunner(self)
        self._preview_runner = LatestTaskRunner(self)
        self.page_actions = add_actions(
            self,
            ActionSpec(
                "Make example",
                "E",
                lambda: run_with_active_species(workspace, self, self._add_examples),
                id=ActionId.MAKE_EXAMPLE,
            ),
            ActionSpec("Find similar", "S", self._search_current_crop, id=ActionId.FIND_SIMILAR),
            ActionSpec(
                "False detection", "Del; Backspace", self._reject_selected_boxes, id=ActionId.REJECT
            ),
            ActionSpec("Open the photo", "Return; Enter", self._open_current_image),
        )
        add_species_shortcuts(self, "Make an example of that species", self._add_examples_by_index)
        self.group_list = TileView(
            TileListModel(lambda keys: [self.groups[key] for key in keys], self._create_group_tile),
            workspace.thumbnails,
        )
        self.group_list.current_changed.connect(self._show_current_group)
        self.grid = TileView(
            TileListModel(partial(load_crops, workspace.project), _create_tile),
            workspace.thumbnails,
            CROP_TILE_SIZE,
            multi_select=True,
            caption_line_count=2,
        )
        self.grid.current_changed.connect(self._update_preview)
        self.grid.doubleClicked.connect(self._open_current_image)
        self.hint_label = create_label(role="hint")
        self.dismiss_button = create_button("Dismiss them all", self._dismiss_group)
        self.restore_button = create_button("Bring them back", self._restore_group)
        self.preview = ImageView()
        self.preview.setFixedHeight(180)
        self.details_label = create_label(role="hint", word_wrap=False)
        self.details_label.setFixedHeight(2 * self.fontMetrics().lineSpacing())
        self.grouping_label = create_label("Sorting the animals into groups…", "hint")
        self.grouping_label.hide()
        self.species_panel = SpeciesPanel(workspace, self)
        self._build_layout(project_actions)
        self._group_loader.groups_ready.connect(self._replace_groups)
        self._group_loader.clustering_changed.connect(self.grouping_label.setVisible)
        workspace.data_changed.connect(self._refresh_crops)
        workspace.results_replaced.connect(self._invalidate_groups)
        workspace.job_runner.partial_results_available.connect(self._poll_scan_results)

    def _build_layout(self, project_actions: ActionMap) -> None:
        self._content = create_three_column_page(
            create_column(
                self.group_list,
                self.grouping_label,
                create_button("Find like a photo…", self._prompt_for_query_image),
                width=SIDEBAR_WIDTH,
            ),
            create_column(
                create_row(
                    self.hint_label, self.dismiss_button, self.restore_button, stretch_index=0
                ),
                self.grid,
            ),
            create_column(
                self.preview,
                self.details_label,
                self.species_panel,
                create_action_button(self.page_actions[ActionId.MAKE_EXAMPLE], primary=True),
                create_action_button(self.page_actions[ActionId.FIND_SIMILAR]),
                create_action_button(self.page_actions[ActionId.REJECT]),
                width=SIDEBAR_WIDTH,
            ),
        )
        self._no_scan_state = create_empty_state(
            "folder-search-outline",
            "Start by scanning your camera cards",
            "Choose a folder of photos, or drop it on this window. Every animal then appears here, "
            "grouped by its looks. If you already have photos of your species, start at Label.",
            create_action_button(project_actions[ActionId.SCAN], primary=True),
        )
        self._no_animals_state = create_empty_state(
            "paw-off",
            "No animals so far",
            "They appear here as a scan finds them. Under Review you can look through the blanks "
            "and lower the threshold.",
        )
        self._stack = create_stacked_layout(
            self,
            create_empty_state("paw", "Gathering the animals…", ""),
            self._no_scan_state,
            self._no_animals_state,
            self._content,
        )

    def showEvent(self, event: QShowEvent) -> None:
        if self._is_stale:
            self.reload_groups()
        self._group_loader.start_pending_clustering()
        self.grid.setFocus()

    def reload_groups(self) -> None:
        self._is_stale = False
        self._group_loader.reload_groups()

    def show_repeats(self) -> None:
        """Select the first group of repeat detections, waiting for a pending reload if needed."""
        rows = [row for row, group in enumerate(self.groups) if group.kind is CropGroupKind.REPEAT]
        if rows:
            self.group_list.select_row(rows[0])
        elif self._group_loader.is_reloading:
            self.groups_loaded.connect(
                lambda: self.show_repeats(), Qt.ConnectionType.SingleShotConnection
            )
        else:
            self._workspace.job_runner.show_status("No box recurs in one place on one camera.")

    def find_similar_crops(self, box: ResultBox) -> None:
        def build_query() -> SimilarityQuery:
            if stored_query := load_similarity_query(self._workspace.project, box):
                return stored_query
            runtime = load_runtime()
            return build_box_query(self._workspace.predictor_cache, box, runtime)

        self._start_search(build_query)

    def search_crops_by_image(self, path: Path) -> None:
        def build_query() -> SimilarityQuery:
            runtime = load_runtime()
            return build_image_query(self._workspace.predictor_cache, path, runtime)

        self._start_search(build_query)

    def _start_search(self, build_query: Callable[[], SimilarityQuery]) -> None:
        def handle_error(error: BaseException) -> None:
            self._show_current_group()
            raise error

        self.hint_label.setText("Looking for similar animals…")
        self._search_runner.submit(
            lambda: build_similar_group(self._workspace.project, build_query()),
            lambda matches: self._show_groups(
                [
                    matches,
                    *(group for group in self.groups if group.kind is not CropGroupKind.SIMILAR),
                ]
            ),
            handle_error,
        )

    def _invalidate_groups(self) -> None:
        self._is_stale = True
        if self.isVisible():
            self.reload_groups()

    def _poll_scan_results(self) -> None:
        """Reload only while the page is empty; otherwise defer the reload to the next showEvent."""
        self._is_stale = True
        if self.isVisible() and not self.groups and not self._group_loader.is_busy:
            self.reload_groups()

    def _replace_groups(self, groups: list[CropGroup]) -> None:
        """Show `groups`. If the current group is in use, the grid does not change."""
        current_group = self.group_list.get_current_item()
        row, self._retained_group = 0, None
        if current_group is not None and self.isVisible():
            equal_rows = [
                row
                for row, group in enumerate(groups)
                if group.kind is current_group.kind
                and np.array_equal(group.detection_ids, current_group.detection_ids)
            ]
            if equal_rows:
                row = equal_rows[0]
                groups[row] = replace(groups[row], detection_ids=current_group.detection_ids)
            elif current_group.kind is CropGroupKind.SIMILAR or self.grid.get_selected_rows() != [
                0
            ]:
                self._retained_group = current_group
        self._show_groups([self._retained_group, *groups] if self._retained_group else groups, row)
        self.groups_loaded.emit(sum(group.kind is CropGroupKind.REPEAT for group in groups))

    def _show_groups(self, groups: list[CropGroup], current_row: int = 0) -> None:
        self.groups = [group for group in groups if len(group.detection_ids)]
        self.group_list.tile_model.set_keys(range(len(self.groups)))
        self.group_list.select_row(current_row)
        if self.groups:
            self._stack.setCurrentWidget(self._content)
        else:
            self.grid.tile_model.set_keys([])
            has_scan = self._workspace.job_runner.is_busy or list_scanned_directories(
                self._workspace.project
            )
            self._stack.setCurrentWidget(
                self._no_animals_state if has_scan else self._no_scan_state
            )
        if self.isVisible():
            self.grid.setFocus()

    def _create_group_tile(self, group: CropGroup) -> Tile:
        is_outdated = group is self._retained_group and group.kind is not CropGroupKind.SIMILAR
        return Tile(
            "Where you were" if is_outdated else format_group_title(group),
            format_count(len(group.detection_ids), "crop"),
            create_crop_tile(group.cover_box).thumbnail,
        )

    def _show_current_group(self) -> None:
        if (group := self.group_list.get_current_item()) is not None:
            self.hint_label.setText(format_group_hint(group))
            for button in (self.dismiss_button, self.restore_button):
                button.setVisible(group.kind is CropGroupKind.REPEAT)
            if self.grid.tile_model.keys is not group.detection_ids:
                self.grid.tile_model.set_keys(group.detection_ids)
                self.grid.select_row(0)

    def _refresh_crops(self) -> None:
        self.grid.reload_items()
        if self.isVisible():
            self._update_preview()

    def _update_preview(self) -> None:
        crop = self.grid.get_current_item()
        self.details_label.setText(format_crop_details(crop) if crop else "")
        if crop is None:
            self.preview.show_message("")
        else:
            box = crop.box
            size_pixels = SIDEBAR_WIDTH * self.devicePixelRatioF()
            self._preview_runner.submit(
                partial(load_image, self._workspace.project, box.image_id, size_pixels),
                partial(self._show_preview, box),
                lambda error: self.preview.show_message(format_error(error)),
            )

    def _show_preview(self, box: ResultBox, image: DecodedImage) -> None:
        self.preview.show_image(to_qimage(image.pil_image), (image.width, image.height))
        self.preview.show_overlays({0: replace(self._workspace.create_overlay(box), caption="")})

    def _add_examples_by_index(self, species_index: int) -> None:
        if self.species_panel.select_species(species_index):
            self._add_examples(self._workspace.species_names[species_index])

    def _add_examples(self, species_name: str) -> None:
        workspace = self._workspace
        crops, skipped_count = self.grid.get_displayed_selection()
        boxes = [crop.box for crop in crops if crop is not None]
        message = f"Added {format_count(len(boxes), 'example')} of {species_name}. " + (
            _format_skipped_crops(skipped_count) or "When you have a few, go to Train."
        )
        if len(boxes) <= MAX_SYNCHRONOUS_EXAMPLES or workspace.job_runner.is_busy:
            workspace.apply_edit(add_boxes_as_examples, boxes, species_name)
            workspace.job_runner.show_status(message)
        else:
            workspace.job_runner.start_job(
                "Adding examples",
                lambda job: add_boxes_as_examples(
                    workspace.project, boxes, species_name, job.report_progress
                ),
                format_result=lambda _: message,
            )
        self.grid.select_next_row()

    def _reject_selected_boxes(self) -> None:
        """Reject the selected boxes. In a multiple selection, skip those already reviewed."""
        crops, skipped_count = self.grid.get_displayed_selection()
        selected_boxes = [crop.box for crop in crops if crop is not None]
        boxes = [
            box
            for box in selected_boxes
            if not box.is_overridden and (len(selected_boxes) == 1 or not box.is_reviewed)
        ]
        self._workspace.apply_edit(reject_boxes, boxes)
        self._workspace.job_runner.show_status(
            f"Dismissed {format_count(len(boxes), 'box', 'boxes')}. Undo brings them back. "
            f"{_format_skipped_crops(skipped_count)}".strip()
        )
        self.grid.select_next_row()

    def _dismiss_group(self) -> None:
        box_count = self._workspace.apply_edit(dismiss_repeats, self.grid.tile_model.keys)
        self._workspace.job_runner.show_status(
            f"Dismissed {format_count(box_count, 'box', 'boxes')}."
        )

    def _restore_group(self) -> None:
        self._workspace.apply_edit(restore_repeats, self.grid.tile_model.keys)
        self._workspace.job_runner.show_status("The boxes are in the results again.")

    def _search_current_crop(self) -> None:
        if crop := self.grid.get_current_item():
            self.find_similar_crops(crop.box)

    def _open_current_image(self) -> None:
        if crop := self.grid.get_current_item():
            self._workspace.labeling_requested.emit(crop.box)

    def _prompt_for_query_image(self) -> None:
        if paths := ask_image_paths(self, "Choose a photo of the animal"):
            self.search_crops_by_image(paths[0])


def _create_tile(crop: Crop | None) -> Tile:
    """Return a tile with the station and time of `crop`, and its label if it has a species."""
    tile = create_crop_tile(crop.box if crop else None)
    if crop is None:
        return tile
    is_unidentified = crop.box.label == ANIMAL and not crop.box.is_overridden
    title = crop.station if is_unidentified else f"{tile.title} · {crop.station}"
    return replace(tile, title=title, detail=format_crop_time(crop))


def _format_skipped_crops(count: int) -> str:
    return f"Skipped {format_count(count, 'crop')} that had not been on screen." if count else ""
