"""The view of an open project: six pages, their shared actions, and navigation between them."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import cast

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtWidgets import (
    QMenu,
    QSizePolicy,
    QStackedWidget,
    QTabBar,
    QToolBar,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from app.domain.file_types import FIELD_SHEET_SUFFIXES, LABEL_SUFFIXES
from app.domain.outcomes import Edit
from app.domain.records import ResultBox
from app.domain.survey import ExportFormat
from app.errors import UserError
from app.gui.common.actions import ActionId, ActionMap, ActionSpec, ShortcutsDialog, add_actions
from app.gui.common.factories import create_button, create_row, populate_layout
from app.gui.common.theme import create_icon
from app.gui.common.workers import Worker
from app.gui.export import EXPORT_SPECS, ExportController
from app.gui.find.page import FindPage
from app.gui.label.page import LabelPage
from app.gui.results.page import ResultsPage
from app.gui.review.page import ReviewPage
from app.gui.shell.history_controller import HistoryController
from app.gui.sources.controller import SourcesController
from app.gui.sources.deployments.dialog import DeploymentsDialog
from app.gui.sources.deployments.question_banner import QuestionBanner
from app.gui.sources.sources_dialog import SourcesDialog
from app.gui.train.controller import TrainController
from app.gui.train.page import TrainPage
from app.gui.verify.page import VerifyPage
from app.gui.widgets.job_bar import JobBar
from app.gui.workspace import Workspace
from app.media.discovery import IMAGE_SUFFIXES
from app.workflows.annotation.boxes import add_image_to_examples, list_example_images
from app.workflows.models.registry import list_models
from app.workflows.project.lifecycle import MODEL_SUFFIX, Project
from app.workflows.review.browse import list_scanned_directories
from app.workflows.survey.field_sheet import is_field_sheet

PAGE_NAMES = ("Find", "Label", "Train", "Verify", "Review", "Results")
_MANUAL_PAGES = ("examples", "examples", "examples", "reviewing", "reviewing", "results")
_HELP_MENU = (ActionId.SHOW_MANUAL, ActionId.SHOW_SHORTCUTS, ActionId.SHOW_ABOUT)
_IMPORT_MENU = (
    ActionId.ADD_IMAGES,
    ActionId.IMPORT_BOXES,
    ActionId.IMPORT_MODEL,
    ActionId.IMPORT_FIELD_SHEET,
    ActionId.IMPORT_ANSWERS,
)
_EXPORT_MENU = (*(spec.action_id for spec in EXPORT_SPECS.values()), ActionId.EXPORT_ANNOTATIONS)
_WRITING_ACTIONS = (ActionId.SCAN, ActionId.RESCAN, *_IMPORT_MENU)
_DISABLED_WHILE_BUSY = (ActionId.CLOSE_PROJECT, *_EXPORT_MENU)


class ProjectView(QWidget):
    close_requested = Signal()
    about_requested = Signal()
    manual_requested = Signal(str)  # the name of a page of the manual

    def __init__(self, project: Project, read_only_reason: str = "") -> None:
        super().__init__()
        self.project = project
        self.workspace = workspace = Workspace(project, self, read_only_reason)
        self.job_bar = JobBar(workspace.job_runner)
        self.sources_controller = SourcesController(workspace, self)
        self.train_controller = TrainController(workspace, self)
        self.export_controller = ExportController(workspace, self)
        self.sources_dialog = SourcesDialog(workspace, self)
        self.history_controller = HistoryController(workspace, self)
        self.project_actions = actions = self._create_actions()
        self.deployments_dialog = DeploymentsDialog(workspace, actions, self)
        self.question_banner = QuestionBanner(
            workspace, create_button("Compare them…", self.deployments_dialog.open)
        )
        self.find_page = FindPage(workspace, actions)
        self.label_page = LabelPage(workspace, actions)
        self.train_page = TrainPage(workspace, self.train_controller, actions)
        self.verify_page = VerifyPage(workspace, actions)
        self.review_page = ReviewPage(workspace, actions)
        self.results_page = ResultsPage(workspace, actions)
        self.page_stack = QStackedWidget()
        self.tab_bar = QTabBar(drawBase=False, expanding=False, usesScrollButtons=False)
        self.tab_bar.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        pages = (
            self.find_page,
            self.label_page,
            self.train_page,
            self.verify_page,
            self.review_page,
            self.results_page,
        )
        for number, (name, page) in enumerate(zip(PAGE_NAMES, pages, strict=True), start=1):
            self.page_stack.addWidget(page)
            self.tab_bar.addTab(f"{number}  {name}")
        header = create_row(self.tab_bar, None, self._create_toolbar())
        populate_layout(
            QVBoxLayout(self),
            (header, self.question_banner, self.page_stack, self.job_bar),
            stretch_index=2,
        ).setContentsMargins(10, 4, 10, 4)
        self._connect_signals()
        self._update_history_actions()
        self._update_job_actions(is_busy=False)
        self.show_page(self._get_initial_page_name())

    def show_page(self, name: str) -> None:
        self.tab_bar.setCurrentIndex(PAGE_NAMES.index(name))

    def handle_dropped_paths(self, paths: Sequence[Path]) -> None:
        self.workspace.require_editable()
        directories = [path for path in paths if path.is_dir()]
        image_paths = [path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES]
        if directories:
            self.sources_controller.scan_directories(directories)
        elif image_paths:
            self.sources_controller.add_example_images(image_paths)
        elif (suffix := paths[0].suffix.lower()) == MODEL_SUFFIX:
            self.show_page("Train")
            self.train_controller.import_model(paths[0])
        elif suffix in FIELD_SHEET_SUFFIXES and (
            # Both Excel's Unicode Text and YOLO labels have the suffix .txt.
            suffix not in LABEL_SUFFIXES or is_field_sheet(paths[0])
        ):
            self.sources_controller.import_field_sheet(paths[0])
        elif suffix in LABEL_SUFFIXES:
            self.sources_controller.import_boxes(paths[0])
        else:
            raise UserError(
                f"RareCam cannot use {paths[0].name}: its file type is not supported. Drop a "
                "folder, photos, boxes, a field sheet or a model."
            )

    def stop_workers(self) -> None:
        for worker in self.findChildren(Worker):
            worker.shutdown()

    def _create_actions(self) -> ActionMap:
        sources = self.sources_controller
        export_specs = [
            ActionSpec(
                spec.title,
                "Ctrl+E" if file_format == ExportFormat.CSV else "",
                partial(self._export_results, file_format),
                id=spec.action_id,
            )
            for file_format, spec in EXPORT_SPECS.items()
        ]
        navigation_specs = [
            ActionSpec(
                f"Go to {name}",
                f"Ctrl+{number}",
                partial(self.show_page, name),
                id=ActionId.SHOW_REVIEW_PAGE if name == "Review" else None,
            )
            for number, name in enumerate(PAGE_NAMES, start=1)
        ]
        return add_actions(
            self,
            ActionSpec(
                "Scan folder…",
                "Ctrl+R",
                sources.scan_directories,
                "folder-search-outline",
                id=ActionId.SCAN,
            ),
            ActionSpec("Scan everything again", "", sources.rescan_directories, id=ActionId.RESCAN),
            ActionSpec(
                "Cards…", "Ctrl+K", self.sources_dialog.open, "micro-sd", id=ActionId.SHOW_SOURCES
            ),
            ActionSpec("Add photos…", "Ctrl+P", sources.add_example_images, id=ActionId.ADD_IMAGES),
            ActionSpec("Import boxes…", "Ctrl+I", sources.import_boxes, id=ActionId.IMPORT_BOXES),
            ActionSpec(
                "Import a model…", "", self.train_controller.import_model, id=ActionId.IMPORT_MODEL
            ),
            ActionSpec("Train", "Ctrl+T", self._start_training, id=ActionId.TRAIN),
            ActionSpec(
                "Field sheet…", "", sources.import_field_sheet, id=ActionId.IMPORT_FIELD_SHEET
            ),
            ActionSpec(
                "Deployments…",
                "Ctrl+D",
                lambda: self.deployments_dialog.open(),
                "map-marker-outline",
                id=ActionId.SHOW_STATIONS,
            ),
            ActionSpec(
                "Import answers…",
                "",
                lambda: self.verify_page.controller.import_answers(),
                id=ActionId.IMPORT_ANSWERS,
            ),
            *export_specs,
            ActionSpec(
                "Your own boxes as COCO…",
                "",
                self.export_controller.export_manual_boxes,
                id=ActionId.EXPORT_ANNOTATIONS,
            ),
            ActionSpec(
                "Undo",
                "Ctrl+Z",
                partial(self._step_history, is_redo=False),
                "undo",
                id=ActionId.UNDO,
            ),
            ActionSpec(
                "Redo",
                "Ctrl+Y; Ctrl+Shift+Z",
                partial(self._step_history, is_redo=True),
                "redo",
                id=ActionId.REDO,
            ),
            *navigation_specs,
            ActionSpec(
                "Manual",
                "F1",
                lambda: self.manual_requested.emit(_MANUAL_PAGES[self.page_stack.currentIndex()]),
                "book-open-variant",
                id=ActionId.SHOW_MANUAL,
            ),
            ActionSpec(
                "Shortcuts",
                "Shift+F1",
                self._show_shortcuts,
                "keyboard-outline",
                id=ActionId.SHOW_SHORTCUTS,
            ),
            ActionSpec(
                "About",
                "",
                self.about_requested.emit,
                "information-outline",
                id=ActionId.SHOW_ABOUT,
            ),
            ActionSpec(
                "Close project",
                "Ctrl+W",
                self.close_requested.emit,
                "close",
                id=ActionId.CLOSE_PROJECT,
            ),
        )

    def _create_toolbar(self) -> QToolBar:
        button_style = Qt.ToolButtonStyle.ToolButtonTextBesideIcon
        toolbar = QToolBar(iconSize=QSize(16, 16), toolButtonStyle=button_style)
        # In a narrow window, the overflow menu would take buttons away and omit those with menus.
        toolbar.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        # The buttons of these actions never take the focus, so a stray Space cannot press them.
        for action_id in (
            ActionId.UNDO,
            ActionId.REDO,
            ActionId.SCAN,
            ActionId.SHOW_STATIONS,
            ActionId.SHOW_SOURCES,
        ):
            toolbar.addAction(self.project_actions[action_id])
        for text, icon_name, action_ids in (
            ("Import", "import", _IMPORT_MENU),
            ("Export", "export", _EXPORT_MENU),
            ("Help", "help-circle-outline", _HELP_MENU),
        ):
            button = QToolButton(  # type: ignore[call-arg]  # The stubs omit inherited properties.
                text=text,
                icon=create_icon(icon_name),
                toolButtonStyle=button_style,
                popupMode=QToolButton.ToolButtonPopupMode.InstantPopup,
            )
            menu = QMenu(button)
            menu.addActions([self.project_actions[action_id] for action_id in action_ids])
            button.setMenu(menu)
            toolbar.addWidget(button)
        toolbar.addAction(self.project_actions[ActionId.CLOSE_PROJECT])
        # With every caption, the toolbar would not fit beside the tabs on a 1366-pixel screen.
        for action_id in (ActionId.UNDO, ActionId.REDO, ActionId.CLOSE_PROJECT):
            icon_button = cast(
                QToolButton, toolbar.widgetForAction(self.project_actions[action_id])
            )
            icon_button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonIconOnly)
        return toolbar

    def _connect_signals(self) -> None:
        # The slots of one signal run in the order listed.
        for signal, slot in (
            (self.tab_bar.currentChanged, self.workspace.flush_edits),
            (self.tab_bar.currentChanged, self.page_stack.setCurrentIndex),
            (self.tab_bar.currentChanged, self.verify_page.controller.rename_if_answers_changed),
            (self.tab_bar.currentChanged, self.workspace.thumbnails.retry_failed_requests),
            (self.workspace.job_runner.busy_changed, self._update_job_actions),
            (self.workspace.data_changed, self._update_history_actions),
            (self.history_controller.edit_applied, self._show_edited_image),
            (self.history_controller.edit_applied, self.verify_page.show_edit),
            (self.history_controller.edit_applied, self.review_page.show_edit),
            (self.workspace.edit_queue.edit_queued, self._enable_undo),
            (self.workspace.similar_search_requested, lambda: self.show_page("Find")),
            (self.workspace.similar_search_requested, self.find_page.find_similar_crops),
            (self.workspace.labeling_requested, self._open_box_for_labeling),
            (self.sources_dialog.retry_requested, self.sources_controller.retry_failed_files),
            (self.sources_dialog.scan_requested, self.sources_controller.scan_directories),
            (self.sources_controller.scan_started, self.train_page.rescan_banner.hide),
            (self.sources_controller.scan_finished, self._handle_scan_finished),
            (self.sources_controller.examples_added, self._show_example),
            (self.find_page.groups_loaded, self.review_page.filter_bar.show_repeat_count),
            (self.review_page.filter_bar.repeats_requested, lambda: self.show_page("Find")),
            (self.review_page.filter_bar.repeats_requested, self.find_page.show_repeats),
            (self.results_page.images_requested, self.review_page.show_image_subset),
            (self.results_page.images_requested, lambda: self.show_page("Review")),
        ):
            signal.connect(slot)

    def _get_initial_page_name(self) -> str:
        if list_scanned_directories(self.project):
            # The last model is the base model, which is current until the user trains one.
            return "Find" if list_models(self.project)[-1].is_current else "Review"
        return "Label" if list_example_images(self.project) else "Find"

    def _update_job_actions(self, is_busy: bool) -> None:
        for action_id in _DISABLED_WHILE_BUSY:
            self.project_actions[action_id].setEnabled(not is_busy)
        for action_id in _WRITING_ACTIONS:
            self.project_actions[action_id].setEnabled(self.workspace.is_editable)

    def _update_history_actions(self) -> None:
        self.history_controller.update_actions(
            self.project_actions[ActionId.UNDO], self.project_actions[ActionId.REDO]
        )

    def _enable_undo(self) -> None:
        self.project_actions[ActionId.UNDO].setEnabled(True)

    def _step_history(self, is_redo: bool) -> None:
        self.workspace.flush_edits()
        self.history_controller.step_history(is_redo)

    def _show_edited_image(self, edit: Edit) -> None:
        is_editor_visible = self.label_page.isVisible() and not self.label_page.gallery.isVisible()
        if edit.image_ids and is_editor_visible:
            self.label_page.select_image(edit.image_ids[0])

    def _start_training(self) -> None:
        self.show_page("Train")
        self.train_controller.start_training(self.train_page.architecture)

    def _export_results(self, file_format: ExportFormat) -> None:
        self.workspace.flush_edits()
        page, filter_bar = self.results_page, self.review_page.filter_bar
        self.export_controller.export_results(
            file_format,
            page.result_filter if page.isVisible() else filter_bar.get_export_filter(),
            page.independence,
            applies_filter=page.isVisible(),
        )

    def _handle_scan_finished(self) -> None:
        if not self.find_page.isVisible():
            self.find_page.reload_groups()  # Review shows the number of repeat groups.
        # Only the Train page, which offers the rescan, is left. Elsewhere the user may be editing.
        if self.train_page.isVisible():
            self.show_page("Review")

    def _show_example(self, image_id: int) -> None:
        self.show_page("Label")
        self.label_page.select_image(image_id)

    def _open_box_for_labeling(self, result_box: ResultBox) -> None:
        self.workspace.apply_edit(add_image_to_examples, result_box.image_id)
        self._show_example(result_box.image_id)

    def _show_shortcuts(self) -> None:
        ShortcutsDialog(
            {
                "Everywhere": self,
                "Review": self.review_page.grid_view,
                "Frames and boxes": self.review_page.frames,
                "Verify": self.verify_page,
                "Find": self.find_page,
                "Label": self.label_page,
                "A photo": self.label_page.image_panel,
            },
            self,
        ).show()
