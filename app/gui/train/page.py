"""The Train page: the loss curve, the per-species report and the model list."""

from functools import partial
from itertools import accumulate

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QPainter, QPaintEvent, QPen, QShowEvent
from PySide6.QtWidgets import QApplication, QComboBox, QFrame, QHBoxLayout, QWidget

from app.domain.models import SurveyStatus
from app.domain.records import ANIMAL, DETECTOR_TITLES, PERSON, VEHICLE, ModelInfo
from app.domain.text import format_count
from app.gui.common.actions import ActionId, ActionMap, create_action_button
from app.gui.common.factories import (
    create_button,
    create_column,
    create_label,
    create_list_widget,
    create_row,
    paint_panel_background,
    populate_layout,
    set_list_items,
)
from app.gui.common.theme import LOGO_COLOR, create_icon
from app.gui.common.workers import LatestTaskRunner
from app.gui.train.controller import TrainController
from app.gui.train.report_view import ReportView
from app.gui.workspace import Workspace
from app.reporting.labels import format_label
from app.reporting.training import format_upgrade_offer
from app.workflows.models.registry import get_default_architecture, list_models
from app.workflows.training.report import get_survey_status

# Each step samples different images, so the raw loss is noisy.
EMA_DECAY = 0.85

_LOSS_CAPTION = "Training loss. It stays level if the model already finds your boxes."


class LossCurve(QWidget):
    """A live plot of the per-step loss and its exponential moving average."""

    def __init__(self) -> None:
        super().__init__(accessibleName="Training loss")
        self.losses: list[float] = []
        self.step_count = 1
        self.setFixedHeight(150)

    def append_loss(self, loss: float, step_count: int) -> None:
        self.losses.append(loss)
        self.step_count = step_count
        self.show()
        self.update()

    def clear_losses(self) -> None:
        self.losses = []
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        palette = QApplication.palette()
        with QPainter(self) as painter:
            paint_panel_background(painter, self.rect(), palette)
            area = QRectF(self.rect()).adjusted(12, 8, -12, -10)
            painter.setPen(palette.placeholderText().color())
            painter.drawText(area, Qt.AlignmentFlag.AlignLeft, _LOSS_CAPTION)
            if not self.losses:
                return
            step_text = f"step {len(self.losses)} of {self.step_count}: {self.losses[-1]:.2f}"
            painter.drawText(area, Qt.AlignmentFlag.AlignRight, step_text)
            area.setTop(area.top() + 24)
            smoothed_losses = accumulate(
                self.losses, lambda mean, loss: loss + EMA_DECAY * (mean - loss)
            )
            x_scale = area.width() / max(self.step_count - 1, 1)
            y_scale = area.height() / max(self.losses)
            for losses, pen in (
                (self.losses, QPen(palette.mid(), 1.5)),
                (smoothed_losses, QPen(palette.highlight(), 2.5)),
            ):
                painter.setPen(pen)
                painter.drawPolyline(
                    [
                        QPointF(area.left() + step * x_scale, area.bottom() - loss * y_scale)
                        for step, loss in enumerate(losses)
                    ]
                )


