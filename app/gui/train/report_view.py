"""The training report: each species' assessment and completeness, and its look-alikes."""

from collections.abc import Iterator
from dataclasses import replace

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QScrollArea, QVBoxLayout, QWidget

from app.domain.models import LookalikeGroup, SurveyStatus
from app.domain.records import ModelInfo, SpeciesReport
from app.errors import UserError
from app.gui.common.factories import (
    create_button,
    create_column,
    create_label,
    create_row,
    populate_layout,
)
from app.gui.species import SpeciesChooser
from app.gui.train.controller import TrainController
from app.gui.widgets.tile_view import PADDING, TileListModel, TileView, create_crop_tile
from app.gui.workspace import Workspace
from app.reporting.review import COMPLETENESS_NOTE, format_completeness

CROP_TILE_SIZE = 116


class LookalikeRow(QWidget):
    """The crops of `group`, all selected at first, and the controls that name the selected ones."""

    def __init__(
        self, group: LookalikeGroup, workspace: Workspace, controller: TrainController
    ) -> None:
        super().__init__()
        self._controller = controller
        self.grid = TileView(
            TileListModel(lambda keys: [group.boxes[key] for key in keys], create_crop_tile),
            workspace.thumbnails,
            CROP_TILE_SIZE,
        )
        self.grid.setAccessibleName(f"Animals that resemble {group.species}")
        self.grid.setSelectionMode(TileView.SelectionMode.MultiSelection)
        self.grid.setWrapping(False)
        self.grid.setFixedHeight(CROP_TILE_SIZE + self.fontMetrics().height() + 5 * PADDING)
        self.grid.tile_model.set_keys(range(len(group.boxes)))
        self.grid.selectAll()
        self.grid.doubleClicked.connect(
            lambda index: workspace.labeling_requested.emit(group.boxes[index.row()])
        )
        self.species_combo = SpeciesChooser(workspace)
        controls = create_column(
            self.species_combo,
            create_button("Make examples", self._name_selected_boxes),
            None,
            width=190,
        )
        populate_layout(QVBoxLayout(self), [create_row(self.grid, controls, stretch_index=0)])

    def _name_selected_boxes(self) -> None:
        if not self.grid.selectionModel().hasSelection():
            raise UserError("No crop is selected. Click those that show the species.")
        if (species := self.species_combo.get_label()) is None:
            raise UserError("No species is chosen. Choose one from the list, or add a new one.")
        self._controller.name_lookalikes(self.grid.get_displayed_selection()[0], species)


class ReportView(QScrollArea):
    def __init__(self, workspace: Workspace, controller: TrainController) -> None:
        super().__init__(widgetResizable=True)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._workspace = workspace
        self._controller = controller
        self._shown: tuple[ModelInfo, SurveyStatus] | None = None

    def show_report(self, model: ModelInfo, status: SurveyStatus) -> None:
        """Show the report of `model`. `status` describes the results of the current model only."""
        status = status if model.is_current else SurveyStatus()
        reports = model.reports or [SpeciesReport(name, "", ()) for name in model.species]
        names = {report.name for report in reports} & status.completeness.keys()
        status = replace(status, completeness={name: status.completeness[name] for name in names})
        # Rebuilding would discard a selection, so a new species must not count as a change.
        if self._shown == (model, status):
            return
        is_same_model = self._shown is not None and self._shown[0] == model
        scroll_position = self.verticalScrollBar().value() if is_same_model else 0
        self._shown = model, status
        notes = _get_footnote(model), COMPLETENESS_NOTE if reports and status.completeness else ""
        content = create_column(
            *(widget for report in reports for widget in self._create_section(report, status)),
            create_label(" ".join(notes).strip(), "hint"),
            None,
        )
        content.setContentsMargins(12, 10, 12, 10)
        self.setWidget(content)
        content.setAutoFillBackground(False)
        self.verticalScrollBar().setValue(scroll_position)

    def _create_section(self, report: SpeciesReport, status: SurveyStatus) -> Iterator[QWidget]:
        yield create_label(report.name, "lead")
        if completeness := status.completeness.get(report.name):
            yield create_label(format_completeness(completeness), "heading")
        if report.assessment:
            yield create_label(report.assessment)
        for advice in report.advice:
            yield create_label(f"•  {advice}", "hint")
        if groups := [group for group in status.lookalikes if group.species == report.name]:
            yield create_label(
                f"These unidentified animals are the most easily confused with {report.name}. "
                "Name a row and train again. Click a crop to leave it out."
            )
            for group in groups:
                yield LookalikeRow(group, self._workspace, self._controller)
        yield create_label()


def _get_footnote(model: ModelInfo) -> str:
    if model.id is None:
        return (
            "It finds animals, people and vehicles, but knows no species. Train to teach it yours."
        )
    return (
        "Each example was tried on a model that had seen no photo from the same burst."
        if model.reports
        else "This model comes from an import. Train to get a report on your own examples."
    )
