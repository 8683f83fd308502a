"""The Label page, for annotating example images with boxes and negative labels."""

from dataclasses import replace
from functools import partial

from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QMenu, QTabWidget, QWidget

from app.domain.records import ANIMAL, Box, ExampleImage, ResultBox
from app.domain.text import format_count
from app.gui.common.actions import (
    ActionId,
    ActionMap,
    ActionSpec,
    add_actions,
    add_species_shortcuts,
    create_action_button,
)
from app.gui.common.factories import (
    SIDEBAR_WIDTH,
    create_button,
    create_column,
    create_empty_state,
    create_label,
    create_stacked_layout,
    create_three_column_page,
)
from app.gui.label.panels import Gallery, NegativeLabelPanel
from app.gui.label.suggestions import SuggestionProvider
from app.gui.species import SpeciesPanel, add_species_actions, run_with_active_species
from app.gui.widgets.image_panel import ImagePanel
from app.gui.widgets.image_view import BoxOverlay
from app.gui.widgets.tile_view import Tile, TileListModel, TileView
from app.gui.workspace import Workspace
from app.workflows.annotation.boxes import (
    add_box,
    delete_boxes,
    list_example_images,
    list_manual_boxes,
    remove_example_image,
    update_box,
)
from app.workflows.annotation.decisions import relabel_boxes