class TrainPage(QWidget):
    def __init__(
        self, workspace: Workspace, controller: TrainController, project_actions: ActionMap
    ) -> None:
        super().__init__()
        self._workspace = workspace
        self._controller = controller
        self._default_architecture = ""
        self.models: list[ModelInfo] = []
        self._status = SurveyStatus()
        self._status_runner = LatestTaskRunner(self)
        self.train_button = create_action_button(project_actions[ActionId.TRAIN], primary=True)
        self.train_button.setMinimumSize(150, 40)
        self.detector_combo = QComboBox()
        self.detector_combo.setAccessibleName("The detector to train")
        self.detector_combo.setToolTip(
            "Train the detector that you scan with. The species are then known to both."
        )
        for architecture, title in DETECTOR_TITLES.items():
            self.detector_combo.addItem(title, architecture)
        self.readiness_label = create_label()
        self.loss_curve = LossCurve()
        self.loss_curve.hide()
        self.rescan_banner = _create_rescan_banner(project_actions)
        self.report_title = create_label(role="heading")
        self.report_area = ReportView(workspace, controller)
        self.upgrade_label = create_label()
        self.upgrade_button = create_button("Upgrade", controller.start_upgrade)
        self.upgrade_banner = _create_banner(self.upgrade_label, self.upgrade_button)
        self.model_list = create_list_widget()
        self.model_list.currentRowChanged.connect(self._show_selected_model)
        self.use_button = create_button(
            "Use this model", lambda: controller.activate_model(self._get_selected_model().id)
        )
        self.export_button = create_button(
            "Export it…", lambda: controller.export_model(self._get_selected_model().id)
        )
        header = create_row(
            self.train_button,
            self.detector_combo,
            self.readiness_label,
            stretch_index=2,
            spacing=14,
        )
        self.setLayout(
            create_row(
                create_column(
                    header,
                    self.loss_curve,
                    self.upgrade_banner,
                    self.rescan_banner,
                    self.report_title,
                    self.report_area,
                ),
                create_column(
                    create_label("Models", "heading"),
                    self.model_list,
                    self.use_button,
                    self.export_button,
                    create_action_button(project_actions[ActionId.IMPORT_MODEL]),
                    width=350,
                ),
                stretch_index=0,
                spacing=14,
            )
        )
        workspace.data_changed.connect(self._refresh_page)
        workspace.job_runner.busy_changed.connect(self._refresh_page)
        controller.training_started.connect(self.loss_curve.clear_losses)
        controller.step_completed.connect(self.loss_curve.append_loss)
        controller.rescan_prompt_changed.connect(self.rescan_banner.setVisible)

    @property
    def architecture(self) -> str:
        return str(self.detector_combo.currentData())

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh_page()

    def _get_selected_model(self) -> ModelInfo:
        return self.models[self.model_list.currentRow()]

    def _refresh_page(self) -> None:
        if not self.isVisible():
            return
        box_counts = [species.box_count for species in self._workspace.species if species.box_count]
        summary = (
            f"Learn {len(box_counts):,} species from "
            f"{format_count(sum(box_counts), 'example')}, and from your reviews."
            if box_counts
            else "Fit the imported species to this survey, and to your reviews."
        )
        self.readiness_label.setText(
            self._controller.get_blocking_reason() or f"{summary} It usually takes under a minute."
        )
        # Keep the user's selection until the project's default architecture changes.
        default_architecture = get_default_architecture(self._workspace.project)
        if default_architecture != self._default_architecture:
            self._default_architecture = default_architecture
            self.detector_combo.setCurrentIndex(self.detector_combo.findData(default_architecture))
        previous_models, self.models = self.models, list_models(self._workspace.project)
        items = [
            (
                _format_model_title(model),
                ", ".join(model.species or map(format_label, (ANIMAL, PERSON, VEHICLE))),
                create_icon("check-circle", LOGO_COLOR)
                if model.is_current
                else create_icon("circle-outline"),
            )
            for model in self.models
        ]
        set_list_items(self.model_list, items)
        if self.models != previous_models:
            self.model_list.setCurrentRow([model.is_current for model in self.models].index(True))
            self._status = SurveyStatus(upgrade_offer=self._status.upgrade_offer)
        self._show_selected_model()
        is_idle = not self._workspace.job_runner.is_busy
        self.upgrade_button.setEnabled(is_idle and not self._workspace.read_only_reason)
        if is_idle:
            self._status_runner.submit(
                partial(get_survey_status, self._workspace.project), self._show_status
            )

    def _show_status(self, status: SurveyStatus) -> None:
        self._status = status
        offer = status.upgrade_offer
        self.upgrade_label.setText(format_upgrade_offer(offer) if offer else "")
        self.upgrade_banner.setVisible(offer is not None)
        self._show_selected_model()

    def _show_selected_model(self) -> None:
        model = self._get_selected_model()
        is_idle = not self._workspace.job_runner.is_busy
        self.use_button.setEnabled(is_idle and not model.is_current)
        self.export_button.setEnabled(is_idle and model.id is not None)
        self.report_title.setText(
            f"{model.name}: how well it does" if model.reports else model.name
        )
        self.report_area.show_report(model, self._status)


def _create_rescan_banner(project_actions: ActionMap) -> QFrame:
    return _create_banner(
        create_label(
            "The results already carry the new names. Scanning again also looks for animals that "
            "the earlier model missed, and keeps all that you have decided."
        ),
        create_action_button(project_actions[ActionId.RESCAN]),
        create_button(
            "Review the results", project_actions[ActionId.SHOW_REVIEW_PAGE].trigger, primary=True
        ),
    )


def _create_banner(*widgets: QWidget) -> QFrame:
    """Return a hidden banner, in which the first of `widgets` takes the spare width."""
    banner = QFrame()
    banner.setProperty("role", "banner")
    populate_layout(QHBoxLayout(banner), widgets, stretch_index=0).setContentsMargins(9, 9, 9, 9)
    banner.hide()
    return banner


def _format_model_title(model: ModelInfo) -> str:
    timestamp = f"  ·  {model.created_at:%d %b %H:%M}" if model.created_at else ""
    return f"{model.name}{timestamp}{'  ·  in use' if model.is_current else ''}"
