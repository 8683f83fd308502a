"""The frames of one burst, with the tools for their boxes."""

from functools import partial

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtGui import QKeyEvent, QShowEvent
from PySide6.QtWidgets import QCheckBox, QVBoxLayout, QWidget

from app.domain.records import ANIMAL, ImageResult, ResultBox
from app.gui.common.actions import (
    ActionId,
    ActionMap,
    ActionSpec,
    add_actions,
    add_species_shortcuts,
    create_action_button,
    disable_auto_repeat,
)
from app.gui.common.factories import (
    SIDEBAR_WIDTH,
    create_button,
    create_column,
    create_label,
    create_list_widget,
    create_menu_button,
    create_row,
    create_three_column_page,
    populate_layout,
    set_list_items,
)
from app.gui.common.theme import create_icon, create_swatch_icon
from app.gui.review.burst_list import BurstList
from app.gui.review.explanation_panel import ExplanationPanel
from app.gui.review.frame_controller import FrameController
from app.gui.review.tiles import create_frame_tile
from app.gui.species import SpeciesSearchDialog
from app.gui.widgets.image_panel import ImagePanel
from app.gui.widgets.tile_view import TileListModel, TileView
from app.gui.workspace import Workspace
from app.reporting.labels import format_label
from app.reporting.review import format_probability

# Below this score the nearest species is not displayed, because it would be misleading.
SPECIES_DISPLAY_SCORE_THRESHOLD = 0.25
LEFT_COLUMN_WIDTH = 300
BOX_LIST_HEIGHT = 126


