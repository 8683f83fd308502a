"""The Label page's example gallery and negative label checkboxes."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QCheckBox, QVBoxLayout, QWidget

from app.domain.records import ExampleImage, NegativeLabels
from app.domain.text import format_count
from app.gui.common.factories import (
    create_label,
    escape_mnemonics,
    populate_layout,
)
from app.gui.widgets.tile_view import TileListModel, TileView, create_crop_tile
from app.gui.workspace import Workspace
from app.workflows.annotation.boxes import get_manual_boxes, list_species_annotation_ids
from app.workflows.annotation.decisions import add_negative_labels, remove_negative_labels

GALLERY_TILE_SIZE = 150
MAX_NAME_WIDTH_PIXELS = 160
_GALLERY_HINT = "Double-click one to open its photo. A number key moves it, and Delete removes it."


class Gallery(QWidget):
    """A grid of all examples of the active species, for spotting mislabeled boxes."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.grid = TileView(
            TileListModel(partial(get_manual_boxes, workspace.project), create_crop_tile),
            workspace.thumbnails,
            GALLERY_TILE_SIZE,
            multi_select=True,
        )
        self.grid.doubleClicked.connect(self.open_current_image)
        self.hint_label = create_label(role="hint")
        populate_layout(QVBoxLayout(self), (self.grid, self.hint_label), stretch_index=0)
        workspace.data_changed.connect(self._reload_examples)
        workspace.active_species_changed.connect(self._reload_examples)

    def showEvent(self, event: QShowEvent) -> None:
        self._reload_examples()
        self.grid.setFocus()

    def open_current_image(self) -> None:
        if box := self.grid.get_current_item():
            self._workspace.labeling_requested.emit(box)

    def _reload_examples(self) -> None:
        if not self.isVisible():
            return
        species = self._workspace.active_species
        annotation_ids = (
            list_species_annotation_ids(self._workspace.project, species.id) if species else []
        )
        self.grid.reload_items()
        if annotation_ids != self.grid.tile_model.keys.tolist():
            self.grid.tile_model.set_keys(annotation_ids)
        self.hint_label.setText(
            f"{format_count(len(annotation_ids), 'example')} of {species.name}. {_GALLERY_HINT}"
            if species and annotation_ids
            else "No examples yet. Pick a species, and draw a box under Photo."
        )


class NegativeLabelPanel(QWidget):
    """Checkboxes that label an example image as blank, or as not containing a species."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._image: ExampleImage | None = None
        self._species_name: str | None = None
        self.blank_checkbox = QCheckBox("This photo is blank  (B)")
        self.species_checkbox = QCheckBox()
        checkboxes = (self.blank_checkbox, self.species_checkbox)
        populate_layout(QVBoxLayout(self), checkboxes).setContentsMargins(0, 4, 0, 4)
        for checkbox in checkboxes:
            checkbox.setToolTip(
                "Corrects the results now, and teaches the model when you next train."
            )
            checkbox.clicked.connect(partial(self._save_label, checkbox))

    def show_labels(self, image: ExampleImage | None, species_name: str | None) -> None:
        """Show the negative labels of `image`; the second checkbox applies to `species_name`."""
        self._image = image
        self._species_name = species_name
        negative_labels = image.negative_labels if image else NegativeLabels()
        self.blank_checkbox.setChecked(negative_labels.is_blank)
        elided_name = self.fontMetrics().elidedText(
            species_name or "", Qt.TextElideMode.ElideRight, MAX_NAME_WIDTH_PIXELS
        )
        self.species_checkbox.setText(f"No {escape_mnemonics(elided_name)} here")
        self.species_checkbox.setChecked(species_name in negative_labels.species)
        self.species_checkbox.setVisible(species_name is not None)

    def _save_label(self, checkbox: QCheckBox, _is_checked: bool = False) -> None:
        paths = [self._image.path] if self._image else []
        species_name = None if checkbox is self.blank_checkbox else self._species_name
        edit = add_negative_labels if checkbox.isChecked() else remove_negative_labels
        self._workspace.apply_edit(edit, paths, species_name)
