"""The Review page: a filter bar above either the grid of bursts or the frames of one."""

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QHideEvent, QKeyEvent, QShowEvent
from PySide6.QtWidgets import QStackedWidget, QWidget

from app.domain.filters import ResultFilter
from app.domain.outcomes import Edit
from app.gui.common.actions import (
    ActionId,
    ActionMap,
    ActionSpec,
    add_actions,
    create_action_button,
)
from app.gui.common.factories import create_column, create_empty_state, create_stacked_layout
from app.gui.review.burst_list import BurstList
from app.gui.review.filter_bar import FilterBar
from app.gui.review.frames_view import FramesView
from app.gui.review.grid_view import GridView
from app.gui.review.observations.editor import ObservationEditor
from app.gui.workspace import Workspace

EDITOR_HEIGHT = 190


class ReviewPage(QWidget):
    def __init__(self, workspace: Workspace, project_actions: ActionMap) -> None:
        super().__init__()
        self._workspace = workspace
        self.filter_bar = FilterBar(workspace)
        self.burst_list = BurstList(workspace, self.filter_bar, self)
        self.grid = self.burst_list.view
        self.grid_view = GridView(workspace, self.burst_list)
        self.frames = FramesView(workspace, self.burst_list)
        self.observation_editor = ObservationEditor(workspace)
        self.observation_editor.setFixedHeight(EDITOR_HEIGHT)
        self.observation_editor.installEventFilter(self)
        for view in (self.grid_view, self.frames):
            add_actions(view, ActionSpec("Count", "C", self.observation_editor.focus_count))
        self._view_stack = QStackedWidget()
        self._view_stack.addWidget(self.grid_view)
        self._view_stack.addWidget(self.frames)
        self._content = create_column(self.filter_bar, self._view_stack, stretch_index=1)
        self._empty_state = create_empty_state(
            "check-decagram-outline",
            "There are no results yet",
            "Scan a folder of photos, or drop it on this window. You can check the results here "
            "while the scan runs.",
            create_action_button(project_actions[ActionId.SCAN], primary=True),
        )
        self._stack = create_stacked_layout(self, self._content, self._empty_state)
        self._show_view(self.grid_view)
        self._connect_signals()

    def show_edit(self, edit: Edit) -> None:
        """Go back to the burst, or the frame, of an edit that was undone or redone."""
        if not (edit.image_ids and self.isVisible()):
            return
        if self.burst_list.select_image(edit.image_ids[0]) and self.frames.isVisible():
            self.frames.controller.select_frame(edit.image_ids[0])

    def show_image_subset(self, result_filter: ResultFilter) -> None:
        """List the bursts of `result_filter` in the grid, even if a burst's frames were open."""
        self._show_view(self.grid_view)
        self.filter_bar.apply_image_subset(result_filter)

    def showEvent(self, event: QShowEvent) -> None:
        self._workspace.is_refit_deferred = True
        # A window that is restored from the task bar keeps its list.
        if not event.spontaneous():
            self.burst_list.reload_list()

    def hideEvent(self, event: QHideEvent) -> None:
        self._workspace.is_refit_deferred = False

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """Keep the one-key shortcuts from labelling a burst while its attributes are edited."""
        if (
            isinstance(event, QKeyEvent)
            and event.type() == QEvent.Type.ShortcutOverride
            and not event.modifiers() & Qt.KeyboardModifier.ControlModifier
        ):
            event.accept()
            return True
        return False

    def _connect_signals(self) -> None:
        self.filter_bar.filter_changed.connect(self.burst_list.load_list)
        self.burst_list.list_loaded.connect(self._show_current_burst)
        self.burst_list.count_changed.connect(self._show_content_or_empty_state)
        self.grid.current_changed.connect(self._show_current_burst)
        self.grid_view.open_requested.connect(self._open_frames)
        self.frames.close_requested.connect(lambda: self._show_view(self.grid_view))
        self.observation_editor.editing_finished.connect(self._focus_list)
        self._workspace.data_changed.connect(self._refresh_page)
        self._workspace.results_replaced.connect(self._reload_results)
        self._workspace.job_runner.partial_results_available.connect(self._poll_scan_results)

    def _open_frames(self) -> None:
        if burst := self.grid.get_current_item():
            self._workspace.flush_edits()
            self.grid.select_row(self.grid.currentIndex().row())
            image_id = self.grid_view.burst_viewer.image_panel.image_id or burst.result.image_id
            self._show_view(self.frames)
            self.frames.controller.select_frame(image_id)

    def _show_view(self, view: GridView | FramesView) -> None:
        if slot_layout := view.editor_slot.layout():
            slot_layout.addWidget(self.observation_editor)
        self._view_stack.setCurrentWidget(view)
        self._focus_list()

    def _focus_list(self) -> None:
        is_grid = self._view_stack.currentWidget() is self.grid_view
        (self.grid if is_grid else self.frames.frame_list).setFocus()

    def _show_current_burst(self) -> None:
        burst = self.grid.get_current_item()
        if burst and burst.frame_ids:
            self.observation_editor.set_burst(burst.frame_ids, burst.result.image_id, burst.label)
        else:
            self.observation_editor.set_burst(())
        if self.frames.isVisible():
            self.frames.controller.show_current_burst()
        elif self.isVisible():
            self.grid_view.show_current_burst()

    def _poll_scan_results(self) -> None:
        if self.isVisible():
            self.burst_list.update_counts(append_new_bursts=True)

    def _reload_results(self) -> None:
        if self.isVisible():
            self.burst_list.reload_list()

    def _refresh_page(self) -> None:
        self.grid.refresh_items()
        if self.frames.isVisible():
            self.frames.controller.refresh_results()
        if self.isVisible():
            self.burst_list.update_counts()

    def _show_content_or_empty_state(self) -> None:
        overview = self.burst_list.overview
        is_empty = overview is not None and not overview.stations
        self._stack.setCurrentWidget(self._empty_state if is_empty else self._content)