class FramesView(QWidget):
    """Follows the current burst of `burst_list` while it is visible."""

    close_requested = Signal()

    def __init__(self, workspace: Workspace, burst_list: BurstList) -> None:
        super().__init__()
        self._workspace = workspace
        self._burst_list = burst_list
        self.frame_list = TileView(
            TileListModel(workspace.load_frames, create_frame_tile), workspace.thumbnails
        )
        self.frame_list.setAccessibleName("The frames of this burst")
        self.image_panel = ImagePanel(workspace.project)
        self.editor = self.image_panel.editor
        self.controller = FrameController(
            workspace, burst_list, self.frame_list, self.image_panel, self
        )
        self.explanation_panel = ExplanationPanel(workspace, self.image_panel)
        self.editor_slot = create_column()
        self.scope_label = create_label(role="hint", word_wrap=False)
        self.details_label = create_label()
        self.privacy_checkbox = QCheckBox("Private: may show a person  (P)")
        self.privacy_checkbox.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.privacy_checkbox.setToolTip(
            "A private photo is left out of the photos that you export."
        )
        self.box_list = create_list_widget()
        self.box_list.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        # The explanation below then has a constant position, whatever its size.
        self.box_list.setFixedHeight(BOX_LIST_HEIGHT)
        self._build_layout(self._create_actions())
        disable_auto_repeat(self, except_keys=("Down", "Up", "PgDown", "PgUp"))
        self._connect_signals()

    def showEvent(self, event: QShowEvent) -> None:
        self.controller.show_current_burst()
        self.frame_list.setFocus()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        # Not a shortcut: the box editor uses Escape first, to cancel a drag.
        if event.key() != Qt.Key.Key_Escape:
            super().keyPressEvent(event)
        elif self.editor.selected_key is not None:
            self.controller.select_box(None)
        else:
            self.close_requested.emit()

    def _create_actions(self) -> ActionMap:
        controller, grid = self.controller, self._burst_list.view
        add_species_shortcuts(self, "Label as that species", controller.assign_species_by_index)
        return add_actions(
            self,
            ActionSpec(format_label(ANIMAL), "0", partial(controller.relabel_selection, ANIMAL)),
            ActionSpec("Choose a species by name", "L", self._search_species),
            ActionSpec(
                "Confirm", "Y; Return; Enter", controller.confirm_selection, id=ActionId.CONFIRM
            ),
            ActionSpec(
                "False detection", "Del; Backspace", controller.reject_selection, id=ActionId.REJECT
            ),
            ActionSpec("Blank photo", "B", controller.mark_blank, id=ActionId.MARK_BLANK),
            ActionSpec("Clear review", "U", controller.clear_review),
            ActionSpec("Private, or not private", "P", controller.toggle_privacy),
            ActionSpec("Next frame", "Down; Right", partial(self.frame_list.move_selection, 1)),
            ActionSpec("Previous frame", "Up; Left", partial(self.frame_list.move_selection, -1)),
            ActionSpec("Next burst", "PgDown", partial(grid.move_selection, 1)),
            ActionSpec("Previous burst", "PgUp", partial(grid.move_selection, -1)),
            ActionSpec("Next box", "Space", controller.select_next_box),
            ActionSpec(
                "Find similar", "S", controller.find_similar_crops, id=ActionId.FIND_SIMILAR
            ),
            ActionSpec("Heatmap", "H", self.explanation_panel.heatmap_checkbox.toggle),
        )

    def _build_layout(self, actions: ActionMap) -> None:
        back_button = create_button("Back to the bursts  (Esc)", self.close_requested.emit)
        back_button.setIcon(create_icon("arrow-left"))
        columns = create_three_column_page(
            create_column(
                back_button,
                self.frame_list,
                self.editor_slot,
                width=LEFT_COLUMN_WIDTH,
                stretch_index=1,
            ),
            create_column(
                self.image_panel,
                create_row(self.details_label, self.privacy_checkbox, stretch_index=0),
                create_row(
                    self.scope_label,
                    create_action_button(actions[ActionId.CONFIRM], primary=True),
                    create_menu_button("Label as  (0 to 9)", self.controller.populate_label_menu),
                    create_action_button(actions[ActionId.REJECT]),
                    create_action_button(actions[ActionId.MARK_BLANK]),
                    stretch_index=0,
                ),
                stretch_index=0,
            ),
            create_column(
                create_label("In this photo", "heading"),
                self.box_list,
                create_action_button(actions[ActionId.FIND_SIMILAR]),
                self.explanation_panel,
                None,
                width=SIDEBAR_WIDTH,
            ),
        )
        populate_layout(QVBoxLayout(self), (columns,))

    def _connect_signals(self) -> None:
        self.controller.result_changed.connect(self._show_details)
        self.image_panel.content_changed.connect(self._show_selection)
        self.editor.selection_changed.connect(self._show_selection)
        self.editor.zoom_changed.connect(self._show_scope)
        self.box_list.clicked.connect(lambda index: self.controller.select_box(index.row()))
        self.privacy_checkbox.clicked.connect(self.controller.toggle_privacy)

    def _search_species(self) -> None:
        SpeciesSearchDialog(self._workspace, self, self.controller.relabel_selection).open()

    def _show_details(self) -> None:
        result = self.controller.current_result
        self.details_label.setText(_format_image_details(result) if result else "")
        items = [
            (
                format_label(box.label),
                _format_box_scores(box),
                create_swatch_icon(self._workspace.get_label_color(box.label)),
            )
            for box in self.controller.current_boxes
        ]
        set_list_items(self.box_list, items)
        self._show_selection()

    def _show_selection(self) -> None:
        selected_key = self.editor.selected_key
        with QSignalBlocker(self.box_list):
            self.box_list.setCurrentRow(-1 if selected_key is None else selected_key)
        self._show_scope()
        result, box = self.controller.current_result, self.controller.get_primary_box()
        self.privacy_checkbox.setEnabled(self.image_panel.image is not None)
        self.privacy_checkbox.setChecked(result is not None and result.may_hold_person)
        self.explanation_panel.set_target(
            (result, box) if self.image_panel.image and result and box else None
        )

    def _show_scope(self) -> None:
        """Say which boxes the next decision applies to."""
        if self.editor.selected_key is not None:
            text = "Selected box:"
        elif box_count := len(self.controller.get_target_boxes()):
            text = f"For {box_count} boxes:" if box_count > 1 else "For this box:"
        else:
            text = "Click a box." if self.controller.current_boxes else ""
        self.scope_label.setText(text)


def _format_image_details(result: ImageResult) -> str:
    details = [
        result.relative_path,
        f"station {result.station}",
        str(result.timestamp or "date unknown"),
        *(f"marked: no {name}" for name in result.negative_labels.species),
    ]
    return "  ·  ".join(details)


def _format_box_scores(box: ResultBox) -> str:
    if box.is_confirmed:
        return "verified by you"
    if box.is_answered:
        return "you saw it in this burst"
    text = f"detection {format_probability(box.score)}"
    if box.species_score is None or box.species_score < SPECIES_DISPLAY_SCORE_THRESHOLD:
        return text
    score_name = "species" if box.label == box.nearest_species else box.nearest_species
    return f"{text}, {score_name} {format_probability(box.species_score)}"
