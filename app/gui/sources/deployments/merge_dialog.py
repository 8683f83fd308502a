"""The dialog that merges deployments, and chooses whose station and camera they keep."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtWidgets import QDialogButtonBox, QWidget

from app.domain.deployments import DeploymentRow
from app.gui.common.factories import create_combo_box, create_label
from app.gui.common.form_dialog import FormDialog
from app.gui.sources.deployments.editing import run_deployment_edit
from app.gui.workspace import Workspace
from app.reporting.deployments import format_merge
from app.workflows.survey.deployment_edits import merge_rows


class MergeDialog(FormDialog):
    def __init__(
        self, workspace: Workspace, rows: Sequence[DeploymentRow], parent: QWidget
    ) -> None:
        super().__init__("Merge deployments", parent, QDialogButtonBox.StandardButton.Cancel, 520)
        self._workspace = workspace
        self._rows = rows
        self.target_combo = create_combo_box(30)
        self.target_combo.addItems(
            [", ".join(dict.fromkeys(filter(None, (row.station, row.camera)))) for row in rows]
        )
        merge_button = self.buttons.addButton("Merge", QDialogButtonBox.ButtonRole.AcceptRole)
        merge_button.setProperty("primary", True)
        self.buttons.accepted.connect(self._merge_deployments)
        self.add_rows(
            create_label(f"Merge {len(rows):,} deployments", "lead"),
            ("Keep the name of", self.target_combo),
            create_label(
                "They become one camera at one station, so photos close in time count as one "
                "event. For two cameras in one place, give them the same station instead.",
                "hint",
            ),
            self.buttons,
        )

    def _merge_deployments(self) -> None:
        rows = list(self._rows)
        rows.insert(0, rows.pop(self.target_combo.currentIndex()))
        station = run_deployment_edit(self._workspace, self, partial(merge_rows, rows=rows))
        self._workspace.job_runner.show_status(format_merge(len(rows), station))
        self.accept()