class LabelPage(QWidget):
    def __init__(self, workspace: Workspace, project_actions: ActionMap) -> None:
        super().__init__()
        self._workspace = workspace
        self.images: dict[int, ExampleImage] = {}
        # Manual boxes, then suggestions. An index into this list is the editor's overlay key.
        self.boxes: list[ResultBox] = []
        self.page_actions = add_actions(
            self,
            ActionSpec("Accept a suggested box", "Return; Enter", self._accept_suggestions),
            ActionSpec(
                "Accept all suggested boxes",
                "A",
                partial(self._accept_suggestions, accept_all=True),
            ),
            ActionSpec(
                "Delete the box",
                "Del; Backspace",
                self._delete_selected_boxes,
                id=ActionId.DELETE_BOX,
            ),
            ActionSpec(
                "This photo is blank", "B", lambda: self.negative_label_panel.blank_checkbox.click()
            ),
            ActionSpec("Find similar", "S", self._find_similar_crops, id=ActionId.FIND_SIMILAR),
            ActionSpec("Next photo", "PgDown; D", lambda: self.image_list.move_selection(1)),
            ActionSpec("Previous photo", "PgUp", lambda: self.image_list.move_selection(-1)),
        )
        add_species_shortcuts(
            self, "Pick a species, and give it to the selected box", self._apply_species_by_index
        )
        self.image_list = TileView(
            TileListModel(
                lambda image_ids: [self.images[image_id] for image_id in image_ids],
                _create_image_tile,
            ),
            workspace.thumbnails,
        )
        self.image_list.current_changed.connect(self._show_current_image)
        self.image_panel = ImagePanel(workspace.project)
        self.editor = self.image_panel.editor
        self.editor.box_drawn.connect(self._add_box)
        self.editor.box_edited.connect(self._update_box)
        self.editor.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.editor.customContextMenuRequested.connect(self._show_context_menu)
        self.suggestions = SuggestionProvider(workspace, self)
        self.suggestions.suggestions_loaded.connect(self._show_boxes)
        self.hint_label = create_label(role="hint")
        self.negative_label_panel = NegativeLabelPanel(workspace)
        self.species_panel = SpeciesPanel(workspace, self)
        self.gallery = Gallery(workspace)
        self.tabs = QTabWidget()
        self.tabs.addTab(create_column(self.image_panel, self.hint_label), "Photo")
        self.tabs.addTab(self.gallery, "Gallery")
        self.tabs.currentChanged.connect(
            lambda tab_index: self.negative_label_panel.setEnabled(tab_index == 0)
        )
        self._build_layout(project_actions)
        workspace.data_changed.connect(self._reload_images)
        workspace.active_species_changed.connect(self._reload_images)

    def _build_layout(self, project_actions: ActionMap) -> None:
        self._content = create_three_column_page(
            create_column(
                self.image_list,
                create_action_button(project_actions[ActionId.ADD_IMAGES]),
                create_button("Remove this photo", self._remove_current_image),
                width=SIDEBAR_WIDTH,
            ),
            self.tabs,
            create_column(
                self.species_panel,
                self.negative_label_panel,
                create_action_button(project_actions[ActionId.TRAIN], primary=True),
                width=SIDEBAR_WIDTH,
            ),
        )
        self._empty_state = create_empty_state(
            "vector-square",
            "Show RareCam your species",
            "Add a few photos of it, or drop them on this window, and draw a box around each "
            "animal. You can also pick examples from a scan, under Find.",
            create_action_button(project_actions[ActionId.ADD_IMAGES], primary=True),
            create_action_button(project_actions[ActionId.IMPORT_BOXES]),
        )
        self._stack = create_stacked_layout(self, self._empty_state, self._content)

    @property
    def _is_gallery_active(self) -> bool:
        return self.tabs.currentWidget() is self.gallery

    def showEvent(self, event: QShowEvent) -> None:
        self._reload_images()
        self.editor.setFocus()

    def select_image(self, image_id: int) -> None:
        if (row := self.image_list.tile_model.find_row(image_id)) is not None:
            self.tabs.setCurrentIndex(0)
            self.image_list.select_row(row)

    def _reload_images(self) -> None:
        if not self.isVisible():
            return
        self.images = {
            image.image_id: image for image in list_example_images(self._workspace.project)
        }
        self._stack.setCurrentWidget(self._content if self.images else self._empty_state)
        previous_row = self.image_list.currentIndex().row()
        self.image_list.reload_items()
        if list(self.images) != self.image_list.tile_model.keys.tolist():
            self.image_list.tile_model.set_keys(list(self.images))
            self.image_list.select_row(min(max(previous_row, 0), len(self.images) - 1))
        self._show_boxes()

    def _show_current_image(self) -> None:
        self.tabs.setCurrentIndex(0)
        self._show_boxes()

    def _show_boxes(self) -> None:
        image = self.image_list.get_current_item()
        species = self._workspace.active_species
        self.negative_label_panel.show_labels(image, species.name if species else None)
        if image is None:
            self.boxes = []
            self.image_panel.show_message("")
            return
        previous_box = self._get_current_box()
        manual_boxes = list_manual_boxes(self._workspace.project, image.image_id)
        suggested_boxes = self.suggestions.get_suggestions(image, manual_boxes)
        self.boxes = [*manual_boxes, *suggested_boxes]
        overlays = dict(enumerate(map(self._create_overlay, self.boxes)))
        matching_keys = (
            key
            for key, box in enumerate(self.boxes)
            if previous_box and _is_same_box(box, previous_box)
        )
        self.image_panel.show_image(image.image_id, overlays, next(matching_keys, None))
        instruction = "Press Enter to accept a dashed box, or drag" if suggested_boxes else "Drag"
        subject = f"each {species.name}" if species else "your animal"
        self.hint_label.setText(
            f"{instruction} to draw a box around {subject}. "
            "Click a box to move, resize or delete it."
        )

    def _create_overlay(self, box: ResultBox) -> BoxOverlay:
        if box.is_reviewed:
            return self._workspace.create_overlay(box)
        return BoxOverlay(
            box.box, "suggested", self._workspace.get_label_color(ANIMAL), is_prediction=True
        )

    def _get_current_box(self) -> ResultBox | None:
        if self._is_gallery_active:
            return self.gallery.grid.get_current_item()
        return None if self.editor.selected_key is None else self.boxes[self.editor.selected_key]

    def _get_selected_boxes(self) -> list[ResultBox]:
        if self._is_gallery_active:
            return [box for box in self.gallery.grid.get_selected_items() if box]
        return [box] if (box := self._get_current_box()) else []

    def _add_box(self, box: Box) -> None:
        if image := self.image_list.get_current_item():
            # Otherwise the drag that starts the next, overlapping box would move the selected one.
            self.editor.selected_key = None
            run_with_active_species(
                self._workspace,
                self,
                lambda name: self._workspace.apply_edit(add_box, image.image_id, name, box),
            )

    def _update_box(self, key: int, box: Box) -> None:
        """Set the coordinates of box `key`. A suggestion is accepted as the active species."""
        original = self.boxes[key]
        if original.is_reviewed:
            self._workspace.apply_edit(update_box, original, box)
        else:
            run_with_active_species(
                self._workspace,
                self,
                lambda name: self._workspace.apply_edit(
                    update_box, replace(original, label=name), box
                ),
            )

    def _accept_suggestions(self, accept_all: bool = False) -> None:
        """Accept all suggestions, the selected one or the first. In the gallery, open the image."""
        if self._is_gallery_active:
            self.gallery.open_current_image()
            return
        boxes = [box for box in self.boxes if not box.is_reviewed]
        if not accept_all:
            boxes = [box for box in self._get_selected_boxes() if box in boxes] or boxes[:1]
        if boxes:
            run_with_active_species(
                self._workspace,
                self,
                lambda name: self._workspace.apply_edit(relabel_boxes, boxes, name),
            )

    def _apply_species_by_index(self, species_index: int) -> None:
        boxes = self._get_selected_boxes()
        if species_index < len(self._workspace.species_names) and boxes:
            self._workspace.apply_edit(
                relabel_boxes, boxes, self._workspace.species_names[species_index]
            )
        # The gallery lists the active species, which must not change while boxes are moved out.
        if not (self._is_gallery_active and boxes):
            self.species_panel.select_species(species_index)

    def _delete_selected_boxes(self) -> None:
        boxes = self._get_selected_boxes()
        self.suggestions.decline_suggestions(boxes)
        self._workspace.apply_edit(delete_boxes, boxes)

    def _remove_current_image(self) -> None:
        if image := self.image_list.get_current_item():
            self._workspace.apply_edit(remove_example_image, image.image_id)
            self._workspace.job_runner.show_status(
                f"Removed {image.name} and its drawn boxes. Undo brings it back."
            )

    def _find_similar_crops(self) -> None:
        if boxes := self._get_selected_boxes() or self.boxes:
            self._workspace.similar_search_requested.emit(boxes[0])

    def _show_context_menu(self, position: QPoint) -> None:
        if self.editor.select_box_at(position.toPointF()) is None:
            return
        boxes = self._get_selected_boxes()
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        add_species_actions(
            menu,
            self._workspace,
            self,
            lambda name: self._workspace.apply_edit(relabel_boxes, boxes, name),
        )
        menu.addSeparator()
        menu.addActions(
            [self.page_actions[ActionId.FIND_SIMILAR], self.page_actions[ActionId.DELETE_BOX]]
        )
        menu.popup(self.editor.mapToGlobal(position))


def _is_same_box(box: ResultBox, other: ResultBox) -> bool:
    return box.decision_id == other.decision_id if box.is_reviewed else box == other


def _create_image_tile(image: ExampleImage) -> Tile:
    negative_labels = image.negative_labels
    details = (
        ["blank"]
        if negative_labels.is_blank
        else [f"no {name}" for name in negative_labels.species]
    )
    if image.box_count:
        details.insert(0, format_count(image.box_count, "box", "boxes"))
    return Tile(image.name, ", ".join(details) or "to label", (image.image_id, None))
