"""The form for the station, camera, coordinates, dates and downtime of a deployment."""

from dataclasses import replace
from datetime import date

from PySide6.QtWidgets import QLineEdit, QScrollArea, QVBoxLayout, QWidget

from app.domain.deployments import DeploymentRow
from app.domain.survey import DeploymentRecord
from app.errors import UserError
from app.gui.common.factories import (
    create_button,
    create_column,
    create_combo_box,
    create_label,
    create_row,
    populate_layout,
)
from app.gui.common.form_dialog import SAVE_CANCEL_BUTTONS, FormDialog
from app.gui.sources.deployments.editing import run_deployment_edit
from app.gui.workspace import Workspace
from app.workflows.project.lifecycle import Project
from app.workflows.survey.deployment_edits import add_row, edit_row
from app.workflows.survey.deployments import list_station_names
from app.workflows.survey.field_sheet import parse_typed_record

type EditPair = tuple[QLineEdit, QLineEdit]

_DATE_PLACEHOLDER = "YYYY-MM-DD, or with HH:MM"
_MAX_VISIBLE_DOWNTIME_ROWS = 4


class DeploymentEditDialog(FormDialog):
    """Edits `row`, or adds a deployment without images if `row` is None."""

    def __init__(self, workspace: Workspace, row: DeploymentRow | None, parent: QWidget) -> None:
        title = "Edit a deployment" if row else "Add a deployment"
        super().__init__(title, parent, SAVE_CANCEL_BUTTONS, min_width=600)
        self._workspace = workspace
        self._row = row
        row = row or DeploymentRow(key="", station="")
        self.station_combo = create_combo_box(20)
        self.station_combo.setEditable(True)
        self.station_combo.addItems(list_station_names(workspace.project))
        # Autocompleting `ridge` to `ridge 2` would silently merge two stations.
        self.station_combo.setCompleter(None)  # type: ignore[arg-type]
        self.station_combo.setCurrentText(row.station)
        self.camera_edit = QLineEdit(row.camera)
        self.serial_number_edit = QLineEdit(row.serial_number)
        self.serial_number_edit.setEnabled(row.deployment_id is not None)
        latitude, longitude = (
            (f"{degrees:.10g}" for degrees in row.coordinates) if row.coordinates else ("", "")
        )
        self.coordinate_edits = (
            QLineEdit(latitude, placeholderText="Latitude, such as 12.5 S"),
            QLineEdit(longitude, placeholderText="Longitude, such as -69.2"),
        )
        self.date_edits = _create_date_edits(row.dates)
        self.downtime_edits: list[EditPair] = []
        self._downtime_area = QScrollArea(widgetResizable=True)
        self._downtime_area.setProperty("role", "plain")
        self._downtime_area.setWidget(downtime_panel := QWidget())
        self._downtime_layout = populate_layout(QVBoxLayout(downtime_panel), ())
        for dates in row.downtime or [None]:
            self._add_downtime_row(dates)
        add_button = create_button("Add downtime", self._append_downtime)
        add_button.setAutoDefault(False)
        self.error_label = create_label(role="error")
        self.error_label.hide()
        self.highlight_save_button()
        self.buttons.accepted.connect(self._save_deployment)
        self.add_rows(
            ("Station", self.station_combo),
            ("Camera", self.camera_edit),
            ("Serial number", self.serial_number_edit),
            ("Latitude, longitude", create_column(create_row(*self.coordinate_edits))),
            ("Set-up, retrieval", create_column(create_row(*self.date_edits))),
            ("Downtime from, to", self._downtime_area),
            ("", create_column(create_row(add_button, None))),
            create_label(_format_hint(row), "hint"),
            self.error_label,
            self.buttons,
        )
        self.resize(self.minimumWidth(), self.heightForWidth(self.minimumWidth()))

    def _add_downtime_row(self, dates: tuple[date, date] | None) -> None:
        edits = _create_date_edits(dates)
        self.downtime_edits.append(edits)
        self._downtime_layout.addLayout(create_row(*edits))
        row_count = min(len(self.downtime_edits), _MAX_VISIBLE_DOWNTIME_ROWS)
        spacing = self._downtime_layout.spacing()
        self._downtime_area.setFixedHeight(
            row_count * (self.camera_edit.sizeHint().height() + spacing) - spacing
        )

    def _append_downtime(self) -> None:
        previous_edit = self.downtime_edits[-1][1]
        self._add_downtime_row(None)
        for edit in self.downtime_edits[-1]:
            self.setTabOrder(previous_edit, edit)
            previous_edit = edit
        self.downtime_edits[-1][0].setFocus()

    def _save_deployment(self) -> None:
        serial_number = self.serial_number_edit.text().strip()
        try:
            record = parse_typed_record(
                self.station_combo.currentText(),
                self.camera_edit.text(),
                _get_texts(self.coordinate_edits),
                _get_texts(self.date_edits),
                list(map(_get_texts, self.downtime_edits)),
            )
            run_deployment_edit(
                self._workspace,
                self,
                lambda project: _store_record(project, self._row, record, serial_number),
            )
        except UserError as error:
            self.error_label.setText(str(error))
            self.error_label.show()
        else:
            self._workspace.job_runner.show_status(f"Saved the deployment at {record.station}.")
            self.accept()


def _store_record(
    project: Project, row: DeploymentRow | None, record: DeploymentRecord, serial_number: str
) -> None:
    if row is None:
        add_row(project, record)
    else:
        edit_row(project, row, replace(row, serial_number=serial_number, **vars(record)))


def _create_date_edits(dates: tuple[date, date] | None) -> EditPair:
    start, end = map(str, dates or ("", ""))
    return (
        QLineEdit(start, placeholderText=_DATE_PLACEHOLDER),
        QLineEdit(end, placeholderText=_DATE_PLACEHOLDER),
    )


def _get_texts(edits: EditPair) -> tuple[str, str]:
    return edits[0].text(), edits[1].text()


def _format_hint(row: DeploymentRow) -> str:
    image_dates = (
        f"Its photos run from {row.first_timestamp} to {row.last_timestamp}. "
        if row.first_timestamp
        else ""
    )
    return (
        f"{image_dates}Without dates, trap nights are estimated from the photos. Choose a known "
        "station if another camera stood in the same place."
    )
