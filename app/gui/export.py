"""The export flow: an options dialog, a prompt for the output path, then a background job."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QDialogButtonBox,
    QLineEdit,
    QSpinBox,
    QWidget,
)

from app.domain.filters import ResultFilter, SortOrder
from app.domain.survey import (
    ExportFormat,
    ExportOptions,
    IndependenceInterval,
    NamedSeason,
    SamplingDesign,
)
from app.errors import OutputExistsError, UserError
from app.gui.common.actions import ActionId
from app.gui.common.dialogs import ask_confirmation, ask_directory, ask_save_path
from app.gui.common.factories import create_combo_box, create_label
from app.gui.common.form_dialog import FormDialog
from app.gui.common.workers import run_blocking_task
from app.gui.workspace import Workspace
from app.media.paths import sanitize_file_name
from app.reporting.labels import format_label
from app.reporting.outcomes import format_annotation_export, format_export_summary
from app.reporting.survey.seasons import format_date_range, format_season
from app.workflows.export.annotations import export_annotations
from app.workflows.export.results import check_export_output, export_results
from app.workflows.project.lifecycle import Project
from app.workflows.project.outputs import check_output_file
from app.workflows.survey.seasons import list_seasons


class ExportSpec(NamedTuple):
    action_id: ActionId
    title: str
    default_name: str
    description: str = ""


EXPORT_SPECS = {
    ExportFormat.CSV: ExportSpec(ActionId.EXPORT_CSV, "Results as CSV…", "results"),
    ExportFormat.COCO: ExportSpec(ActionId.EXPORT_COCO, "Results as COCO…", "results"),
    ExportFormat.MEGADETECTOR: ExportSpec(
        ActionId.EXPORT_MEGADETECTOR, "For Timelapse (MegaDetector JSON)…", "detections"
    ),
    ExportFormat.CAMTRAP_DP: ExportSpec(
        ActionId.EXPORT_CAMTRAP_DP,
        "For GBIF (Camtrap DP)…",
        "camtrap-dp",
        "A folder for publishing. Photos that may show a person are marked as not public, and "
        "those with no date are left out. Every station needs coordinates from a field sheet.",
    ),
    ExportFormat.CAMTRAPR: ExportSpec(
        ActionId.EXPORT_CAMTRAPR,
        "For camtrapR…",
        "camtrapR",
        "A folder of tables for your own analysis. They hold the stations' exact coordinates, so "
        "do not publish them.",
    ),
    ExportFormat.COPIES: ExportSpec(
        ActionId.EXPORT_COPIES,
        "Photos, sorted by species…",
        "photos by species",
        "Copies keep their dates and lose their GPS tags. Photos that may show a person are left "
        "out. Whatever a camera prints on the picture itself stays.",
    ),
    ExportFormat.REPORT: ExportSpec(
        ActionId.EXPORT_REPORT,
        "Report…",
        "report",
        "One web page to print and sign, which opens with no network. It shows a few confirmed "
        "photos of each species, and never one that may show a person.",
    ),
    ExportFormat.GEOJSON: ExportSpec(
        ActionId.EXPORT_GEOJSON,
        "Station map as GeoJSON…",
        "stations",
        "A point for each station, with its effort, events and covariates, for a GIS.",
    ),
}


def confirm_output_file(
    parent: QWidget, project: Project, path: Path, start: Callable[[bool], object]
) -> None:
    """Call `start(overwrite)`, after asking the user if replacing `path` needs a confirmation."""
    _confirm_output(parent, partial(check_output_file, project, path), start)


def _confirm_output(
    parent: QWidget, check_output: Callable[[], None], start: Callable[[bool], object]
) -> None:
    try:
        # The check reads all of an earlier export.
        run_blocking_task(parent.window(), "Checking the destination…", check_output)
    except OutputExistsError as error:
        ask_confirmation(parent, f"{error} Replace it?", "Replace", "Cancel", partial(start, True))
    else:
        start(False)


class ExportDialog(FormDialog):
    """Collects the options of one export. `applies_filter` is the filter checkbox's default."""

    export_requested = Signal(ResultFilter, ExportOptions)

    def __init__(
        self,
        file_format: ExportFormat,
        result_filter: ResultFilter,
        options: ExportOptions,
        applies_filter: bool,
        seasons: Sequence[NamedSeason],
        parent: QWidget,
    ) -> None:
        super().__init__("Export", parent, QDialogButtonBox.StandardButton.Cancel, min_width=560)
        self._format = file_format
        self._result_filter = result_filter
        self._options = options
        self.filter_checkbox = QCheckBox("Only what the filter shows")
        self.filter_checkbox.setChecked(applies_filter)
        self._seasons = seasons
        self.season_combo = create_combo_box(24)
        self.season_combo.addItems(["All dates", *map(format_season, seasons)])
        # Never restored from `options`: each export of exact coordinates needs an explicit opt-in.
        self.exact_coordinates_checkbox = QCheckBox(
            "Exact coordinates, which could lead poachers to the animals"
        )
        self.notes_checkbox = QCheckBox("Include notes and text fields, which may give directions")
        # Exact coordinates leave no location for the notes to disclose, so they include them.
        self.exact_coordinates_checkbox.toggled.connect(self.notes_checkbox.setChecked)
        self.exact_coordinates_checkbox.toggled.connect(self.notes_checkbox.setDisabled)
        self.occasion_spin_box = QSpinBox(minimum=1, maximum=366, value=options.occasion_days)
        self.utc_offset_edit = QLineEdit(options.utc_offset, placeholderText="Such as +07:00")
        self.contact_edit = QLineEdit(options.contact, placeholderText="Who answers for the data")
        self.design_combo = QComboBox(placeholderText="Choose one")
        # Camtrap DP's values are in camelCase.
        self.design_combo.addItems(
            [re.sub("(?=[A-Z])", " ", design).capitalize() for design in SamplingDesign]
        )
        self.design_combo.setCurrentIndex(
            list(SamplingDesign).index(options.design) if options.design else -1
        )
        self.time_lapse_checkbox = QCheckBox("Time-lapse")
        self.time_lapse_checkbox.setChecked(options.is_time_lapse)
        self.error_label = create_label(role="heading")
        self.buttons.addButton("Export…", QDialogButtonBox.ButtonRole.AcceptRole).setProperty(
            "primary", True
        )
        self.buttons.accepted.connect(self._submit_options)
        self._build_form(EXPORT_SPECS[file_format])
        self.error_label.hide()

    def _build_form(self, spec: ExportSpec) -> None:
        self.add_rows(create_label(spec.title.removesuffix("…"), "lead"))
        if spec.description:
            self.add_rows(create_label(spec.description, "hint"))
        if self._result_filter.is_restrictive:
            label = self._result_filter.label
            display_filter = replace(self._result_filter, label=label and format_label(label))
            date_range = display_filter.date_range
            parts = (
                str(replace(display_filter, date_range=None)),
                date_range and format_date_range(date_range, self._seasons),
            )
            text = f"The filter shows {', '.join(filter(None, parts))}."
            self.add_rows(self.filter_checkbox, create_label(text, "hint"))
        # A second range of dates would contradict the filter's.
        if self._seasons and not self._result_filter.date_range:
            self.add_rows(("Season", self.season_combo))
        if self._format == ExportFormat.CAMTRAPR:
            self.add_rows(("Occasion length (days)", self.occasion_spin_box))
        if self._format == ExportFormat.CAMTRAP_DP:
            self.add_rows(
                ("The clocks' offset from UTC", self.utc_offset_edit),
                ("Contact", self.contact_edit),
                ("Sampling design", self.design_combo),
                self.time_lapse_checkbox,
                self.notes_checkbox,
            )
        if self._format == ExportFormat.REPORT:
            self.add_rows(("Prepared by", self.contact_edit))
        if self._format.has_rounded_coordinates:
            self.add_rows(
                self.exact_coordinates_checkbox,
                create_label(
                    "Otherwise they are rounded to 0.1°, about 11 km, and field sheet columns that "
                    "may give a person or location away are left out.",
                    "hint",
                ),
            )
        self.add_rows(self.error_label, self.buttons)

    def _submit_options(self) -> None:
        options = replace(
            self._options,
            exact_coordinates=self.exact_coordinates_checkbox.isChecked(),
            occasion_days=self.occasion_spin_box.value(),
            utc_offset=self.utc_offset_edit.text(),
            contact=self.contact_edit.text(),
            design=dict(enumerate(SamplingDesign)).get(self.design_combo.currentIndex()),
            is_time_lapse=self.time_lapse_checkbox.isChecked(),
            includes_notes=self.notes_checkbox.isChecked(),
        )
        try:
            if self._format == ExportFormat.CAMTRAP_DP:
                options.validate_camtrap_dp_options()
        except UserError as error:
            self.error_label.setText(str(error))
            self.error_label.show()
            self.resize(self.width(), self.heightForWidth(self.width()))
            return
        result_filter = (
            self._result_filter
            if self.filter_checkbox.isChecked()
            else ResultFilter(threshold=self._result_filter.threshold)
        )
        if index := self.season_combo.currentIndex():
            result_filter = replace(result_filter, date_range=self._seasons[index - 1].date_range)
        # The slot opens a file dialog, whose event loop would delete this dialog if it were closed.
        self.hide()
        try:
            self.export_requested.emit(result_filter, options)
        finally:
            self.accept()


