"""The panel that explains one box with a Grad-CAM heatmap and the most similar examples."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QImage, QPixmap
from PySide6.QtWidgets import QCheckBox, QLabel, QSizePolicy, QVBoxLayout, QWidget

from app.domain.records import ImageResult, ResultBox
from app.errors import format_error
from app.gui.common.dialogs import ask_save_path
from app.gui.common.factories import (
    create_button,
    create_column,
    create_combo_box,
    create_label,
    create_row,
    create_slider,
    create_stacked_layout,
    populate_layout,
)
from app.gui.common.runtime_loader import load_runtime
from app.gui.common.workers import LatestTaskRunner
from app.gui.export import confirm_output_file
from app.gui.widgets.image_panel import ImagePanel
from app.gui.widgets.thumbnails import to_qimage
from app.gui.widgets.tile_view import Tile, TileListModel, TileView
from app.gui.workspace import Workspace
from app.media.rendering import (
    DEFAULT_OPACITY,
    LEGEND_CAPTIONS,
    colorize_heatmap,
    create_color_scale,
)
from app.reporting.review import format_probability
from app.workflows.export.heatmap import save_heatmap
from app.workflows.models.registry import list_models
lazy from app.workflows.inference.explain import Explanation, explain_box

EXAMPLE_TILE_SIZE = 70
COLOR_SCALE_HEIGHT = 10


class ExplanationPanel(QWidget):
    """Its size and the positions of its controls are constant, whatever it shows."""

    def __init__(self, workspace: Workspace, image_panel: ImagePanel) -> None:
        super().__init__()
        self._workspace = workspace
        self._image_panel = image_panel
        self._target: tuple[ImageResult, ResultBox] | None = None
        self.explanation: Explanation | None = None
        self._heatmap: QImage | None = None
        self._task_runner = LatestTaskRunner(self)
        self.heatmap_checkbox = QCheckBox("Show why: heatmap  (H)")
        self.heatmap_checkbox.toggled.connect(self._reset_panel)
        self.species_combo = create_combo_box(10)
        self.species_combo.setAccessibleName("The species to explain")
        self.species_combo.activated.connect(self._request_explanation)
        self.opacity_slider = create_slider(
            "Opacity", minimum=0, maximum=100, value=round(100 * DEFAULT_OPACITY), width=110
        )
        self.opacity_slider.valueChanged.connect(self._update_heatmap)
        self.probability_label = create_label(role="heading", word_wrap=False)
        self.status_label = create_label(role="hint", alignment=Qt.AlignmentFlag.AlignTop)
        self.example_list = TileView(
            TileListModel(
                lambda keys: [self.explanation.examples[key] for key in keys if self.explanation],
                lambda example: Tile("", thumbnail=example),
            ),
            workspace.thumbnails,
            EXAMPLE_TILE_SIZE,
        )
        self.example_list.setFixedHeight(EXAMPLE_TILE_SIZE + 18)
        self.example_list.setVerticalScrollBarPolicy(self.example_list.horizontalScrollBarPolicy())
        self._examples_section = create_column(
            create_label("Your most similar examples", "hint"), self.example_list
        )
        footer = QWidget()
        self._footer_stack = create_stacked_layout(
            footer, self.status_label, self._examples_section
        )
        footer.setFixedHeight(self._examples_section.sizeHint().height())
        self.save_button = create_button("Save…", self._save_heatmap)
        self._details = create_column(
            self.species_combo,
            self.probability_label,
            _create_legend(),
            create_row(
                create_label("Opacity", "hint", word_wrap=False),
                self.opacity_slider,
                self.save_button,
            ),
            footer,
        )
        size_policy = self._details.sizePolicy()
        size_policy.setRetainSizeWhenHidden(True)
        self._details.setSizePolicy(size_policy)
        self._details.hide()
        populate_layout(QVBoxLayout(self), (self.heatmap_checkbox, self._details))
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)
        workspace.results_replaced.connect(self._reset_panel)

    def set_target(self, target: tuple[ImageResult, ResultBox] | None) -> None:
        """Set the image and box to explain. Nothing is computed while the checkbox is off."""
        if target != self._target:
            self._target = target
            self._reset_panel()

    def _reset_panel(self) -> None:
        self._details.setVisible(self.heatmap_checkbox.isChecked())
        if self.heatmap_checkbox.isChecked():
            current_model = next(
                model for model in list_models(self._workspace.project) if model.is_current
            )
            self.species_combo.clear()
            self.species_combo.addItem("Why it was found")
            for name in dict.fromkeys(current_model.species):
                self.species_combo.addItem(f"Why {name}?", name)
            label = self._target[1].label if self._target else ""
            self.species_combo.setCurrentIndex(max(self.species_combo.findData(label), 0))
        self._request_explanation()

    def _request_explanation(self) -> None:
        self._task_runner.cancel()
        self._show_explanation(None, None, "This photo has no box to explain.")
        if self.heatmap_checkbox.isChecked() and self._target is not None:
            self.status_label.setText("Working out the heatmap…")
            result, box = self._target
            self._task_runner.submit(
                partial(self._compute_explanation, result, box, self.species_combo.currentData()),
                lambda output: self._show_explanation(*output, status=""),
                lambda error: self.status_label.setText(format_error(error)),
            )

    def _compute_explanation(
        self, result: ImageResult, box: ResultBox, species_name: str | None
    ) -> tuple[Explanation, QImage]:
        """Return the explanation of `box` and its colorized heatmap. Runs on the worker thread."""
        explanation = load_runtime().retry_on_out_of_memory(
            lambda runtime: explain_box(
                self._workspace.predictor_cache,
                box,
                result.detector_model_id,
                species_name,
                runtime,
            )
        )
        return explanation, to_qimage(colorize_heatmap(explanation.heatmap))

    def _show_explanation(
        self, explanation: Explanation | None, heatmap: QImage | None, status: str
    ) -> None:
        self.explanation, self._heatmap = explanation, heatmap
        self.probability_label.setText(self._format_figure())
        self.status_label.setText(status)
        example_count = len(explanation.examples) if explanation else 0
        self.example_list.tile_model.set_keys(range(example_count))
        self._footer_stack.setCurrentIndex(example_count > 0)
        self.save_button.setEnabled(explanation is not None)
        self._update_heatmap()

    def _format_figure(self) -> str:
        """Return the one number that the heatmap explains, or a dash until there is a heatmap."""
        if self.explanation is None or self._target is None:
            is_species = self.species_combo.currentData() is not None
            return f"{'Species probability' if is_species else 'Detection score'}: \N{EN DASH}"
        if self.explanation.probability is not None:
            return f"Species probability: {format_probability(self.explanation.probability)}"
        if (box := self._target[1]).is_reviewed:
            return "Your own box"
        return f"Detection score: {format_probability(box.score)}"

    def _update_heatmap(self) -> None:
        self._image_panel.editor.show_heatmap(self._heatmap, self.opacity_slider.value() / 100)

    def _save_heatmap(self) -> None:
        # Read before the file dialog opens: its event loop may deliver another explanation.
        image, explanation = self._image_panel.image, self.explanation
        if not (image and explanation and self._target):
            return
        result, box = self._target
        project = self._workspace.project
        default_path = project.directory / f"{result.path.stem} heatmap.png"
        if (output_path := ask_save_path(self, "Save the heatmap", default_path)) is None:
            return
        opacity = self.opacity_slider.value() / 100

        def write_heatmap(overwrite: bool) -> None:
            save_heatmap(
                project, image, explanation.heatmap, box.box, opacity, output_path, overwrite
            )
            self._workspace.job_runner.show_status(f"Saved the heatmap to {output_path}.")

        confirm_output_file(self, project, output_path, write_heatmap)


def _create_legend() -> QWidget:
    scale_label = QLabel(pixmap=QPixmap(to_qimage(create_color_scale(200, 1))), scaledContents=True)
    scale_label.setFixedHeight(COLOR_SCALE_HEIGHT)
    low_label, high_label = (
        create_label(text, "hint", word_wrap=False) for text in LEGEND_CAPTIONS
    )
    legend = create_column(scale_label, create_row(low_label, None, high_label), spacing=2)
    legend.setToolTip("How much each part of the photo raises the figure above.")
    return legend