class ExportController(QObject):
    """Starts export jobs, and keeps the last options as the next export's defaults."""

    def __init__(self, workspace: Workspace, view: QWidget) -> None:
        super().__init__(view)
        self._project = workspace.project
        self._job_runner = workspace.job_runner
        self._view = view
        self._options = ExportOptions()

    def export_results(
        self,
        file_format: ExportFormat,
        result_filter: ResultFilter,
        independence: IndependenceInterval,
        applies_filter: bool,
    ) -> None:
        result_filter = replace(result_filter, order=SortOrder.FILE)
        options = replace(self._options, independence=independence)
        seasons = list_seasons(self._project)
        if result_filter.is_restrictive or seasons or EXPORT_SPECS[file_format].description:
            dialog = ExportDialog(
                file_format, result_filter, options, applies_filter, seasons, self._view
            )
            dialog.export_requested.connect(partial(self._prompt_for_output, file_format))
            dialog.open()
        else:
            self._prompt_for_output(file_format, result_filter, options)

    def export_manual_boxes(self) -> None:
        default_path = self._project.directory / "my boxes.json"
        output_path = ask_save_path(self._view, "Export your own boxes", default_path)
        if output_path is None:
            return

        def start_export(overwrite: bool) -> None:
            self._job_runner.start_job(
                "Exporting",
                lambda _: export_annotations(self._project, output_path, overwrite),
                format_result=format_annotation_export,
            )

        confirm_output_file(self._view, self._project, output_path, start_export)

    def _prompt_for_output(
        self, file_format: ExportFormat, result_filter: ResultFilter, options: ExportOptions
    ) -> None:
        self._options = options
        output_path = self._ask_output_path(file_format, result_filter)
        if output_path is None:
            return
        arguments = self._project, output_path, file_format, result_filter

        def start_export(overwrite: bool) -> None:
            self._job_runner.start_job(
                "Exporting",
                lambda job: export_results(*arguments, job.report_progress, options, overwrite),
                format_result=format_export_summary,
            )

        _confirm_output(self._view, partial(check_export_output, *arguments), start_export)

    def _ask_output_path(
        self, file_format: ExportFormat, result_filter: ResultFilter
    ) -> Path | None:
        name = EXPORT_SPECS[file_format].default_name
        if file_format.suffix:
            default_path = self._project.directory / f"{name}{file_format.suffix}"
            return ask_save_path(self._view, "Export results", default_path)
        if result_filter.is_restrictive:
            name = sanitize_file_name(f"{name} ({result_filter})")
        title = f"Choose where to put the folder “{name}”"
        directory = ask_directory(self._view, title, self._project.directory)
        return directory if directory is None or directory.name == name else directory / name
